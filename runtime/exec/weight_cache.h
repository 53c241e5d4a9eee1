// Packed weights and large folded constants, shared by all of a session's plans.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/frame.h"

namespace kiln {

class WeightCache;

// A value that is computed once, and again only after one of its sources is written. It lives as
// long as a plan holds it. Safe from any thread.
class KeptValue {
 public:
  KeptValue(WeightCache& cache, std::string key, Plan recipe);
  KeptValue(const KeptValue&) = delete;
  KeptValue& operator=(const KeptValue&) = delete;
  ~KeptValue();

  // For a recipe without inputs.
  Tensor constant(const PlanEnvironment& environment);
  // For the present versions of `inputs[sources[i]]`.
  Tensor from(RunState& state, std::span<const Tensor> inputs, const std::vector<int>& sources);

 private:
  // Another run may be computing the value, so this waits as long as `check_stop` does not throw.
  std::unique_lock<std::mutex> take_turn(FunctionRef<void()> check_stop);
  void set(Tensor value) noexcept;

  WeightCache& cache_;
  const std::string key_;
  const Plan recipe_;
  std::optional<Frame> frame_;
  std::vector<Tensor> arguments_;
  std::vector<std::uint64_t> versions_;
  Tensor value_;
  CacheMutex mutex_{[this] { abandon(frame_, arguments_, value_); }};
};

// Must outlive the values that it makes. Safe from any thread.
class WeightCache {
 public:
  std::shared_ptr<KeptValue> find_or_make(const std::string& key, FunctionRef<Plan()> make_recipe);
  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  friend class KeptValue;

  HashMap<std::string, std::weak_ptr<KeptValue>> values_;
  std::atomic<std::size_t> bytes_ = 0;
  CacheMutex mutex_{[this] { abandon(values_); }};
};

}  // namespace kiln
