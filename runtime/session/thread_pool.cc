#include "runtime/session/thread_pool.h"

#include <absl/base/dynamic_annotations.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime/session/denormals.h"
#include "runtime/tensor/check.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Body = FunctionRef<void(std::int64_t, int)>;

constexpr int kMostThreads = 1024;
// How long a helper watches for another job, and how long it may keep its thread from other users
// of TBB in the process.
constexpr auto kPatience = std::chrono::microseconds(300);
constexpr auto kLongestStay = std::chrono::milliseconds(50);
constexpr int kSpinsBetweenChecks = 64;
constexpr int kSpinsBeforeYielding = 4096;

void relax() {
#if defined(__SSE2__)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// ThreadSanitizer cannot see a task change threads, which happens inside the TBB library.
#ifdef ABSL_HAVE_THREAD_SANITIZER
void note_departure(void* gate) { __tsan_release(gate); }
void note_arrival(void* gate) { __tsan_acquire(gate); }
#else
void note_departure(void* /*gate*/) {}
void note_arrival(void* /*gate*/) {}
#endif

}  // namespace

class ThreadPool::Team {
 public:
  explicit Team(int size) : members_(size) {}

  bool try_lead() { return !led_.exchange(true, std::memory_order_acquire); }
  void stop_leading() { led_.store(false, std::memory_order_release); }
  // Whether the helper must be started.
  bool call_up(int worker) {
    std::atomic<bool>& present = members_[worker].present;
    return !present.load(std::memory_order_relaxed) && !present.exchange(true);
  }
  void dismiss(int worker) { members_[worker].present.store(false); }
  // For ThreadSanitizer. It must not be an atomic's address, whose stores would erase the notes.
  void* gate() { return &members_; }
  bool has_met() const { return jobs_ != 0; }
  void disband() { disbanded_.store(true, std::memory_order_relaxed); }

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
    for (int spins = 0; (state_.load(std::memory_order_acquire) & kInside) != 0;) {
      spins < kSpinsBeforeYielding ? (++spins, relax()) : std::this_thread::yield();
    }
    return std::exchange(error_, nullptr);
  }

  void help(int worker) noexcept {
    const FlushDenormals flush;
    note_arrival(gate());
    const auto arrival = Clock::now();
    auto last_busy = arrival;
    std::uint64_t last_job = 0;
    while (!disbanded_.load(std::memory_order_relaxed)) {
      bool busy = false;
      for (int spins = 0; spins < kSpinsBetweenChecks && !busy; ++spins) {
        busy = try_join(worker, last_job);
        if (!busy) relax();
      }
      const auto now = Clock::now();
      if (busy) last_busy = now;
      if (now - last_busy > kPatience || now - arrival > kLongestStay) break;
    }
    dismiss(worker);
    note_departure(gate());
  }

 private:
  // state_ holds the job's number, whether helpers may still join it, and how many are in it.
  static constexpr int kJobShift = 17;
  static constexpr std::uint64_t kOpen = 1 << 16;
  static constexpr std::uint64_t kInside = kOpen - 1;

  struct alignas(64) Member {
    std::atomic<std::int64_t> next = 0;  // Of its share of the tasks.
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
      for (std::size_t turn = 0; turn < members_.size(); ++turn) {
        Member& share = members_[(worker + turn) % members_.size()];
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
  std::atomic<bool> disbanded_ = false;
  alignas(64) std::atomic<bool> led_ = false;
  std::uint64_t jobs_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

struct ThreadPool::Arena {
  explicit Arena(int threads) : helpers(threads - 1), arena(threads, 1) {}

  // TBB frees an arena only once a worker has found it empty, and on a busy machine that is slower
  // than a program can make sessions. So an arena is never freed, and goes on to the next session.
  static Arena* borrow(int threads) {
    const std::lock_guard lock(spares_mutex);
    for (Arena** link = &spares; *link != nullptr; link = &(*link)->next_spare) {
      if ((*link)->helpers == threads - 1) return std::exchange(*link, (*link)->next_spare);
    }
    return new Arena(threads);
  }
  void give_back() {
    const std::lock_guard lock(spares_mutex);
    next_spare = std::exchange(spares, this);
  }

  static inline constinit std::mutex spares_mutex;
  static inline constinit Arena* spares = nullptr;
  Arena* next_spare = nullptr;
  int helpers;
  tbb::task_arena arena;
  // Isolated, so that cancelling a TBB task that calls a run does not cancel the helpers.
  tbb::task_group_context context{tbb::task_group_context::isolated};
  tbb::task_group tasks{context};
};

ThreadPool::ThreadPool(int threads) : size_(threads) {
  require(threads >= 0 && threads <= kMostThreads, "the number of threads must be from 0 to ",
          kMostThreads, ", not ", threads);
  if (threads == 1) return;
  const int cores = tbb::info::default_concurrency();
  if (threads == 0) size_ = std::min(cores, kMostThreads);
  // TBB has no more threads than cores, and complains if it is asked for them.
  if (std::min(size_, cores) == 1) return;
  team_ = std::make_unique<Team>(size_);
  arena_ = Arena::borrow(std::min(size_, cores));
}

// Helpers left in TBB's queue would pile up in a program that makes sessions quickly.
ThreadPool::~ThreadPool() {
  if (!team_) return;
  team_->disband();
  try {
    if (team_->has_met()) arena_->arena.execute([this] { arena_->tasks.wait(); });
    note_arrival(team_->gate());
  } catch (const std::exception&) {
    std::ignore = team_.release();  // No memory to wait with, so a helper may still come.
  }
  arena_->give_back();
}

void ThreadPool::parallel_for(std::int64_t count, Body body) {
  if (count < 2 || !team_ || !team_->try_lead()) {
    for (std::int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  for (int worker = 1; worker <= std::min<std::int64_t>(arena_->helpers, count - 1); ++worker) {
    if (!team_->call_up(worker)) continue;
    note_departure(team_->gate());
    ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_BEGIN();
    try {
      arena_->arena.enqueue(
          arena_->tasks.defer([team = team_.get(), worker] { team->help(worker); }));
    } catch (const std::exception&) {
      team_->dismiss(worker);  // No memory or thread for a helper: the others do its share.
    }
    ABSL_ANNOTATE_IGNORE_READS_AND_WRITES_END();
  }
  const std::exception_ptr error = team_->lead(count, body);
  team_->stop_leading();
  if (error) std::rethrow_exception(error);
}

}  // namespace kiln
