// Deciding whether a run is worth waking the helpers for.
//
// A sleeping helper takes tens of microseconds to arrive, and afterwards spins for hundreds. A busy
// server pays that once, but one with pauses between its requests would pay it for each. So after a
// pause, a run that was brief the last time works alone, and calls for help only if runs go on for
// longer than kBrief. The helpers of any run that follows a pause leave as it ends.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "runtime/base/function_ref.h"

namespace kiln {

class ThreadPool;

// For one run. It reads the clock only if the run has a job to share.
class Pace {
 public:
  using Clock = std::chrono::steady_clock;

  // When a session's runs have been at work.
  struct History {
    std::atomic<Clock::time_point> last_end{};
    std::atomic<Clock::time_point> busy_since{};  // The end of the last pause.
  };

  static constexpr std::chrono::microseconds kBrief{600};

  // `was_brief` belongs to the run's plan, and is set as this ends. `now` is for tests.
  Pace(ThreadPool& threads, History& history, std::atomic<bool>& was_brief,
       Clock::time_point (*now)() = Clock::now)
      : threads_(threads), history_(history), was_brief_(was_brief), now_(now) {}
  Pace(const Pace&) = delete;
  Pace& operator=(const Pace&) = delete;
  ~Pace();

  // As ThreadPool::parallel_for().
  void parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body);
  // Whether the run has not asked for helpers yet.
  bool is_alone() const { return phase_ != Phase::kHelped; }

 private:
  enum class Phase : std::uint8_t { kNoJobYet, kAlone, kHelped };

  void begin();

  ThreadPool& threads_;
  History& history_;
  std::atomic<bool>& was_brief_;
  Clock::time_point (*now_)();
  Phase phase_ = Phase::kNoJobYet;
  bool follows_pause_ = false;
  Clock::time_point began_;
  Clock::time_point alone_until_;
};

}  // namespace kiln
