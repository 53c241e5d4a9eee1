// Packed weights and large folded constants, shared by all of a session's plans.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/frame.h"

namespace kiln {

class WeightCache;

// A value that is computed once, and again only after one of its sources is written: for example, a
// variable's weights in the layout that a MatMul kernel reads. Its recipe is the small plan that
// computes it. It lives as long as a plan holds it. Safe from any thread.
class KeptValue {
 public:
  KeptValue(WeightCache& cache, std::string key, Plan recipe);
  KeptValue(const KeptValue&) = delete;
  KeptValue& operator=(const KeptValue&) = delete;
  ~KeptValue();

  // The value of a recipe that has no inputs.
  Tensor constant(const PlanEnvironment& environment) ABSL_LOCKS_EXCLUDED(mutex_);
  // The value of a recipe whose input i is `inputs[sources[i]]`. It is computed again if one of
  // those has been written since the last call.
  Tensor from(RunState& state, std::span<const Tensor> inputs, const std::vector<int>& sources)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // Another run may hold the mutex for long, computing the value. So this polls, and gives up if
  // `check_stop` throws.
  void lock_unless_stopped(FunctionRef<void()> check_stop) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex_);
  void set(Tensor value) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WeightCache& cache_;
  const std::string key_;
  const Plan recipe_;
  std::optional<Frame> frame_ ABSL_GUARDED_BY(mutex_);
  std::vector<Tensor> arguments_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::uint64_t> versions_ ABSL_GUARDED_BY(mutex_);  // Of the sources of `value_`.
  Tensor value_ ABSL_GUARDED_BY(mutex_);
  CacheMutex mutex_{frame_, arguments_, value_};
};

// Must outlive the values that it makes. Safe from any thread.
class WeightCache {
 public:
  // Plans that give the same key share one value. `make_recipe` is called only for a new key.
  std::shared_ptr<KeptValue> find_or_make(const std::string& key, FunctionRef<Plan()> make_recipe)
      ABSL_LOCKS_EXCLUDED(mutex_);
  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  friend class KeptValue;

  std::shared_ptr<KeptValue> find(const std::string& key) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  HashMap<std::string, std::weak_ptr<KeptValue>> values_ ABSL_GUARDED_BY(mutex_);
  std::atomic<std::size_t> bytes_ = 0;
  CacheMutex mutex_{values_};
};

}  // namespace kiln
