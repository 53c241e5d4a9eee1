// Where a timeout, a cancellation and close() stop a run, and what they leave of its updates.
#include <chrono>
#include <latch>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/expect_error.h"
#include "tests/support/hook_op.h"

namespace kiln::test {
namespace {

using ops::LoopValues;

class StopTest : public testing::Test {
 protected:
  StopTest() { register_hook_op(graph, "Hook", hooks); }

  Session start() {
    Session session(graph, {.on_growth = OnGrowth::kAllow, .threads = 1});
    session.initialize();
    // Each gets a buffer of its own, since only that is updated in place.
    for (const Variable& variable : {a, b})
      session.write(variable, Tensor(DType::kFloat32, {5000}));
    return session;
  }
  static Output chain(Output x) {
    for (int i = 0; i < 10; ++i) x = hook(x);
    return x;
  }
  Output ones(const Shape& shape) { return ops::constant(graph, Tensor::full(shape, 1.0F)); }
  std::function<void()> count_and_cancel() {
    return [this] { ++calls, cancellation.cancel(); };
  }
  // The second half of a training step: cancels the run after `first`, then adds a term to b.
  Output cancel_after(const Output& first, const std::function<Output(const Output&)>& term) {
    hooks.in_kernel = count_and_cancel();
    return ops::assign_add(b, term(hook(first)));
  }
  std::pair<float, float> values(const Session& session) const {
    return {session.read(a).values<float>()[0], session.read(b).values<float>()[0]};
  }

  Graph graph;
  Hooks hooks;
  int calls = 0;
  Cancellation cancellation;
  const RunOptions cancellable = {.cancellation = &cancellation};

  const Variable a = ops::variable(ops::zeros(graph, {5000}));
  const Variable b = ops::variable(ops::zeros(graph, {5000}));
  const Output x = ops::placeholder(graph, DType::kFloat32, {1});
  const Feeds feeds = {{x, Tensor::full({1}, 1.0F)}};
};

// Small constants are folded as they are met, and large ones at the end.
TEST_F(StopTest, CancellationReachesFolding) {
  for (const std::int64_t size : {1, 100'000}) {
    Cancellation own;
    const Output y = chain(ones({size}));
    calls = 0;
    hooks.in_kernel = [&] { ++calls, own.cancel(); };
    Session session = start();
    EXPECT_ERROR(CancelledError, session.run(y, {}, {}, {.cancellation = &own}), "cancelled");
    EXPECT_EQ(calls, 1) << size;
    EXPECT_EQ(session.run(y), Tensor::full({size}, 1.0F));
  }
}

TEST_F(StopTest, TimeoutReachesFolding) {
  const Output y = chain(ones({100'000}));
  // However slow the machine is, the deadline has passed by the end of the first kernel.
  hooks.in_kernel = [&] { ++calls, std::this_thread::sleep_for(std::chrono::milliseconds(21)); };
  EXPECT_ERROR(DeadlineExceededError, start().run(y, {}, {}, {.timeout_in_ms = 20}), "timeout");
  EXPECT_LE(calls, 1);
}

TEST_F(StopTest, CancellationReachesWeightPacking) {
  const Variable weights = ops::variable(ones({64, 64}));
  const Output rows = ones({64, 64}) * x;
  Session session = start();
  for (const Output& source : {Output(weights), ones({64, 128})}) {
    Cancellation own;
    const Output y = ops::matmul(rows, chain(source));
    calls = 0;
    hooks.in_kernel = [&] { ++calls, own.cancel(); };
    EXPECT_ERROR(CancelledError, session.run(y, feeds, {}, {.cancellation = &own}), "cancelled");
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(session.run(y, feeds).values<float>()[0], 64);
  }
}

TEST_F(StopTest, CancellationReachesThePlanner) {
  const Output y = chain(x);
  hooks.in_shape_rule = count_and_cancel();
  Session session = start();
  EXPECT_ERROR(CancelledError, session.run(y, feeds, {}, cancellable), "cancelled");
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(session.memory().plan_count, 0);
}

TEST_F(StopTest, CancellationReachesThePlanningOfABranch) {
  const Output y = ops::cond(x[0] > 0, [&] { return chain(x); }, [&] { return x; });
  Session session = start();
  Step step = session.prepare({{x}, {y}});
  hooks.in_shape_rule = count_and_cancel();
  EXPECT_ERROR(CancelledError, step({feeds[0].value}, cancellable), "cancelled");
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(step({feeds[0].value})[0], feeds[0].value);
}

TEST_F(StopTest, CloseReachesThePlanningOfAStep) {
  const Output y = chain(ones({100'000}));
  Session session = start();
  std::jthread closer;
  hooks.in_kernel = [&] {
    if (++calls > 1) return;
    closer = std::jthread([&] { session.close(); });
    try {
      while (session.is_initialized(a)) std::this_thread::yield();
    } catch (const FailedPreconditionError&) {  // Now close() has begun.
    }
  };
  EXPECT_ERROR(CancelledError, session.prepare({.fetches = {y}}), "closed");
  EXPECT_EQ(calls, 1);
}

TEST_F(StopTest, ARunThatWaitsForAnothersFoldingCanBeStopped) {
  const Output y = hook(ones({100'000}));
  std::latch folding(1);
  std::latch stopped(1);
  hooks.in_kernel = [&] { folding.count_down(), stopped.wait(); };
  Session session = start();
  const std::jthread other([&] { session.run(y); });
  folding.wait();
  EXPECT_ERROR(DeadlineExceededError, session.run(y, {}, {}, {.timeout_in_ms = 20}), "timeout");
  stopped.count_down();
}

TEST_F(StopTest, AnOpPlannedInTheRunDoesNotSplitAStep) {
  const Output step = cancel_after(ops::assign_add(a, ones({5000})), [](const Output& h) {
    return h * 0 + ops::reduce_max(ops::boolean_mask(h, h > 0));
  });
  Session session = start();
  EXPECT_NO_THROW(session.run(step.op(), {}, cancellable));
  EXPECT_EQ(values(session), std::pair(1.0F, 1.0F));
}

TEST_F(StopTest, AnUpdatePlannedInTheRunDoesNotSplitAStep) {
  const Output rows = ops::boolean_mask(ops::constant(graph, {0}), x > 0);
  const Output step =
      cancel_after(ops::scatter_add(a, rows, 1.0F), [](const Output& h) { return h; });
  Session session = start();
  EXPECT_NO_THROW(session.run(step.op(), feeds, cancellable));
  EXPECT_EQ(values(session), std::pair(1.0F, 1.0F));
}

TEST_F(StopTest, AnUpdateInABranchDoesNotSplitAStep) {
  const Output first = ops::cond(
      x[0] > 0, [&] { return ops::assign_add(a, ones({5000})) * 1; }, [&] { return ones({5000}); });
  const Output step = cancel_after(first, [](const Output& h) { return h; });
  Session session = start();
  EXPECT_NO_THROW(session.run(step.op(), feeds, cancellable));
  EXPECT_EQ(values(session), std::pair(1.0F, 1.0F));
}

// As in a recurrent net, whose output layer is updated before the backward loop runs.
TEST_F(StopTest, ALoopBetweenUpdatesDoesNotSplitAStep) {
  const Output step = cancel_after(ops::assign_add(a, ones({5000})), [&](const Output& h) {
    return ops::while_loop([](const LoopValues& v) { return v[0] < 3; },
                           [](const LoopValues& v) { return LoopValues{v[0] + 1, v[1]}; },
                           {ops::constant(graph, 0), h})[1];
  });
  Session session = start();
  EXPECT_ERROR(CancelledError, session.run(step.op(), {}, cancellable), "cancelled");
  EXPECT_EQ(values(session), std::pair(0.0F, 0.0F));
  session.run(step.op());
  EXPECT_EQ(values(session), std::pair(1.0F, 1.0F));
}

TEST_F(StopTest, AnEndlessTrainingLoopStopsBetweenIterations) {
  const Output never =
      ops::while_loop([](const LoopValues& v) { return ops::equal(v[0], v[0]); },
                      [&](const LoopValues&) {
                        return LoopValues{ops::reduce_max(cancel_after(
                            ops::assign_add(a, ones({5000})), [](const Output& h) { return h; }))};
                      },
                      {ops::constant(graph, 0.0F)})[0];
  Session session = start();
  EXPECT_ERROR(CancelledError, session.run(never, {}, {}, cancellable), "cancelled");
  EXPECT_EQ(values(session), std::pair(1.0F, 1.0F));
}

}  // namespace
}  // namespace kiln::test
