#include "runtime/exec/weight_cache.h"

#include <chrono>
#include <mutex>
#include <thread>

#include "runtime/exec/planning_stop.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// These yields outlast a run that only reads the value, so a waiter sleeps only while it is
// computed.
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
  const MutexLock lock(cache_.mutex_);
  const auto entry = cache_.values_.find(key_);
  if (entry != cache_.values_.end() && entry->second.expired()) cache_.values_.erase(entry);
}

void KeptValue::set(Tensor value) noexcept {
  cache_.bytes_ += bytes_held(value);
  cache_.bytes_ -= bytes_held(value_);
  value_ = std::move(value);
}

void KeptValue::lock_unless_stopped(FunctionRef<void()> check_stop) {
  for (std::int64_t tries = 0; !mutex_.try_lock(); ++tries) {
    check_stop();
    tries < kYieldsBeforeSleeping ? std::this_thread::yield()
                                  : std::this_thread::sleep_for(kSleepBetweenTries);
  }
}

Tensor KeptValue::constant(const PlanEnvironment& environment) {
  lock_unless_stopped([] { check_planning_stop(); });
  const MutexLock lock(mutex_, std::adopt_lock);
  if (!value_.has_value()) set(run_once(recipe_, environment).front());
  return value_;
}

Tensor KeptValue::from(RunState& state, std::span<const Tensor> inputs,
                       const std::vector<int>& sources) {
  lock_unless_stopped([&] { state.check_stop(); });
  const MutexLock lock(mutex_, std::adopt_lock);
  bool current = value_.has_value();
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::uint64_t version = TensorAccess::buffer(inputs[sources[i]])->version();
    if (std::exchange(versions_[i], version) != version) current = false;
  }
  if (current) return value_;
  set({});  // Dropped first, so that the new value can reuse its buffer.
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

std::shared_ptr<KeptValue> WeightCache::find(const std::string& key) const {
  const auto entry = values_.find(key);
  return entry != values_.end() ? entry->second.lock() : nullptr;
}

std::shared_ptr<KeptValue> WeightCache::find_or_make(const std::string& key,
                                                     FunctionRef<Plan()> make_recipe) {
  {
    const MutexLock lock(mutex_);
    if (auto value = find(key)) return value;
  }
  // Planning the recipe is slow, so the lock is not held, and another thread may add the key first.
  auto made = std::make_shared<KeptValue>(*this, key, make_recipe());
  const MutexLock lock(mutex_);
  if (auto value = find(key)) return value;
  values_[key] = made;
  return made;
}

}  // namespace kiln
