// The plans that a session keeps, so that a repeated run is not planned again.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/frame.h"
#include "runtime/session/variable_store.h"

namespace kiln {

class GraphStore;

// A plan, tied to one session's variables.
class CachedPlan {
 public:
  // A frame for one Session::run(): an idle one if there is any. A Step has a frame of its own.
  std::unique_ptr<Frame> take_frame() ABSL_LOCKS_EXCLUDED(mutex_);
  // Keeps the frame of a run that succeeded, for the next.
  void keep_frame(std::unique_ptr<Frame> frame) ABSL_LOCKS_EXCLUDED(mutex_);

  // These do not change once another thread can see the plan.
  std::string key;
  Plan plan;
  std::vector<VariableStore::Cell*> cells;  // One for each of Plan::variables.
  const GraphStore* scratch = nullptr;      // If the plan has nodes of one.
  std::size_t bytes = 0;

 private:
  std::vector<std::unique_ptr<Frame>> idle_frames_ ABSL_GUARDED_BY(mutex_);
  CacheMutex mutex_{idle_frames_};
};

// The plans that were used last, bounded in count and in bytes. Safe from any thread.
class PlanCache {
 public:
  PlanCache(std::size_t max_count, std::size_t max_bytes)
      : max_count_(max_count), max_bytes_(max_bytes) {}

  std::shared_ptr<CachedPlan> find(std::string_view key) ABSL_LOCKS_EXCLUDED(mutex_);
  // Replaces any plan with the same key.
  void insert(const std::shared_ptr<CachedPlan>& plan) ABSL_LOCKS_EXCLUDED(mutex_);
  void erase_if(FunctionRef<bool(const CachedPlan&)> condition) noexcept
      ABSL_LOCKS_EXCLUDED(mutex_);

  std::size_t count() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::size_t bytes() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  using Plans = std::list<std::shared_ptr<CachedPlan>>;
  void erase(Plans::iterator plan) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::size_t max_count_;
  const std::size_t max_bytes_;
  Plans plans_ ABSL_GUARDED_BY(mutex_);  // The most recently used first.
  HashMap<std::string_view, Plans::iterator> by_key_ ABSL_GUARDED_BY(mutex_);
  std::size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable CacheMutex mutex_{plans_, by_key_, bytes_};
};

}  // namespace kiln
