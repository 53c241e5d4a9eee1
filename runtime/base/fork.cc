#include "runtime/base/fork.h"

#include <pthread.h>

#include <array>
#include <thread>
#include <utility>

namespace kiln {

// The hooks of one rank, oldest first, so that a graph is locked before its scratches.
class ForkHookList {
 public:
  void add(ForkHook& hook) {
    const std::lock_guard lock(mutex_);
    hook.previous_ = std::exchange(last_, &hook);
    (hook.previous_ != nullptr ? hook.previous_->next_ : first_) = &hook;
  }

  void remove(const ForkHook& hook) {
    const std::lock_guard lock(mutex_);
    (hook.previous_ != nullptr ? hook.previous_->next_ : first_) = hook.next_;
    (hook.next_ != nullptr ? hook.next_->previous_ : last_) = hook.previous_;
  }

  // The list stays locked from before the fork until after it.
  void call(ForkHook::Moment moment) {
    if (moment == ForkHook::Moment::kBefore) mutex_.lock();
    for (const ForkHook* hook = first_; hook != nullptr; hook = hook->next_) hook->action_(moment);
    if (moment != ForkHook::Moment::kBefore) mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  ForkHook* first_ = nullptr;
  ForkHook* last_ = nullptr;
};

namespace {

using Moment = ForkHook::Moment;

constexpr auto kGraphPollingInterval = std::chrono::microseconds(50);

constinit std::array<ForkHookList, static_cast<int>(ForkHook::Rank::kCache) + 1> hooks_by_rank;
// Written only in a new child, which has one thread.
constinit int forks_so_far = 0;

template <Moment kMoment>
void call_hooks() noexcept {
  if (kMoment == Moment::kInChild) ++forks_so_far;
  for (ForkHookList& hooks : hooks_by_rank) hooks.call(kMoment);
}

[[maybe_unused]] const int kHooksInstalled = pthread_atfork(
    call_hooks<Moment::kBefore>, call_hooks<Moment::kInParent>, call_hooks<Moment::kInChild>);

}  // namespace

int fork_generation() { return forks_so_far; }

ForkHook::ForkHook(Rank rank, std::function<void(Moment)> action)
    : rank_(rank), action_(std::move(action)) {
  hooks_by_rank[static_cast<int>(rank_)].add(*this);
}

ForkHook::~ForkHook() { hooks_by_rank[static_cast<int>(rank_)].remove(*this); }

TableMutex::TableMutex()
    : hook_(ForkHook::Rank::kTable,
            [this](Moment moment) { moment == Moment::kBefore ? lock() : unlock(); }) {}

CacheMutex::CacheMutex(std::function<void()> start_afresh)
    : start_afresh_(std::move(start_afresh)), hook_(ForkHook::Rank::kCache, [this](Moment moment) {
        if (moment != Moment::kInChild) return;
        if (try_lock()) return unlock();
        abandon<std::mutex>(*this);
        start_afresh_();
      }) {}

GraphMutex::GraphMutex()
    : hook_(ForkHook::Rank::kGraph, [this](Moment moment) { at_fork(moment); }) {}

void GraphMutex::at_fork(Moment moment) {
  if (moment == Moment::kBefore) {
    const auto deadline = std::chrono::steady_clock::now() + kForkPatience;
    while (!(held_for_fork_ = try_lock()) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kGraphPollingInterval);
    }
    return;
  }
  if (held_for_fork_) unlock();
  if (moment == Moment::kInParent) return;
  // A recursive mutex knows its owner by a thread number, which is another one in the child. So the
  // unlock above was refused there.
  abandon<std::recursive_mutex>(*this);
  was_interrupted_ = was_interrupted_ || !held_for_fork_;
}

}  // namespace kiln
