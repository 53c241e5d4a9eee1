// What the plans of one computation for different input shapes share; see plan_cache.h.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>

#include "runtime/exec/plan_cache.h"

namespace kiln {

// A few Reshapers, since each serves only shapes that are like its own. Safe from any thread.
class PlanFamily {
 public:
  explicit PlanFamily(Charge charge) : charge_(std::move(charge)) {}

  // Asks each that no other thread is using.
  std::optional<Plan> reshape(std::span<const TensorInfo> inputs) ABSL_LOCKS_EXCLUDED(mutex_);
  // The one that has gone unused for longest makes room.
  void add(const RunState& run, std::unique_ptr<Reshaper> reshaper) ABSL_LOCKS_EXCLUDED(mutex_);
  void clear() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Member {
    std::unique_ptr<Reshaper> reshaper;
    Charge charge;
  };
  using Members = std::list<Member>;

  // Moves `members` to the front, and leaves in it those that there is no room for.
  void put_back(Members& members) noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  const Charge charge_;
  Members idle_ ABSL_GUARDED_BY(mutex_);  // The most recently useful first.
  CacheMutex mutex_{idle_};
};

}  // namespace kiln
