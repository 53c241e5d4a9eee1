#include "runtime/session/plan_cache.h"

namespace kiln {

std::shared_ptr<CachedPlan> PlanCache::find(std::string_view key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found->second);
  return plans_.front();
}

void PlanCache::insert(const std::shared_ptr<CachedPlan>& plan) {
  Plans entry = {plan};
  const std::lock_guard lock(mutex_);
  if (const auto old = by_key_.find(plan->key); old != by_key_.end()) erase(old->second);
  by_key_.emplace(plan->key, entry.begin());
  plans_.splice(plans_.begin(), entry);
  bytes_ += plan->bytes;
  while (plans_.size() > max_count_ || (bytes_ > max_bytes_ && plans_.size() > 1)) {
    erase(std::prev(plans_.end()));
  }
}

void PlanCache::erase(Plans::iterator plan) noexcept {
  bytes_ -= (*plan)->bytes;
  by_key_.erase((*plan)->key);
  plans_.erase(plan);
}

void PlanCache::erase_if(FunctionRef<bool(const CachedPlan&)> condition) noexcept {
  const std::lock_guard lock(mutex_);
  for (auto next = plans_.begin(); next != plans_.end();) {
    const auto plan = next++;
    if (condition(**plan)) erase(plan);
  }
}

std::size_t PlanCache::count() const {
  const std::lock_guard lock(mutex_);
  return plans_.size();
}

std::size_t PlanCache::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace kiln
