#include "runtime/session/plan_cache.h"

#include <utility>

namespace kiln {

std::unique_ptr<Frame> CachedPlan::take_frame() {
  const MutexLock lock(mutex_);
  if (idle_frames_.empty()) return std::make_unique<Frame>(plan);
  std::unique_ptr<Frame> frame = std::move(idle_frames_.back());
  idle_frames_.pop_back();
  return frame;
}

void CachedPlan::keep_frame(std::unique_ptr<Frame> frame) {
  const MutexLock lock(mutex_);
  idle_frames_.push_back(std::move(frame));
}

std::shared_ptr<CachedPlan> PlanCache::find(std::string_view key) {
  const MutexLock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found->second);
  return plans_.front();
}

void PlanCache::insert(const std::shared_ptr<CachedPlan>& plan) {
  Plans entry = {plan};  // Allocated first, so that a failure leaves the list and the index alike.
  const MutexLock lock(mutex_);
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
  const MutexLock lock(mutex_);
  for (auto next = plans_.begin(); next != plans_.end();) {
    const auto plan = next++;
    if (condition(**plan)) erase(plan);
  }
}

std::size_t PlanCache::count() const {
  const MutexLock lock(mutex_);
  return plans_.size();
}

std::size_t PlanCache::bytes() const {
  const MutexLock lock(mutex_);
  return bytes_;
}

}  // namespace kiln
