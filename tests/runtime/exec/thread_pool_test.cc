#include "runtime/exec/thread_pool.h"

#include <gtest/gtest.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/base/machine_cores.h"
#include "runtime/exec/thread_room.h"
#include "tests/runtime/exec/thread_pool_faults.h"
#include "tests/support/expect_error.h"
#include "tests/support/host.h"

namespace kiln::test {
namespace {

// Another part of the program holds every one of TBB's workers while this lives.
class BusyWorkers {
 public:
  BusyWorkers() {
    const int workers = arena_.max_concurrency() - 1;
    for (int i = 0; i < workers; ++i) {
      arena_.enqueue(tasks_.defer([this] {
        ++started_;
        released_.wait(false);
      }));
    }
    while (started_ < workers) std::this_thread::yield();
  }
  ~BusyWorkers() {
    released_ = true;
    released_.notify_all();
    arena_.execute([this] { tasks_.wait(); });
  }

 private:
  std::atomic<int> started_ = 0;
  std::atomic<bool> released_ = false;
  tbb::task_arena arena_;
  tbb::task_group tasks_;
};

struct ProcessBytes {
  ProcessBytes() {
    std::ifstream("/proc/self/statm") >> mapped >> resident;
    mapped *= sysconf(_SC_PAGESIZE);
    resident *= sysconf(_SC_PAGESIZE);
  }
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
};

// Whether a job runs each of its tasks once. The counts are plain, so that ThreadSanitizer checks
// the pool's ordering.
bool runs_each_task_once(ThreadPool& pool, int count = 64) {
  std::array<int, 1000> runs{};
  pool.parallel_for(count, [&](std::int64_t task, int) { ++runs[task]; });
  return std::count(runs.begin(), runs.begin() + count, 1) == count &&
         std::count(runs.begin(), runs.end(), 0) == std::ssize(runs) - count;
}

// Runs jobs until a helper has called `action`. A job's first task waits a while for that.
void on_helper(ThreadPool& pool, const std::function<void()>& action) {
  std::atomic<bool> came = false;
  while (!came) {
    pool.parallel_for(2, [&](std::int64_t, int worker) {
      if (worker != 0 && !came.exchange(true)) action();
      for (int i = 0; i < 1000 && !came; ++i) std::this_thread::yield();
    });
  }
}

#define SKIP_ON_ONE_CORE() \
  if (tbb::info::default_concurrency() < 2) GTEST_SKIP() << "TBB has no workers on one core"

// A failure of TBB lasts for the rest of the process, so each is tried in a process of its own.
void expect_in_new_process(const std::function<bool()>& action) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    alarm(60);  // Turns a hang into a failure.
    std::exit(action() ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

// Pools come and go, and each does several jobs.
bool pools_work() {
  for (const int threads : {2, 4, 2}) {
    ThreadPool pool(threads);
    for (int job = 0; job < 20; ++job) {
      if (!runs_each_task_once(pool)) return false;
    }
  }
  return true;
}

TEST(ThreadPool, HasTheSizeThatWasAskedFor) {
  EXPECT_EQ(ThreadPool(0).size(), machine_cores());
  EXPECT_EQ(ThreadPool(1024).size(), 1024);
  EXPECT_ERROR(InvalidArgumentError, ThreadPool(-1), "from 0 to 1024");
  EXPECT_ERROR(InvalidArgumentError, ThreadPool(1025), "from 0 to 1024");
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 64}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 100; ++round) {
      for (const int count : {0, 1, 2, 3, 63, 1000}) ASSERT_TRUE(runs_each_task_once(pool, count));
    }
  }
}

TEST(ThreadPool, NeverOverlapsTheTasksOfOneWorker) {
  ThreadPool pool(3);
  std::vector<std::int64_t> sums(pool.size());
  for (int job = 0; job < 2000; ++job) {
    pool.parallel_for(100, [&](std::int64_t task, int worker) { sums.at(worker) += task; });
  }
  EXPECT_EQ(sums[0] + sums[1] + sums[2], 2000 * 4950);
}

TEST(ThreadPool, ThrowsAHelpersExceptionAndGoesOn) {
  SKIP_ON_ONE_CORE();
  ThreadPool pool(2);
  EXPECT_ERROR(DataLossError, on_helper(pool, [] { throw DataLossError("from a helper"); }),
               "from a helper");
  EXPECT_THROW(pool.parallel_for(100, [](std::int64_t, int) { throw std::bad_alloc(); }),
               std::bad_alloc);
  EXPECT_TRUE(runs_each_task_once(pool));
}

TEST(ThreadPool, ServesManyCallersAndNestedJobs) {
  ThreadPool shared(2);
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int job = 0; job < 200; ++job) {
          ThreadPool own(2);
          wrong += !runs_each_task_once(own);
          shared.parallel_for(2, [&](std::int64_t, int) { wrong += !runs_each_task_once(shared); });
        }
      });
    }
  }
  EXPECT_EQ(wrong, 0);
}

TEST(ThreadPool, HelpersTrapNothingAndFlushDenormals) {
  SKIP_ON_ONE_CORE();
  expect_in_new_process([] {
    volatile float zero = 0;
    volatile float least = std::numeric_limits<float>::min();
    float infinity = 0;
    float half_of_least = 1;
    {
      const FloatTraps traps;
      ThreadPool pool(2);
      on_helper(pool, [&] { infinity = 1 / zero, half_of_least = least / 2; });
    }
    return infinity == std::numeric_limits<float>::infinity() && half_of_least == 0;
  });
}

TEST(ThreadPool, WorksAndEndsInTheChildOfAFork) {
  SKIP_ON_ONE_CORE();
  std::optional<ThreadPool> pool(2);
  for (int round = 0; round < 20; ++round) {
    on_helper(*pool, [] {});  // So that a helper is still watching for the next job.
    const auto child = [&] {
      const bool worked = runs_each_task_once(*pool);
      pool.reset();
      return worked && pools_work();
    };
    ASSERT_EQ(in_child(child), "true");
  }
}

TEST(ThreadPool, LeavesNothingBehindThoughNoWorkerEverComes) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer holds freed memory back";
  const BusyWorkers busy;
  const ProcessBytes before;
  std::atomic<int> tasks = 0;
  for (int i = 0; i < 5000; ++i) ThreadPool(2).parallel_for(2, [&](std::int64_t, int) { ++tasks; });
  EXPECT_EQ(tasks, 10'000);
  // An arena for each would take 30 MiB.
  EXPECT_LT(ProcessBytes().resident - before.resident, 4 << 20);
}

// The parameter is how many requests succeed before the first failure.
class ThreadPoolFaults : public testing::TestWithParam<int> {
 protected:
  static void expect_work_despite(Resource resource) {
    for (const bool for_good : {false, true}) {
      expect_in_new_process([&] {
        start_failing(resource, GetParam(), for_good);
        const bool worked = pools_work();
        return stop_failing() && worked && pools_work();
      });
    }
  }
};

// The trial threads' list, the arena, its team, and then the first task.
struct FailedAllocations : ThreadPoolFaults {};
INSTANTIATE_TEST_SUITE_P(Each, FailedAllocations, testing::Range(0, 4));

TEST_P(FailedAllocations, CostOnlyTheHelpers) {
  SKIP_ON_ONE_CORE();
  expect_work_despite(Resource::kMemory);
}

// Two trial threads, and then TBB's first worker.
struct FailedThreads : ThreadPoolFaults {};
INSTANTIATE_TEST_SUITE_P(Each, FailedThreads, testing::Range(0, 3));

TEST_P(FailedThreads, CostOnlyTheHelpers) {
  SKIP_ON_ONE_CORE();
  expect_work_despite(Resource::kThreads);
}

TEST(ThreadPool, EndsThoughATaskFailsWhileAHelperIsAtWork) {
  SKIP_ON_ONE_CORE();
  expect_in_new_process([] {
    ThreadPool pool(2);
    on_helper(pool, [] {});
    start_failing(Resource::kMemory, 0, true);
    return pools_work() && runs_each_task_once(pool) && stop_failing();
  });
}

TEST(ThreadPool, FindsHelpersOnceThreadsCanBeHadAgain) {
  SKIP_ON_ONE_CORE();
  expect_in_new_process([] {
    ThreadPool pool(2);
    start_failing(Resource::kThreads, 0, true);
    const bool worked = runs_each_task_once(pool) && stop_failing();
    for (int job = 0; job < 2000; ++job) runs_each_task_once(pool, 2);
    on_helper(pool, [] {});
    return worked;
  });
}

TEST(ThreadPool, CountsTheThreadsThatFit) {
  EXPECT_EQ(room_for_threads(5, 1 << 20), 5);
  start_failing(Resource::kThreads, 3, true);
  EXPECT_EQ(room_for_threads(5, 1 << 20), 2);
  EXPECT_TRUE(stop_failing());
}

// Here TBB's own allocator and its workers' stacks really run out.
TEST(ThreadPool, WorksUnderAnyLimitOnTheAddressSpace) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer reserves terabytes of addresses";
  for (std::int64_t mebibytes = 0; mebibytes < 400; mebibytes += 1 + (mebibytes / 12)) {
    SCOPED_TRACE(mebibytes);
    expect_in_new_process([&] {
      const auto bytes = static_cast<rlim_t>(ProcessBytes().mapped + (mebibytes << 20));
      const rlimit limit = {bytes, bytes};
      return setrlimit(RLIMIT_AS, &limit) == 0 && pools_work();
    });
  }
}

}  // namespace
}  // namespace kiln::test
