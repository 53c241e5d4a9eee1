#include "runtime/session/memory_budget.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/exec/past_limit.h"

namespace kiln {
namespace {

// A cancellation wakes nobody, and nor does a run that blocks, so a waiting run looks this often.
constexpr auto kBudgetPollingInterval = std::chrono::milliseconds(2);
// An arena may be larger than its plan needs. If the run may need more than its plan says, the
// excess is kept only up to this share of the limit.
constexpr std::size_t kLimitPerExcessByte = 16;

constinit thread_local MemoryBudget::Run* innermost_run = nullptr;

}  // namespace

MemoryBudget::Run::Run(MemoryBudget& budget, RunState& state, bool alone)
    : budget_(budget), state_(state), outer_(innermost_run), alone_(alone) {
  enter();
  innermost_run = this;
  if (outer_ != nullptr) outer_->set_blocked(true);
  state.arbiter = this;
  state.pool = workspace_.front().pool.get();
  state.kept_in_use = &workspace_.front().kept_in_use;
}

MemoryBudget::Run::~Run() {
  if (outer_ != nullptr) outer_->set_blocked(false);
  innermost_run = outer_;
  leave();
  if (state_.memory.total() > state_.memory.limit()) budget_.trim();
}

void MemoryBudget::wait_for_change(const RunState& state) {
  state.check_stop();
  changed_.wait_until(mutex_, std::chrono::steady_clock::now() + kBudgetPollingInterval);
}

void MemoryBudget::Run::enter() {
  const MutexLock lock(budget_.mutex_);
  Counts& counts = budget_.counts_;
  if (alone_) ++counts.wanting_to_be_alone;
  try {
    // A newcomer waits only for those that were short before it came, so none of them starves. A
    // run inside another must not wait at all, since the outer one cannot end first.
    const std::uint64_t reliefs = counts.reliefs;
    while (outer_ == nullptr &&
           (alone_ ? counts.running > 0
                   : counts.wanting_to_be_alone > 0 ||
                         (counts.short_of_memory > 0 && counts.reliefs == reliefs))) {
      budget_.wait_for_change(state_);
    }
    workspace_ = budget_.workspaces_.take(budget_.memory_);
  } catch (...) {
    if (alone_) --counts.wanting_to_be_alone;
    throw;
  }
  ++counts.starts;
  if (++counts.running == 1) start_if_alone_ = counts.starts;
}

bool MemoryBudget::Run::has_been_alone() const {
  const MutexLock lock(budget_.mutex_);
  return start_if_alone_ == budget_.counts_.starts;
}

void MemoryBudget::Run::leave() noexcept {
  const MutexLock lock(budget_.mutex_);
  Counts& counts = budget_.counts_;
  budget_.workspaces_.put_back(workspace_);
  // After a fork by one of its ops, the child does not count the run.
  counts.running = std::max(counts.running - 1, 0);
  if (counts.running == 0) budget_.workspaces_.shrink_to(budget_.steps_);
  if (counts.short_of_memory == 0 && counts.wanting_to_be_alone == 0) return;
  if (alone_) --counts.wanting_to_be_alone;
  ++counts.ends;
  counts.waiting = counts.waiting_that_can_give_way = 0;
  budget_.changed_.notify_all();
}

void MemoryBudget::Run::set_blocked(bool blocked) noexcept {
  budget_.blocked_.fetch_add(blocked ? 1 : -1, std::memory_order_relaxed);
}

std::byte* MemoryBudget::Run::begin(const Plan& plan) {
  MemoryAccount& memory = state_.memory;
  Workspace& workspace = workspace_.front();
  plan_ = &plan;
  was_refused_ = false;
  check_memory(plan, memory, memory.of(MemoryKind::kVariable));
  const std::size_t pooled = plan.peak_bytes - plan.arena_bytes - plan.heap_bytes;
  const std::size_t idle = state_.pool->begin_run();
  const std::size_t beside_arena = plan.heap_bytes + pooled - std::min(pooled, idle);
  workspace.note_need(plan.arena_bytes);
  if (workspace.arena_bytes() >= plan.arena_bytes) {
    const std::size_t excess = workspace.arena_bytes() - plan.arena_bytes;
    if ((plan.peak_is_exact || excess <= memory.limit() / kLimitPerExcessByte) &&
        (beside_arena > 0 ? memory.try_charge(MemoryKind::kWorking, beside_arena)
                          : memory.total() <= memory.limit())) {
      state_.reserved = {memory, MemoryKind::kWorking, beside_arena};
      return workspace.arena();
    }
  }
  // While it waits for room, the run holds none.
  workspace.free_arena();
  const std::size_t arena = plan.arena_bytes > 0 ? Buffer::footprint_of(plan.arena_bytes) : 0;
  std::size_t bytes = arena + beside_arena;
  if (!memory.try_charge(MemoryKind::kWorking, bytes)) {
    state_.pool->clear();
    bytes = arena + plan.heap_bytes + pooled;
    is_beginning_ = true;
    wait_and_charge(MemoryKind::kWorking, bytes);
    is_beginning_ = false;
  }
  state_.reserved = {memory, MemoryKind::kWorking, bytes};
  if (arena > 0) {
    workspace.allocate_arena(plan.arena_bytes,
                             {memory, MemoryKind::kWorking, state_.reserved.detach(arena)});
  }
  return workspace.arena();
}

void MemoryBudget::Run::end() noexcept {
  for (const auto& kept : *state_.kept_in_use) kept->leave(state_);
  state_.kept_in_use->clear();
  state_.reserved = {};
  state_.recomputers = nullptr;
  state_.depth = 0;
  state_.pool->end_run();
  plan_ = nullptr;
}

bool MemoryBudget::Run::can_give_way() const {
  return !alone_ && outer_ == nullptr && !state_.has_updated && !state_.acts_outside;
}

void MemoryBudget::Run::wait_and_charge(MemoryKind kind, std::size_t bytes) {
  const auto note_shortage = [this](int change) {
    const MutexLock lock(budget_.mutex_);
    Counts& counts = budget_.counts_;
    if ((counts.short_of_memory += change) > 0) return;
    ++counts.reliefs;
    budget_.changed_.notify_all();
  };
  note_shortage(1);
  try {
    find_room(kind, bytes);
  } catch (...) {
    note_shortage(-1);
    throw;
  }
  note_shortage(-1);
}

void MemoryBudget::Run::find_room(MemoryKind kind, std::size_t bytes) {
  // Having to free idle buffers means allocating them again, in each run. A loop that runs twice
  // anyway makes more room, so that later runs need not.
  state_.reduce_recomputer(/*cheaply=*/true);
  state_.pool->clear();
  for (bool has_no_caches = false; !state_.memory.try_charge(kind, bytes);) {
    if (budget_.trim()) continue;
    const Outcome outcome = charge_or_wait(kind, bytes, has_no_caches);
    if (outcome == Outcome::kCharged) return;
    if (outcome == Outcome::kStuck && has_no_caches) {
      if (!state_.reduce_recomputer(/*cheaply=*/false)) return overdraw_or_refuse(kind, bytes);
      state_.pool->clear();
      continue;
    }
    has_no_caches = outcome == Outcome::kStuck && !budget_.caches_.drop_some_plan();
  }
}

// kStuck means that no other run will free anything.
MemoryBudget::Run::Outcome MemoryBudget::Run::charge_or_wait(MemoryKind kind, std::size_t bytes,
                                                             bool has_no_caches) {
  const MutexLock lock(budget_.mutex_);
  Counts& counts = budget_.counts_;
  if (budget_.workspaces_.clear()) return Outcome::kTryAgain;
  if (state_.memory.try_charge(kind, bytes)) return Outcome::kCharged;
  if (counts.waiting + budget_.blocked_.load(std::memory_order_relaxed) >= counts.running - 1) {
    if (!has_no_caches || counts.running == 1) return Outcome::kStuck;
    if (can_give_way()) {
      gave_way_ = true;
      throw_past_limit(state_.memory, bytes);
    }
    if (counts.waiting_that_can_give_way == 0) return Outcome::kStuck;
  }
  state_.check_stop();
  const int gives_way = can_give_way() ? 1 : 0;
  const std::uint64_t ends = counts.ends;
  ++counts.waiting;
  counts.waiting_that_can_give_way += gives_way;
  budget_.changed_.wait_until(budget_.mutex_,
                              std::chrono::steady_clock::now() + kBudgetPollingInterval);
  if (counts.ends == ends) {
    --counts.waiting;
    counts.waiting_that_can_give_way -= gives_way;
  }
  return Outcome::kTryAgain;
}

// A limit of exactly a run's peak_memory(), its variables and its weights is enough. So a run is
// not refused for the plans that it uses, nor for its buffers' headers.
void MemoryBudget::Run::overdraw_or_refuse(MemoryKind kind, std::size_t bytes) {
  MemoryAccount& memory = state_.memory;
  const std::size_t buffers = 2 + (plan_ != nullptr ? plan_->slot_count : 0);
  const std::size_t excused =
      memory.of(MemoryKind::kPlan) + (buffers * Buffer::footprint_of(kAlignment));
  if (is_beginning_) {
    const std::size_t rest =
        memory.total() - std::min(memory.total(), memory.of(MemoryKind::kPlan));
    check_memory(*plan_, memory, rest);
  } else if (kind != MemoryKind::kPlan && memory.total() + bytes > excused + memory.limit()) {
    was_refused_ = true;
    refuse_in_run(state_, bytes);
  }
  memory.charge(kind, bytes);
}

void MemoryBudget::add_step() {
  const MutexLock lock(mutex_);
  ++steps_;
}

void MemoryBudget::remove_step() noexcept {
  const MutexLock lock(mutex_);
  --steps_;
  if (counts_.running == 0) workspaces_.shrink_to(steps_);
}

bool MemoryBudget::trim() noexcept {
  const bool had_buffers = caches_.free_idle_buffers();
  const MutexLock lock(mutex_);
  return workspaces_.clear() || had_buffers;
}

void MemoryBudget::restore_limit() noexcept {
  const auto is_past_limit = [this] { return memory_->total() > memory_->limit(); };
  if (is_past_limit()) trim();
  while (is_past_limit() && caches_.drop_some_plan()) {
  }
}

// The threads that were in a run at the fork do not exist in the child, so nothing must wait for
// them. Their memory stays allocated and charged, but must not keep the child's runs out.
void MemoryBudget::forget_runs_of_parent() noexcept {
  if (counts_.running > 0) memory_->excuse_working_memory();
  if (reset_if_locked(mutex_)) leak_and_reset(workspaces_);
  leak_and_reset(changed_, counts_, blocked_);
}

}  // namespace kiln
