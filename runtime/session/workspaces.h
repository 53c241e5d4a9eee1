// The working memory that a session keeps between runs, and when it lets go of it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "runtime/base/memory_account.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/tensor/buffer_pool.h"

namespace kiln {

// The memory of one run at a time. Its arena grows to the largest plan's size.
class Workspace {
 public:
  explicit Workspace(const std::shared_ptr<MemoryAccount>& memory)
      : pool(std::make_shared<BufferPool>(memory)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  std::byte* arena() const { return arena_.get() != nullptr ? arena_.get()->data() : nullptr; }
  std::size_t arena_bytes() const { return arena_.get() != nullptr ? arena_.get()->capacity() : 0; }
  // `charge` is for Buffer::footprint_of(bytes).
  void allocate_arena(std::size_t bytes, Charge charge);
  void free_arena() noexcept;
  void note_need(std::size_t bytes) { most_needed_ = std::max(most_needed_, bytes); }

  const std::shared_ptr<BufferPool> pool;               // Unless the run is a Step's.
  std::vector<std::shared_ptr<KeptValue>> kept_in_use;  // For RunState.

 private:
  friend class IdleWorkspaces;

  // As free_arena(), for one that will not be allocated again soon.
  void give_up_arena() noexcept;

  Charge charge_;
  BufferRef arena_;
  std::size_t most_needed_ = 0;  // In its last `runs_` runs.
  int runs_ = 0;
  std::uint64_t last_run_ = 0;  // Among the session's.
  std::chrono::steady_clock::time_point last_time_;
};

// A list of one, so that putting it back allocates nothing.
using WorkspaceInUse = std::list<Workspace>;

// The workspaces that no run is using. Runs side by side need one each, but after a burst:
//   - once no run is left, those go that outnumber both the cores and the session's Steps
//   - one goes that later runs have not needed for a second, or, if it is large, for kPatience runs
//   - a large arena goes if kPatience runs have not needed half of it
// It starts no thread, so all of this happens as runs end. Not safe from several threads.
class IdleWorkspaces {
 public:
  static constexpr int kPatience = 1024;

  // The one that was used last, which is still in the cache, or a new one.
  WorkspaceInUse take(const std::shared_ptr<MemoryAccount>& memory);
  void put_back(WorkspaceInUse& workspace) noexcept;
  // For when no run is left.
  void shrink_to(std::size_t steps) noexcept;
  // Returns whether there were any.
  bool clear() noexcept;

 private:
  std::list<Workspace> idle_;  // The most recently used first.
  std::uint64_t runs_begun_ = 0;
  std::uint64_t runs_ = 0;  // That have ended.
  std::size_t cores_ = 0;   // Found when there is first a second workspace.
};

}  // namespace kiln
