// Keeping all of a session's runs and caches within one memory limit.
//
// A run charges the session's MemoryAccount before it allocates: at its start for what its plan is
// known to need, and later for what depends on data. If a charge does not fit, the run
//   1. frees the working memory that is idle;
//   2. waits for the other runs, while new ones are held back;
//   3. if those are all waiting too, drops cached plans, and with them their packed weights;
//   4. if that is not enough, gives way: it ends, and starts again once it can run alone;
//   5. has its loops let go of what they hold for their gradients, and compute that again.
// It is refused only if it does not fit alone, or if it cannot give way because it has already had
// an effect. Plans that are in use never cause a refusal, so by those the limit may be passed.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/base/fork.h"
#include "runtime/exec/run_state.h"
#include "runtime/session/workspaces.h"

namespace kiln {

// What the session can give up, beyond idle workspaces. Each returns whether it freed anything.
class SessionCaches {
 public:
  virtual bool free_idle_buffers() noexcept = 0;
  virtual bool drop_some_plan() noexcept = 0;

 protected:
  ~SessionCaches() = default;
};

// Safe from any thread.
class MemoryBudget {
 public:
  // One run's share, from before it is planned until it ends. It is the run's RunState::arbiter.
  class Run final : public MemoryArbiter {
   public:
    // Waits while other runs are short of memory; with `alone`, until there is no other.
    Run(MemoryBudget& budget, RunState& state, bool alone);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    // Begins a run of the pool, charges for the plan's peak, and returns its arena.
    std::byte* begin(const Plan& plan);
    // Releases that charge, and that of the buffers which outlive the run.
    void end() noexcept;
    // Whether the exception that ended the run only means that it should start again, alone.
    bool gave_way() const { return gave_way_; }

    // Whether, since begin(), it has found no room for something that its plan did not foresee.
    bool was_refused() const { return was_refused_; }
    // Whether the session has had no other run since this one began.
    bool has_been_alone() const ABSL_LOCKS_EXCLUDED(budget_.mutex_);

    void wait_and_charge(MemoryKind kind, std::size_t bytes) override;
    void set_blocked(bool blocked) noexcept override;

   private:
    enum class Outcome : std::uint8_t { kCharged, kTryAgain, kStuck };

    void enter() ABSL_LOCKS_EXCLUDED(budget_.mutex_);
    void leave() noexcept ABSL_LOCKS_EXCLUDED(budget_.mutex_);
    void find_room(MemoryKind kind, std::size_t bytes) ABSL_LOCKS_EXCLUDED(budget_.mutex_);
    Outcome charge_or_wait(MemoryKind kind, std::size_t bytes, bool has_no_caches)
        ABSL_LOCKS_EXCLUDED(budget_.mutex_);
    void overdraw_or_refuse(MemoryKind kind, std::size_t bytes);
    bool can_give_way() const;

    MemoryBudget& budget_;
    RunState& state_;
    Run* const outer_;  // The run whose op has started this one on the same thread, if any.
    const bool alone_;
    bool gave_way_ = false;
    bool was_refused_ = false;
    bool is_beginning_ = false;
    std::uint64_t start_if_alone_ = 0;  // Counts::starts once it had begun; 0 if beside others.
    const Plan* plan_ = nullptr;
    WorkspaceInUse workspace_;
  };

  MemoryBudget(std::shared_ptr<MemoryAccount> memory, SessionCaches& caches)
      : memory_(std::move(memory)), caches_(caches) {}

  // Each live Step may keep a workspace for itself.
  void add_step() ABSL_LOCKS_EXCLUDED(mutex_);
  void remove_step() noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // Frees all idle working memory, and returns whether there was any.
  bool trim() noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // After a charge that could not wait: gives up caches until the total is within the limit.
  void restore_limit() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Counts {
    int running = 0;
    int short_of_memory = 0;  // Of those.
    // Those that have found no room since a run last ended, and how many of them can give way.
    int waiting = 0;
    int waiting_that_can_give_way = 0;
    int wanting_to_be_alone = 0;  // With one that is.
    std::uint64_t starts = 0;     // Of runs.
    std::uint64_t ends = 0;       // Of runs, while any is short of memory or wants to be alone.
    std::uint64_t reliefs = 0;    // How often `short_of_memory` has fallen to 0.
  };

  void wait_for_change(const RunState& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs in a new child, which has one thread, and so uses guarded members without the mutex.
  void forget_runs_of_parent() noexcept ABSL_NO_THREAD_SAFETY_ANALYSIS;

  const std::shared_ptr<MemoryAccount> memory_;
  SessionCaches& caches_;
  Mutex mutex_;
  ConditionVariable changed_;
  Counts counts_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int> blocked_ = 0;  // Runs that wait for a variable or a kept value.
  std::size_t steps_ ABSL_GUARDED_BY(mutex_) = 0;
  IdleWorkspaces workspaces_ ABSL_GUARDED_BY(mutex_);
  ForkHook fork_hook_{ForkHook::Rank::kCache, [this](ForkHook::Moment moment) {
                        if (moment == ForkHook::Moment::kInChild) forget_runs_of_parent();
                      }};
};

}  // namespace kiln
