// A job's tasks are split into one range for each worker. With 10 tasks and 3 workers the ranges
// are 0-3, 4-6 and 7-9. A worker takes tasks from its own range and then from the others', so if
// helper 2 never arrives, the leader (worker 0) and helper 1 share 7-9. No mutex is taken during a
// job.
#include "runtime/exec/thread_pool.h"

#include <absl/base/dynamic_annotations.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/base/fork.h"
#include "runtime/base/machine_cores.h"
#include "runtime/base/mutex.h"
#include "runtime/base/sanitizers.h"
#include "runtime/exec/thread_room.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif
#if KILN_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Body = FunctionRef<void(std::int64_t, int)>;

constexpr int kMostThreads = 1024;
// How long a helper may keep its thread from other users of TBB in the process.
constexpr auto kLongestStay = std::chrono::milliseconds(50);
constexpr int kSpinsBetweenChecks = 64;
constexpr int kSpinsBeforeYielding = 4096;
// A pool that found no room for helpers looks again after this many jobs.
constexpr int kJobsBetweenAttempts = 1024;

void relax() {
#if defined(__SSE2__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// ThreadSanitizer cannot see a task change threads, which happens inside the TBB library.
#if KILN_THREAD_SANITIZER
void note_departure(void* address) { __tsan_release(address); }
void note_arrival(void* address) { __tsan_acquire(address); }
#else
void note_departure(void* /*address*/) {}
void note_arrival(void* /*address*/) {}
#endif

// TBB cannot be called in the child of a fork, where its workers are gone and their locks may be
// held. Nor can it after it has thrown, which leaves it waiting for tasks and threads that it never
// made. This holds the fork_generation() in which Kiln began to use TBB, or one of two marks.
constexpr int kTbbUnused = -1;
constexpr int kTbbFailed = -2;
constinit std::atomic<int> tbb_generation = kTbbUnused;

// Calls `use` if TBB can be called, and returns whether that succeeded.
bool try_tbb(FunctionRef<void()> use) noexcept {
  int generation = tbb_generation.load();
  if (generation == kTbbUnused) {
    tbb_generation.compare_exchange_strong(generation, fork_generation());
    generation = tbb_generation.load();
  }
  if (generation != fork_generation()) return false;
  try {
    const FloatMode mode;  // TBB computes with floats, and its new threads inherit the mode.
    use();
    return true;
  } catch (...) {
    tbb_generation = kTbbFailed;
    return false;
  }
}

}  // namespace

// The state that the leader and the helpers of a job share.
class ThreadPool::Team {
 public:
  explicit Team(int size) : members_(size) {}

  // Returns true if the helper was absent, in which case the caller must start it.
  bool mark_present(int worker) {
    std::atomic<bool>& present = members_[worker].present;
    return !present.load(std::memory_order_relaxed) && !present.exchange(true);
  }
  void mark_absent(int worker) { members_[worker].present.store(false); }
  // For note_departure() and note_arrival(). It is not the address of an atomic, since a store to
  // one would erase what ThreadSanitizer has noted there.
  void* sanitizer_address() { return &members_; }
  void let_helpers_stay() { helpers_must_leave_.store(false, std::memory_order_relaxed); }
  void send_helpers_away() { helpers_must_leave_.store(true, std::memory_order_relaxed); }
  // These two are only for the leader, between jobs.
  void expect_job() {
    if ((state_.load(std::memory_order_relaxed) & kDismissed) != 0) state_ = jobs_ << kJobShift;
  }
  void dismiss() { state_.store((jobs_ << kJobShift) | kDismissed, std::memory_order_relaxed); }

  // Runs the job with whichever helpers turn up, and returns its first exception.
  std::exception_ptr lead(std::int64_t count, Body body) {
    body_ = &body;
    const auto size = std::ssize(members_);
    for (std::int64_t worker = 0, begin = 0; worker < size; ++worker) {
      members_[worker].next.store(begin, std::memory_order_relaxed);
      begin += (count / size) + (worker < count % size ? 1 : 0);
      members_[worker].end = begin;
    }
    failed_.store(false, std::memory_order_relaxed);
    state_.store((++jobs_ << kJobShift) | kOpen, std::memory_order_release);
    work(0);
    state_.fetch_and(~kOpen, std::memory_order_acq_rel);
    for (int spins = 0; (state_.load(std::memory_order_acquire) & kHelperCount) != 0;) {
      spins < kSpinsBeforeYielding ? (++spins, relax()) : std::this_thread::yield();
    }
    return std::exchange(error_, nullptr);
  }

  // A helper's whole stay: it joins jobs until none has come for a while, or it must leave.
  void help(int worker) noexcept {
    const FloatMode mode(FloatMode::Denormals::kFlushed);
    note_arrival(sanitizer_address());
    const auto arrival = Clock::now();
    auto last_busy = arrival;
    std::uint64_t last_job = 0;
    while (!helpers_must_leave_.load(std::memory_order_relaxed)) {
      bool busy = false;
      for (int spins = 0; spins < kSpinsBetweenChecks && !busy; ++spins) {
        busy = try_join(worker, last_job);
        if (!busy) relax();
      }
      const auto now = Clock::now();
      if (busy) last_busy = now;
      if ((state_.load(std::memory_order_relaxed) & kDismissed) != 0) break;
      if (now - last_busy > kLongestIdleWait || now - arrival > kLongestStay) break;
    }
    mark_absent(worker);
    note_departure(sanitizer_address());
  }

 private:
  // state_ holds the job's number, whether no more are expected, whether helpers may still join it,
  // and how many are in it.
  static constexpr int kJobShift = 18;
  static constexpr std::uint64_t kDismissed = 1 << 17;
  static constexpr std::uint64_t kOpen = 1 << 16;
  static constexpr std::uint64_t kHelperCount = kOpen - 1;

  struct alignas(64) Member {
    std::atomic<std::int64_t> next = 0;  // The next task of this worker's range.
    std::int64_t end = 0;
    std::atomic<bool> present = false;
  };

  bool try_join(int worker, std::uint64_t& last_job) noexcept {
    std::uint64_t state = state_.load(std::memory_order_relaxed);
    if ((state & kOpen) == 0 || state >> kJobShift == last_job ||
        !state_.compare_exchange_weak(state, state + 1, std::memory_order_acquire)) {
      return false;
    }
    last_job = state >> kJobShift;
    work(worker);
    state_.fetch_sub(1, std::memory_order_release);
    return true;
  }

  void work(int worker) noexcept {
    try {
      for (std::size_t offset = 0; offset < members_.size(); ++offset) {
        Member& share = members_[(worker + offset) % members_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const std::int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*body_)(task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  alignas(64) std::atomic<std::uint64_t> state_ = 0;
  const Body* body_ = nullptr;
  std::vector<Member> members_;
  std::atomic<bool> helpers_must_leave_ = false;
  alignas(64) std::uint64_t jobs_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

// TBB frees an arena only once a worker has found it empty, and on a busy machine that is slower
// than a program can make sessions. So an arena is never freed, and goes on to the next session.
class ThreadPool::Arena {
 public:
  // An arena with up to `threads - 1` helpers for one pool's sole use, or null if none can be had.
  static Arena* acquire(int threads) noexcept {
    int workers = 0;
    std::size_t stack_bytes = 0;
    const bool tbb_works = try_tbb([&] {
      // TBB has no more threads than cores, and complains if it is asked for them.
      workers = tbb::info::default_concurrency() - 1;
      stack_bytes = tbb::global_control::active_value(tbb::global_control::thread_stack_size);
    });
    if (!tbb_works || workers == 0) return nullptr;
    try {
      return find_or_make(std::min(threads - 1, workers), workers, stack_bytes);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  // Frees the arena for another pool. It first waits for the helpers that TBB still has queued,
  // which would otherwise pile up in a program that makes sessions quickly.
  void release() noexcept {
    team.send_helpers_away();
    if (!try_tbb([this] { arena_.execute([this] { tasks_.wait(); }); })) return;
    note_arrival(team.sanitizer_address());
    team.let_helpers_stay();
    in_use_ = false;
  }

  // Asks for helpers to share `count` tasks. Whatever no helper comes for, the leader does.
  void call_helpers(std::int64_t count) noexcept {
    for (int worker = 1; worker <= std::min<std::int64_t>(helpers_, count - 1); ++worker) {
      if (!team.mark_present(worker)) continue;
      note_departure(team.sanitizer_address());
      ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_BEGIN();
      try_tbb([&] { arena_.enqueue(tasks_.defer([this, worker] { team.help(worker); })); });
      ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_END();
    }
  }

  Team team;

 private:
  Arena(int helpers, Arena* next)
      : team(helpers + 1), helpers_(helpers), next_(next), arena_(helpers + 1, 1) {}

  // All arenas share TBB's `workers`, which start only as the arenas ask for them.
  static Arena* find_or_make(int helpers, int workers, std::size_t stack_bytes)
      ABSL_LOCKS_EXCLUDED(list_mutex) {
    const MutexLock lock(list_mutex);
    if (Arena* spare = take_spare(helpers)) return spare;
    int reserved = 0;
    for (const Arena* arena = newest; arena != nullptr; arena = arena->next_) {
      reserved += arena->helpers_;
    }
    const int missing = std::min(helpers, workers - reserved);
    if (const int room = room_for_threads(missing, stack_bytes); room < missing) {
      // Make do with the largest spare arena, or else with the threads that fit.
      for (int size = helpers - 1; size > 0; --size) {
        if (Arena* spare = take_spare(size)) return spare;
      }
      helpers = room;
    }
    return helpers > 0 ? newest = new Arena(helpers, newest) : nullptr;
  }

  static Arena* take_spare(int helpers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(list_mutex) {
    Arena* arena = newest;
    while (arena != nullptr && (arena->helpers_ != helpers || arena->in_use_.exchange(true))) {
      arena = arena->next_;
    }
    return arena;
  }

  // The list of all arenas. It needs no ForkHook, since the child of a fork that came after the
  // first use of TBB stops at try_tbb().
  static inline constinit Mutex list_mutex;
  static inline constinit Arena* newest ABSL_GUARDED_BY(list_mutex) = nullptr;

  const int helpers_;
  Arena* const next_;
  std::atomic<bool> in_use_ = true;
  tbb::task_arena arena_;
  // Isolated, so that cancelling a TBB task that calls a run does not cancel the helpers.
  tbb::task_group_context context_{tbb::task_group_context::isolated};
  tbb::task_group tasks_{context_};
};

ThreadPool::ThreadPool(int threads)
    : size_(threads == 0 ? std::min(machine_cores(), kMostThreads) : threads) {
  require(threads >= 0 && threads <= kMostThreads, "the number of threads must be from 0 to ",
          kMostThreads, ", not ", threads);
}

ThreadPool::~ThreadPool() {
  if (arena_ != nullptr) arena_->release();
}

bool ThreadPool::has_arena() {
  if (arena_ == nullptr && jobs_without_arena_++ % kJobsBetweenAttempts == 0) {
    arena_ = Arena::acquire(size_);
  }
  return arena_ != nullptr;
}

void ThreadPool::parallel_for(std::int64_t count, Body body) {
  if (count > 1 && size_ > 1 && !has_leader_.load(std::memory_order_relaxed) &&
      !has_leader_.exchange(true, std::memory_order_acquire)) {
    // After a fork, the team may still count helpers that were at work in the parent.
    const bool shares = has_arena() && tbb_generation.load() == fork_generation();
    std::exception_ptr error;
    if (shares) {
      arena_->team.expect_job();
      arena_->call_helpers(count);
      error = arena_->team.lead(count, body);
    }
    has_leader_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    if (shares) return;
  }
  for (std::int64_t task = 0; task < count; ++task) body(task, 0);
}

void ThreadPool::dismiss_helpers() noexcept {
  if (has_leader_.exchange(true, std::memory_order_acquire)) return;
  if (arena_ != nullptr) arena_->team.dismiss();
  has_leader_.store(false, std::memory_order_release);
}

}  // namespace kiln
