// When a run asks for helpers. The clock is the test's.
#include "runtime/exec/pace.h"

#include <gtest/gtest.h>

#include "runtime/exec/thread_pool.h"

namespace kiln {
namespace {

using std::chrono::microseconds;

std::atomic<std::int64_t> now_us = 1'000'000;

class PaceTest : public testing::Test {
 protected:
  // Makes a run of ten tasks, after a pause. Returns whether it worked alone.
  bool runs_alone(int pause_us, int task_us) {
    now_us += pause_us;
    Pace pace(threads_, history_, was_brief_,
              [] { return Pace::Clock::time_point(microseconds(now_us)); });
    std::atomic<int> done = 0;
    pace.parallel_for(10, [&](std::int64_t task, int) {
      done += 1 << task;
      now_us += task_us;
    });
    EXPECT_EQ(done, 1023);
    return pace.is_alone();
  }

 private:
  ThreadPool threads_{2};
  Pace::History history_;
  std::atomic<bool> was_brief_ = false;
};

TEST_F(PaceTest, ABriefRunAfterAPauseWorksAlone) {
  EXPECT_FALSE(runs_alone(5000, 10)) << "nothing is known of the first";
  for (int run = 0; run < 5; ++run) EXPECT_TRUE(runs_alone(5000, 10));
}

TEST_F(PaceTest, BriefRunsWithoutPausesGetHelpers) {
  for (int run = 0; run < 10; ++run) runs_alone(1, 10);
  EXPECT_FALSE(runs_alone(1, 10));
}

TEST_F(PaceTest, ARunThatTurnsOutLongCallsForHelp) {
  runs_alone(5000, 10);
  EXPECT_FALSE(runs_alone(5000, 200));
  EXPECT_FALSE(runs_alone(5000, 10)) << "the last one was long";
}

}  // namespace
}  // namespace kiln
