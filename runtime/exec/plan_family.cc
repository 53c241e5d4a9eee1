#include "runtime/exec/plan_family.h"

namespace kiln {
namespace {

constexpr std::size_t kMostReshapers = 8;

}  // namespace

// A member is out of the list while it is used, so an exception loses it, half changed as it may
// be.
std::optional<Plan> PlanFamily::reshape(std::span<const TensorInfo> inputs) {
  Members tried;
  std::optional<Plan> plan;
  while (!plan) {
    Members next;
    {
      const MutexLock lock(mutex_);
      if (idle_.empty()) break;
      next.splice(next.end(), idle_, idle_.begin());
    }
    plan = next.front().reshaper->plan_for(inputs);
    tried.splice(plan ? tried.begin() : tried.end(), next);
  }
  put_back(tried);
  return plan;
}

void PlanFamily::add(const RunState& run, std::unique_ptr<Reshaper> reshaper) {
  Charge charge = run.charge(MemoryKind::kPlan, reshaper->bytes());
  Members added;
  added.push_back({std::move(reshaper), std::move(charge)});
  put_back(added);
}

void PlanFamily::put_back(Members& members) noexcept {
  const MutexLock lock(mutex_);
  idle_.splice(idle_.begin(), members);
  while (idle_.size() > kMostReshapers) members.splice(members.end(), idle_, --idle_.end());
}

void PlanFamily::clear() noexcept {
  Members dropped;
  const MutexLock lock(mutex_);
  dropped.swap(idle_);
}

}  // namespace kiln
