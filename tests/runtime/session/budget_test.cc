// One memory budget for all that a session holds, and for all its runs together.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include "kiln/kiln.h"
#include "runtime/base/machine_cores.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"
#include "tests/support/hook_op.h"

namespace kiln::test {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

class Budget : public testing::Test {
 protected:
  Budget() { register_hook_op(graph, "Hook", hooks); }

  // For 512 rows, a tensor of 1 MiB.
  Output square_of_x() const { return ops::matmul(x, x, {.transpose_b = true}); }
  Feeds rows(std::int64_t count) const { return {{x, Tensor::full({count, 1}, 1.0F)}}; }

  Hooks hooks;
  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 1});
};

TEST_F(Budget, ConstantsFoldedForEachShapeAreGivenUpBeforeARunIsRefused) {
  const Output positions = ops::cast(ops::range(0, ops::gather(ops::shape(x), 0)), DType::kFloat32);
  const Output mask = ops::reshape(positions, {-1, 1}) - ops::reshape(positions, {1, -1});
  const Output y = ops::reduce_max(mask * x);
  Session session(graph, {.max_plan_bytes = 100 * kMebibyte, .memory_limit = 4 * kMebibyte});
  for (std::int64_t count = 400; count < 440; ++count) {
    EXPECT_EQ(session.run(y, rows(count)).item<float>(), count - 1);
    EXPECT_LE(session.memory().total(), 4 * kMebibyte);
  }
}

TEST_F(Budget, RunsSideBySideShareTheLimit) {
  const Output y = ops::reduce_sum(hook(square_of_x()));
  Session session(graph, {.threads = 1, .memory_limit = 5 * kMebibyte});
  std::atomic<int> inside = 0;
  hooks.in_kernel = [&] {
    EXPECT_LE(++inside, 2) << "each run takes 2 MiB";
    std::this_thread::yield();
    EXPECT_GT(session.memory().arenas, 2 * kMebibyte);
    EXPECT_LE(session.memory().total(), 5 * kMebibyte);
    --inside;
  };
  on_threads(8, [&](int) {
    for (int i = 0; i < 10; ++i) EXPECT_EQ(session.run(y, rows(512)).item<float>(), 512 * 512);
  });
}

TEST_F(Budget, RunsThatGrowTogetherTakeTurnsAndApplyTheirWritesOnce) {
  const Variable count = ops::variable(ops::constant(graph, 0));
  const Output passed = ops::boolean_mask(square_of_x(), ops::reshape(x, {-1}) > 0);
  const Output y = ops::reduce_sum(ops::concat({passed, -passed, passed}, 0));
  const Operation step = ops::assign_add(count, ops::cast(y > 0, DType::kInt32));
  Session session(graph, {.threads = 1, .memory_limit = 8 * kMebibyte});
  session.initialize();
  on_threads(6, [&](int thread) {
    for (int i = 0; i < 10; ++i) {
      const Targets targets = thread < 2 ? Targets{step} : Targets{};
      EXPECT_EQ(session.run(y, rows(512), targets).item<float>(), 512 * 512);
    }
  });
  EXPECT_EQ(session.read(count).item<int>(), 20);
}

TEST_F(Budget, ATapeCounts) {
  const Output turns = ops::placeholder(graph, DType::kInt32, {});
  const Output last = ops::while_loop(
      [&](const ops::LoopValues& v) { return v[0] < turns; },
      [](const ops::LoopValues& v) { return ops::LoopValues{v[0] + 1, ops::tanh(v[1])}; },
      {0, x})[1];
  const Output slope = gradients(last, {x})[0];
  Session session(graph, {.memory_limit = 4 * kMebibyte, .optimizations = {.recompute = false}});
  const auto run = [&](int count) {
    return session.run(slope, {rows(1000)[0], {turns, Tensor::scalar(count)}});
  };
  EXPECT_ERROR(ResourceExhaustedError, run(2000), "4.0 MiB");
  EXPECT_EQ(run(200).shape(), Shape({1000, 1}));
  EXPECT_GT(session.memory().arenas, 200 * 1000 * sizeof(float));
}

TEST_F(Budget, ArenasGoAfterABurstAndAtOnceByTrim) {
  const Output y = ops::reduce_sum(hook(square_of_x()));
  Session session(graph, {.threads = 1});
  const int kept = std::max(machine_cores(), 2);
  std::latch all_running(kept + 4);
  hooks.in_kernel = [&] { all_running.arrive_and_wait(); };
  on_threads(kept + 4, [&](int) { session.run(y, rows(512)); });
  EXPECT_GT(session.memory().arenas, 2 * kMebibyte);
  EXPECT_LT(session.memory().arenas, (kept + 1) * 2 * kMebibyte * 9 / 8);
  session.trim();
  EXPECT_EQ(session.memory().arenas, 0);
  EXPECT_EQ(session.memory().plan_count, 1);
}

TEST_F(Budget, SessionsOnOneGraphShareItsPackedConstants) {
  const Output y = ops::matmul(ops::tile(x, {1, 512}), Tensor::full({512, 512}, 1.0F));
  Session first(graph);
  const Tensor want = first.run(y, rows(16));
  ASSERT_GE(first.memory().packed_weights, kMebibyte);
  const AllocationCounter allocations;
  Session second(graph);
  EXPECT_EQ(second.run(y, rows(16)), want);
  EXPECT_LT(allocations.bytes(), kMebibyte / 2);
  first.close();
  EXPECT_EQ(second.run(y, rows(16)), want);
}

TEST_F(Budget, SeveralVariablesAreWrittenAtOnceOrNotAtAll) {
  const Variable a = ops::variable(ops::constant(graph, 0));
  const Variable b = ops::variable(ops::constant(graph, 0));
  const Output gap = a - b;
  Session session(graph);
  session.initialize();
  EXPECT_THROW(session.write({{a, Tensor::scalar(1)}, {b, Tensor::scalar(1.0F)}}),
               InvalidArgumentError);
  on_threads(3, [&](int thread) {
    for (int i = 0; i < 2000; ++i) {
      if (thread == 0) session.write({{a, Tensor::scalar(i)}, {b, Tensor::scalar(i)}});
      ASSERT_EQ(session.run(gap).item<int>(), 0);
    }
  });
}

}  // namespace
}  // namespace kiln::test
