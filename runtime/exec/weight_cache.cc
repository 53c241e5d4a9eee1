#include "runtime/exec/weight_cache.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <ranges>
#include <thread>

#include "runtime/exec/environment.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// A KeptConstant's tensor, as the graph lists it.
struct SharedConstant {
  Tensor value ABSL_GUARDED_BY(mutex);
  CacheMutex mutex{value};  // Held while the value is computed.
};

// Another run may take long to compute a value, so a waiter polls, and can be stopped.
void pause_for_other_run(const RunState* run) {
  if (run != nullptr) run->check_stop();
  const Blocked blocked(run != nullptr ? run->arbiter : nullptr);
  std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void lock_unless_stopped(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) {
  while (!mutex.try_lock()) pause_for_other_run(PlanningFor::current());
}

std::uint64_t version_of(const Tensor& tensor) { return TensorAccess::buffer(tensor)->version(); }

}  // namespace

KeptValue::KeptValue(Plan recipe, MemoryKind kind, Charge charge)
    : recipe_(std::move(recipe)), kind_(kind), charge_(std::move(charge)) {}

bool KeptValue::remove_user(const RunState& run) noexcept {
  for (Version& version : versions_) {
    if (const auto* user = std::ranges::find(version.runs, &run); user != version.runs.end()) {
      version.runs.erase(user);
      return true;
    }
  }
  return false;
}

void KeptValue::empty_unused() noexcept {
  for (Version& version : versions_) {
    if (&version == &versions_.front() || !version.runs.empty()) continue;
    version.charge = {};
    version.value = {};
  }
}

KeptValue::Version& KeptValue::join(RunState& run, std::span<const Tensor> inputs,
                                    const std::vector<int>& sources) {
  const auto versions_now =
      sources | std::views::transform([&](int source) { return version_of(inputs[source]); });
  auto found = std::ranges::find_if(versions_, [&](const Version& version) {
    return std::ranges::equal(version.sources, versions_now);
  });
  const RunState& user = run.whole_run != nullptr ? *run.whole_run : run;
  if (found != versions_.end() && std::ranges::find(found->runs, &user) != found->runs.end()) {
    return *found;
  }
  if (!remove_user(user)) run.kept_in_use->push_back(shared_from_this());
  if (found == versions_.end()) {
    found = std::ranges::find_if(versions_, [](const Version& old) { return old.runs.empty(); });
    if (found == versions_.end()) found = versions_.emplace(versions_.end());
    // The old value goes first, so that the new one can reuse its buffer.
    found->charge = {};
    found->value = {};
    found->sources.assign(versions_now.begin(), versions_now.end());
  }
  found->runs.push_back(&user);
  versions_.splice(versions_.begin(), versions_, found);
  empty_unused();
  return *found;
}

Tensor KeptValue::from(RunState& run, std::span<const Tensor> inputs,
                       const std::vector<int>& sources) {
  while (true) {
    Version* to_compute = nullptr;
    {
      const MutexLock lock(mutex_);
      Version& version = join(run, inputs, sources);
      if (version.value.has_value()) return version.value;
      if (version.computing != fork_generation()) {
        // A run of the parent may have left them half way.
        if (version.computing) leak_and_reset(version.frame, version.arguments);
        version.computing = fork_generation();
        to_compute = &version;
      }
    }
    if (to_compute != nullptr) return compute(*to_compute, run, inputs, sources);
    pause_for_other_run(&run);
  }
}

Tensor KeptValue::compute(Version& version, RunState& run, std::span<const Tensor> inputs,
                          const std::vector<int>& sources) {
  Tensor fresh;
  try {
    if (!version.frame) version.frame.emplace(recipe_);
    version.arguments.resize(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) version.arguments[i] = inputs[sources[i]];
    version.frame->call(run, version.arguments, {&fresh, 1});
  } catch (...) {
    version.arguments.clear();
    const MutexLock lock(mutex_);
    version.computing.reset();
    throw;
  }
  const MutexLock lock(mutex_);
  version.computing.reset();
  version.charge = run.pool->hand_over(*TensorAccess::buffer(fresh), kind_);
  return version.value = std::move(fresh);
}

void KeptValue::leave(const RunState& run) noexcept {
  const MutexLock lock(mutex_);
  remove_user(run);
  empty_unused();
}

std::shared_ptr<const KeptConstant> WeightCache::constant(const PlanEnvironment& environment,
                                                          std::string_view key, MemoryKind kind,
                                                          FunctionRef<Plan()> make_recipe) {
  if (auto kept = constants_.find<KeptConstant>(key)) return kept;
  auto shared = of_graph_.find<SharedConstant>(key);
  if (!shared) shared = of_graph_.add(key, std::make_shared<SharedConstant>());
  lock_unless_stopped(shared->mutex);
  const MutexLock lock(shared->mutex, std::adopt_lock);
  if (auto kept = constants_.find<KeptConstant>(key)) return kept;
  if (!shared->value.has_value()) shared->value = run_once(make_recipe(), environment).front();
  auto kept = std::make_shared<KeptConstant>();
  kept->value = shared->value;
  kept->shared = shared;
  kept->charge = charge_for_planning(environment, kind, bytes_held(kept->value));
  kept->key_charge = charge_for_planning(
      environment, MemoryKind::kPlan,
      sizeof(SharedConstant) + sizeof(KeptConstant) + (2 * WeakTable::entry_bytes(key)));
  return constants_.add(key, std::move(kept));
}

std::shared_ptr<KeptValue> WeightCache::value(const PlanEnvironment& environment,
                                              std::string_view key, MemoryKind kind,
                                              FunctionRef<Plan()> make_recipe) {
  if (auto kept = values_.find<KeptValue>(key)) return kept;
  Plan recipe = make_recipe();
  const std::size_t bytes =
      sizeof(KeptValue) + recipe.bytes() + Frame::bytes_for(recipe) + WeakTable::entry_bytes(key);
  Charge charge = charge_for_planning(environment, MemoryKind::kPlan, bytes);
  return values_.add(key, std::make_shared<KeptValue>(std::move(recipe), kind, std::move(charge)));
}

}  // namespace kiln
