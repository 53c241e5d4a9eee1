#include "runtime/exec/weight_cache.h"

#include <thread>

#include "runtime/exec/planning_stop.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// A run that only takes the value holds the lock for less time than these yields take.
constexpr int kYieldsBeforeSleeping = 100;
constexpr auto kSleepBetweenTries = std::chrono::microseconds(200);

}  // namespace

KeptValue::KeptValue(WeightCache& cache, std::string key, Plan recipe)
    : cache_(cache),
      key_(std::move(key)),
      recipe_(std::move(recipe)),
      versions_(recipe_.inputs.size()) {}

KeptValue::~KeptValue() {
  set({});
  const std::lock_guard lock(cache_.mutex_);
  const auto entry = cache_.values_.find(key_);
  if (entry != cache_.values_.end() && entry->second.expired()) cache_.values_.erase(entry);
}

void KeptValue::set(Tensor value) noexcept {
  cache_.bytes_ += value.byte_size();
  cache_.bytes_ -= value_.byte_size();
  value_ = std::move(value);
}

std::unique_lock<std::mutex> KeptValue::take_turn(FunctionRef<void()> check_stop) {
  for (std::int64_t tries = 0; !mutex_.try_lock(); ++tries) {
    check_stop();
    tries < kYieldsBeforeSleeping ? std::this_thread::yield()
                                  : std::this_thread::sleep_for(kSleepBetweenTries);
  }
  return {mutex_, std::adopt_lock};
}

Tensor KeptValue::constant(const PlanEnvironment& environment) {
  const auto lock = take_turn([] { check_planning_stop(); });
  if (!value_.has_value()) set(run_once(recipe_, environment).front());
  return value_;
}

Tensor KeptValue::from(RunState& state, std::span<const Tensor> inputs,
                       const std::vector<int>& sources) {
  const auto lock = take_turn([&] { state.check_stop(); });
  bool current = value_.has_value();
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::uint64_t version = TensorAccess::buffer(inputs[sources[i]])->version();
    if (std::exchange(versions_[i], version) != version) current = false;
  }
  if (current) return value_;
  set({});  // First, so that its buffer can serve again.
  if (!frame_) frame_.emplace(recipe_);
  arguments_.resize(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) arguments_[i] = inputs[sources[i]];
  Tensor fresh;
  try {
    frame_->call(state, arguments_, {&fresh, 1});
  } catch (...) {
    for (Tensor& argument : arguments_) argument = {};
    throw;
  }
  set(fresh);
  return fresh;
}

std::shared_ptr<KeptValue> WeightCache::find_or_make(const std::string& key,
                                                     FunctionRef<Plan()> make_recipe) {
  const auto find = [&]() -> std::shared_ptr<KeptValue> {
    const auto entry = values_.find(key);
    return entry != values_.end() ? entry->second.lock() : nullptr;
  };
  {
    const std::lock_guard lock(mutex_);
    if (auto value = find()) return value;
  }
  auto made = std::make_shared<KeptValue>(*this, key, make_recipe());
  const std::lock_guard lock(mutex_);
  if (auto value = find()) return value;
  values_[key] = made;
  return made;
}

}  // namespace kiln
