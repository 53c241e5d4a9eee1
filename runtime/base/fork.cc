#include "runtime/base/fork.h"

#include <pthread.h>

#include <array>
#include <thread>
#include <utility>

namespace kiln {

// The hooks of one rank, oldest first, so that a graph is locked before its scratches.
class ForkHookList {
 public:
  void add(ForkHook& hook) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    hook.previous_ = std::exchange(last_, &hook);
    (hook.previous_ != nullptr ? hook.previous_->next_ : first_) = &hook;
  }

  void remove(const ForkHook& hook) ABSL_LOCKS_EXCLUDED(mutex_) {
    const MutexLock lock(mutex_);
    (hook.previous_ != nullptr ? hook.previous_->next_ : first_) = hook.next_;
    (hook.next_ != nullptr ? hook.next_->previous_ : last_) = hook.previous_;
  }

  // The list stays locked from the call before the fork until the call after it, which Clang's
  // analysis cannot follow.
  void call(ForkHook::Moment moment) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (moment == ForkHook::Moment::kBefore) mutex_.lock();
    for (const ForkHook* hook = first_; hook != nullptr; hook = hook->next_) hook->action_(moment);
    if (moment != ForkHook::Moment::kBefore) mutex_.unlock();
  }

 private:
  Mutex mutex_;  // Guards the hooks' links too.
  ForkHook* first_ ABSL_GUARDED_BY(mutex_) = nullptr;
  ForkHook* last_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

namespace {

using Moment = ForkHook::Moment;

constexpr auto kGraphPollingInterval = std::chrono::microseconds(50);

constinit std::array<ForkHookList, static_cast<int>(ForkHook::Rank::kCache) + 1> hooks_by_rank;
// These two are written only in a new child, which has one thread.
constinit int forks_so_far = 0;
constinit bool variables_were_lost = false;

template <Moment kMoment>
void call_hooks() noexcept {
  if (kMoment == Moment::kInChild) ++forks_so_far;
  for (ForkHookList& hooks : hooks_by_rank) hooks.call(kMoment);
}

[[maybe_unused]] const int kHooksInstalled = pthread_atfork(
    call_hooks<Moment::kBefore>, call_hooks<Moment::kInParent>, call_hooks<Moment::kInChild>);

}  // namespace

int fork_generation() { return forks_so_far; }

bool fork_has_lost_variables() { return variables_were_lost; }

void note_variables_lost_in_fork() { variables_were_lost = true; }

ForkHook::ForkHook(Rank rank, std::function<void(Moment)> action)
    : rank_(rank), action_(std::move(action)) {
  hooks_by_rank[static_cast<int>(rank_)].add(*this);
}

ForkHook::~ForkHook() { hooks_by_rank[static_cast<int>(rank_)].remove(*this); }

bool reset_if_locked(Mutex& mutex) {
  if (mutex.try_lock()) {
    mutex.unlock();
    return false;
  }
  leak_and_reset(mutex);
  return true;
}

// One call of the hook locks and the next unlocks, which Clang's analysis cannot follow.
TableMutex::TableMutex()
    : hook_(ForkHook::Rank::kTable, [this](Moment moment) ABSL_NO_THREAD_SAFETY_ANALYSIS {
        moment == Moment::kBefore ? lock() : unlock();
      }) {}

GraphMutex::GraphMutex()
    : hook_(ForkHook::Rank::kGraph, [this](Moment moment) { at_fork(moment); }) {}

void GraphMutex::at_fork(Moment moment) {
  if (moment == Moment::kBefore) {
    const auto deadline = std::chrono::steady_clock::now() + kForkPatience;
    while (!(held_for_fork_ = mutex_.try_lock()) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kGraphPollingInterval);
    }
    return;
  }
  if (held_for_fork_) mutex_.unlock();
  if (moment == Moment::kInParent) return;
  // A recursive mutex knows its owner by the thread's id, and the forking thread has a new id in
  // the child. So the unlock above was refused there.
  leak_and_reset(mutex_);
  was_interrupted_ = was_interrupted_ || !held_for_fork_;
}

}  // namespace kiln
