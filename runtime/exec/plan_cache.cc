#include "runtime/exec/plan_cache.h"

#include <algorithm>
#include <utility>

#include "runtime/exec/plan_family.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

// For SessionOptions::kAutomatic.
constexpr std::size_t kFewestAutomaticBytes = std::size_t{32} << 20;
constexpr std::size_t kMostAutomaticBytes = std::size_t{256} << 20;
constexpr std::size_t kLargestPlansKept = 48;

std::size_t bytes_of_entry(const CachedPlan& cached) {
  constexpr std::size_t kListAndIndexNodes = 128;
  return heap_bytes(sizeof(CachedPlan)) + kListAndIndexNodes + heap_bytes(cached.key) +
         heap_bytes(cached.inputs.size() * sizeof(TensorInfo)) +
         heap_bytes(cached.cells.capacity() * sizeof(void*)) + cached.plan.bytes();
}

}  // namespace

std::unique_ptr<Frame> CachedPlan::take_frame(const RunState& run) {
  {
    const MutexLock lock(mutex_);
    if (idle_frames_) return std::exchange(idle_frames_, std::move(idle_frames_->next_idle_));
  }
  Charge paid = run.charge(MemoryKind::kPlan, Frame::bytes_for(plan));
  auto frame = std::make_unique<Frame>(plan);
  frame->charge_ = std::move(paid);
  return frame;
}

void CachedPlan::keep_frame(std::unique_ptr<Frame> frame) noexcept {
  const MutexLock lock(mutex_);
  frame->next_idle_ = std::move(idle_frames_);
  idle_frames_ = std::move(frame);
}

std::unique_ptr<Frame> CachedPlan::take_idle_frames() noexcept {
  const MutexLock lock(mutex_);
  return std::move(idle_frames_);
}

PlanInUse& PlanInUse::operator=(PlanInUse&& other) noexcept {
  PlanInUse taken(std::move(other));
  plan_.swap(taken.plan_);
  frame_.swap(taken.frame_);
  return *this;
}

PlanInUse::~PlanInUse() {
  if (frame_) plan_->keep_frame(std::move(frame_));
}

std::shared_ptr<CachedPlan> PlanCache::find(std::string_view key) {
  const MutexLock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found->second);
  return plans_.front();
}

std::shared_ptr<CachedPlan> PlanCache::make(const RunState& run, std::string_view key,
                                            std::string_view family_key,
                                            std::span<const TensorInfo> inputs,
                                            MakePlan make_plan) {
  auto cached = std::make_shared<CachedPlan>();
  cached->key = key;
  cached->scratch = run.scratch;
  if (!family_key.empty()) cached->family = families_.find<PlanFamily>(family_key);
  if (!cached->family) {
    cached->plan = make_plan(nullptr);
    if (family_key.empty()) return cached;
    const std::size_t bytes = sizeof(PlanFamily) + WeakTable::entry_bytes(family_key);
    cached->family = families_.add(
        family_key, std::make_shared<PlanFamily>(run.charge(MemoryKind::kPlan, bytes)));
    return cached;
  }
  // A reshaped plan keeps the schedule that was made for other shapes. Close to the limit, it is
  // worth making the best one, which may have to recompute.
  if (std::optional<Plan> plan = cached->family->reshape(inputs);
      plan && plan->peak_bytes <= room_for(*plan, memory_) / 4) {
    cached->plan = *std::move(plan);
    return cached;
  }
  std::unique_ptr<Reshaper> reshaper;
  cached->plan = make_plan(&reshaper);
  if (reshaper) cached->family->add(run, std::move(reshaper));
  return cached;
}

void PlanCache::reset_family(std::string_view family_key) {
  if (const auto family = families_.find<PlanFamily>(family_key)) family->clear();
}

std::size_t PlanCache::byte_bound() const {
  if (max_bytes_ != SessionOptions::kAutomatic) return max_bytes_;
  return std::min(
      std::clamp(kLargestPlansKept * largest_, kFewestAutomaticBytes, kMostAutomaticBytes),
      memory_.limit() / 4);
}

void PlanCache::insert(const RunState& run, const std::shared_ptr<CachedPlan>& plan) {
  plan->charge = run.charge(MemoryKind::kPlan, bytes_of_entry(*plan));
  std::size_t bound = 0;
  {
    // Allocated first, so that a failure leaves the list and the index alike.
    Plans entry = {plan};
    Plans erased;
    const MutexLock lock(mutex_);
    if (const auto old = by_key_.find(plan->key); old != by_key_.end()) erase(old->second, erased);
    by_key_.emplace(plan->key, entry.begin());
    plans_.splice(plans_.begin(), entry);
    if (!plan->is_nested && ++count_ > max_count_) {
      const auto oldest = std::find_if(plans_.rbegin(), plans_.rend(),
                                       [](const auto& other) { return !other->is_nested; });
      erase(std::prev(oldest.base()), erased);
    }
    largest_ = std::max(largest_, plan->charge.bytes());
    bound = byte_bound();
  }
  // The new plan's own constants stay anyway, and the other plans may share them.
  const auto bytes = [&] {
    const std::size_t constants = memory_.of(MemoryKind::kShapeConstant);
    return memory_.of(MemoryKind::kPlan) + constants -
           std::min(constants, plan->plan.shape_constant_bytes);
  };
  const std::size_t frame = Frame::bytes_for(plan->plan);  // Its first run charges for that.
  while (bytes() + frame > bound && evict_one()) {
  }
}

void PlanCache::erase(Plans::iterator plan, Plans& erased) noexcept {
  if (!(*plan)->is_nested) --count_;
  by_key_.erase((*plan)->key);
  erased.splice(erased.end(), plans_, plan);
}

bool PlanCache::evict_one() noexcept {
  Plans erased;
  const MutexLock lock(mutex_);
  for (std::size_t left = plans_.size(); left > 0; --left) {
    const auto oldest = std::prev(plans_.end());
    if (oldest->use_count() == 1) {
      erase(oldest, erased);
      return true;
    }
    // A Step or a frame has held it since it was last looked up, which counts as a use.
    plans_.splice(plans_.begin(), plans_, oldest);
  }
  return false;
}

bool PlanCache::drop_idle_frames() noexcept {
  const MutexLock lock(mutex_);
  // A frame hands the frames of its subgraphs back to their plans as it goes, so this repeats.
  bool dropped_any = false;
  for (bool dropped = true; dropped; dropped_any |= dropped) {
    dropped = false;
    for (const auto& plan : plans_) dropped |= plan->take_idle_frames() != nullptr;
  }
  return dropped_any;
}

void PlanCache::erase_if(FunctionRef<bool(const CachedPlan&)> condition) noexcept {
  Plans erased;
  const MutexLock lock(mutex_);
  for (auto next = plans_.begin(); next != plans_.end();) {
    const auto plan = next++;
    if (condition(**plan)) erase(plan, erased);
  }
}

std::size_t PlanCache::count() const {
  const MutexLock lock(mutex_);
  return count_;
}

}  // namespace kiln
