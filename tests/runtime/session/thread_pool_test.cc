#include "runtime/session/thread_pool.h"

#include <absl/base/config.h>
#include <gtest/gtest.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <atomic>
#include <thread>

#include "examples/meter.h"

namespace kiln {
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

TEST(ThreadPool, LeavesNothingBehindThoughNoWorkerEverComes) {
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
  GTEST_SKIP() << "a sanitizer holds freed memory back";
#endif
  const BusyWorkers busy;
  const auto before = static_cast<double>(lessons::resident_bytes());
  std::atomic<int> tasks = 0;
  for (int i = 0; i < 5000; ++i) ThreadPool(2).parallel_for(2, [&](std::int64_t, int) { ++tasks; });
  EXPECT_EQ(tasks, 10'000);
  // An arena for each would take 30 MiB.
  EXPECT_LT(static_cast<double>(lessons::resident_bytes()) - before, 4 << 20);
}

}  // namespace
}  // namespace kiln
