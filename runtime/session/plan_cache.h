#pragma once

#include <list>
#include <memory>
#include <mutex>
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
struct CachedPlan {
  std::string key;
  Plan plan;
  std::vector<VariableStore::Cell*> cells;  // One for each of Plan::variables.
  const GraphStore* scratch = nullptr;      // If the plan has nodes of one.
  std::size_t bytes = 0;

  std::vector<std::unique_ptr<Frame>> idle_frames;  // For Session::run(); a Step has its own.
  CacheMutex mutex{[this] { abandon(idle_frames); }};
};

// The plans that were used last, bounded in count and in bytes. Safe from any thread.
class PlanCache {
 public:
  PlanCache(std::size_t max_count, std::size_t max_bytes)
      : max_count_(max_count), max_bytes_(max_bytes) {}

  std::shared_ptr<CachedPlan> find(std::string_view key);
  // Replaces any plan with the same key.
  void insert(const std::shared_ptr<CachedPlan>& plan);
  void erase_if(FunctionRef<bool(const CachedPlan&)> condition) noexcept;

  std::size_t count() const;
  std::size_t bytes() const;

 private:
  using Plans = std::list<std::shared_ptr<CachedPlan>>;
  void erase(Plans::iterator plan) noexcept;

  const std::size_t max_count_;
  const std::size_t max_bytes_;
  Plans plans_;  // The most recently used first.
  HashMap<std::string_view, Plans::iterator> by_key_;
  std::size_t bytes_ = 0;
  mutable CacheMutex mutex_{[this] { abandon(plans_, by_key_, bytes_); }};
};

}  // namespace kiln
