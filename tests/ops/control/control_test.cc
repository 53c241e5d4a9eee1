// What the table of op cases cannot say about branches and loops: state, memory, errors and
// stopping.
#include <cmath>
#include <thread>

#include "kiln/kiln.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using ops::LoopValues;
using test::line;

class ControlTest : public testing::Test {
 protected:
  // Runs `step` on `start`, `count` times.
  Output repeat(const Output& start,
                const std::function<Output(const Output& i, const Output& value)>& step) {
    return ops::while_loop(
        [&](const LoopValues& v) { return v[0] < count; },
        [&](const LoopValues& v) { return LoopValues{v[0] + 1, step(v[0], v[1])}; }, {0, start})[1];
  }
  Session start() const {
    Session session(graph, {.on_growth = OnGrowth::kAllow});
    session.initialize();
    return session;
  }
  Feeds times(int value) const { return {{count, Tensor::scalar(value)}}; }

  Graph graph;
  Output count = ops::placeholder(graph, DType::kInt32, {});
  Variable total = ops::variable(ops::constant(graph, 0.0F));
};

TEST_F(ControlTest, AScanOverNoRowsHasTheShapeOfItsState) {
  const Output rows = ops::placeholder(graph, DType::kFloat32, {kAny, kAny, 2});
  const Output sums = ops::scan([](const Output& sum, const Output& row) { return sum + row; },
                                rows, ops::reduce_sum(rows, {0}));
  EXPECT_EQ(sums.shape(), rows.shape());
  const Tensor none(DType::kFloat32, {0, 3, 2});
  for (const Tensor& result : start().run({sums, gradients(sums, {rows})[0]}, {{rows, none}})) {
    EXPECT_EQ(result, none);
  }
}

TEST_F(ControlTest, UntakenBranchNeitherRunsNorFails) {
  const Output result = ops::cond(
      count > 0, [&] { return ops::assign_add(total, 1); },
      [&] { return ops::gather(ops::constant(graph, {1.0F}), 5, {.name = "bad"}); });
  Session session = start();
  EXPECT_EQ(session.run(result, times(1)).item<float>(), 1);
  EXPECT_ERROR(InvalidArgumentError, session.run(result, times(0)), "cond/bad", line(-3));
  EXPECT_EQ(session.run(result, times(1)).item<float>(), 2);
}

TEST_F(ControlTest, IterationsSeeEachOthersWrites) {
  const Output before = total * 1;
  const Output sum = repeat(ops::constant(graph, 0.0F), [&](const Output& i, const Output& value) {
    return value + ops::cond(
                       ops::equal(i % 2, 0), [&] { return ops::assign_add(total, 1); },
                       [&] { return total * 100; });
  });
  const auto results = start().run({before, sum, total + 0 * sum}, times(4));
  EXPECT_EQ(results[0].item<float>(), 0);
  EXPECT_EQ(results[1].item<float>(), 1 + 100 + 2 + 200);
  EXPECT_EQ(results[2].item<float>(), 2);
}

TEST_F(ControlTest, MistakesAreCaughtAtTheirLineAndLeaveNothing) {
  const Output flag = count > 0;
  Output row = ops::constant(graph, {1.0F});
  Output inner;
  ops::cond(flag, [&] { return inner = total + 1; }, [&] { return total + 2; });
  EXPECT_EQ(inner.op().location().to_string(), line(-1));
  const std::size_t nodes = graph.node_count();
  EXPECT_ERROR(InvalidArgumentError, inner * 2, "cannot be used outside");
  EXPECT_ERROR(InvalidArgumentError, start().run(inner), "in a branch");
  EXPECT_ERROR(InvalidArgumentError,
               ops::cond(flag, [&] { return count; }, [&] { return -total; }), "int32", "float32");
  EXPECT_ERROR(InvalidArgumentError,
               ops::cond(count, [&] { return row; }, [&] { return row; }), "bool");
  const auto doubling = [](const Output&, const Output& value) { return ops::tile(value, {2}); };
  EXPECT_ERROR(InvalidArgumentError, repeat(row, doubling), "loop value 1", "shape_invariants");
  EXPECT_EQ(graph.node_count(), nodes);
}

TEST_F(ControlTest, FeedsAreNeverIgnoredWhereAVariableIsWritten) {
  const Output alias = ops::identity(total);
  const Output step = ops::placeholder_with_default(total, {});
  const Output result = ops::cond(
      count > 0, [&] { return ops::assign_add(total, step); }, [&] { return step + alias; });
  const Feed zero = times(0)[0];
  EXPECT_EQ(start().run(result, {zero, {step, Tensor::scalar(100.0F)}}).item<float>(), 100);
  EXPECT_ERROR(InvalidArgumentError, start().run(result, {zero, {alias, Tensor::scalar(1.0F)}}),
               "cannot feed");
}

TEST_F(ControlTest, SessionWaitsUntilABranchIsBuilt) {
  Session session = start();
  const auto peek = [&] { return ops::constant(graph, session.read(total)); };
  EXPECT_ERROR(FailedPreconditionError, ops::cond(count > 0, peek, peek), "building a branch");
}

TEST_F(ControlTest, NestingHasALimit) {
  const Output flag = count > 0;
  const std::function<Output(int)> nest = [&](int depth) -> Output {
    if (depth == 0) return count + 1;
    return ops::cond(flag, [&] { return nest(depth - 1); }, [&] { return count; });
  };
  EXPECT_EQ(start().run(nest(100), times(1)).item<int>(), 2);
  EXPECT_ERROR(ResourceExhaustedError, nest(101), "limit of 100");
}

TEST_F(ControlTest, MoreIterationsAllocateNothingMore) {
  const Output rows = ops::placeholder(graph, DType::kFloat32, {1000, 32});
  const Output last = repeat(ops::zeros(graph, {8, 32}), [&](const Output& i, const Output& h) {
    return ops::tanh(layers::dense(h + rows[i] + ops::gather(rows, i), 32));
  });
  Session session = start();
  Step step = session.prepare({.feeds = {count, rows}, .fetches = {last}});
  const std::vector<Tensor> few = {Tensor::scalar(10), Tensor(DType::kFloat32, {1000, 32})};
  const std::vector<Tensor> many = {Tensor::scalar(1000), few[1]};
  for (int i = 0; i < 3; ++i) step(few);
  const std::size_t held = session.memory().total();
  const test::AllocationCounter allocations;
  step(many);
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_EQ(session.memory().total(), held);
}

TEST_F(ControlTest, EndlessLoopCanBeStopped) {
  const Output never = ops::while_loop(
      [](const LoopValues& v) { return ops::equal(v[0], v[0]); },
      [&](const LoopValues&) { return LoopValues{ops::assign(total, 1)}; }, {total})[0];
  Session session = start();
  EXPECT_ERROR(DeadlineExceededError, session.run(never, {}, {}, {.timeout_in_ms = 1}), "timeout");
  Cancellation cancellation;
  {
    const std::jthread canceller([&] { cancellation.cancel(); });
    EXPECT_ERROR(CancelledError, session.run(never, {}, {}, {.cancellation = &cancellation}),
                 "cancelled");
  }
  EXPECT_EQ(session.run(total + 1).item<float>(), 1);
  const std::jthread closer([&] { session.close(); });
  EXPECT_ERROR(Error, session.run(never), "closed");
}

TEST_F(ControlTest, GradientSeesTheForwardPassesRandomNumbers) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const Output y = repeat(x, [&](const Output&, const Output& value) {
    return value * (ops::random_uniform(graph, {}) + ops::assign_add(total, 1));
  });
  const Output slope = gradients(y, {x})[0];
  Session session = start();
  const auto results = session.run({y, slope}, {{x, Tensor::scalar(1.0F)}, times(5)[0]});
  EXPECT_FLOAT_EQ(results[1].item<float>(), results[0].item<float>());
  EXPECT_EQ(session.read(total).item<float>(), 5);
  EXPECT_ERROR(UnimplementedError, gradients(slope, {x}), "differentiated again");
}

TEST_F(ControlTest, LoopAndItsGradientWorkInAScratch) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {});
  const Output power = repeat(x, [&](const Output&, const Output& value) {
    return ops::cond(count > 0, [&] { return value * x; }, [&] { return value; });
  });
  graph.finalize();
  const std::size_t bytes = graph.bytes();
  Session session = start();
  for (int i = 0; i < 2; ++i) {
    const Scratch scratch(graph);
    Output slope = gradients(scratch(power), {x})[0];
    const Output twice =
        ops::cond(scratch(count) > 0, [&] { return x + x; }, [&] { return slope; });
    const auto results = session.run({slope, twice}, {{x, Tensor::scalar(2.0F)}, times(2)[0]});
    EXPECT_EQ(results[0].item<float>(), 12);
    EXPECT_EQ(results[1].item<float>(), 4);
  }
  EXPECT_EQ(graph.bytes(), bytes);
}

// The task is to tell the sign of a sequence's first element, which the cell must carry to the end.
TEST(Lstm, TrainsOnSequencesOfAnyLengthWithOneGraph) {
  constexpr std::int64_t kBatch = 16;
  constexpr std::int64_t kUnits = 8;
  const Graph graph;
  graph.set_random_seed(1);
  const Output length = ops::placeholder(graph, DType::kInt32, {});
  const Output sequence = ops::random_normal(graph, {length, kBatch, 1});
  const Output zeros = ops::zeros(graph, {kBatch, kUnits});
  const auto cell = [](const LoopValues& state, const Output& x) -> LoopValues {
    const auto gates =
        ops::split(layers::dense(ops::concat({x, state[0]}, 1), 4 * kUnits), 4, {.axis = 1});
    const Output c =
        state[1] * ops::sigmoid(gates[0] + 1) + ops::sigmoid(gates[1]) * ops::tanh(gates[2]);
    return {ops::tanh(c) * ops::sigmoid(gates[3]), c};
  };
  const Output last = ops::scan(cell, sequence, std::vector{zeros, zeros})[0][-1];
  const Output loss = ops::reduce_mean(ops::sigmoid_cross_entropy_with_logits(
      ops::cast(sequence[0] > 0, DType::kFloat32), layers::dense(last, 1)));
  const Operation train = train::Adam({.learning_rate = 0.03}).minimize(loss);
  graph.finalize();

  Session session(graph);
  session.initialize();
  for (int i = 0; i < 600; ++i) session.run(train, {{length, Tensor::scalar(2 + (i % 6))}});
  float mean = 0;
  for (int i = 0; i < 20; ++i)
    mean += session.run(loss, {{length, Tensor::scalar(8)}}).item<float>() / 20;
  EXPECT_LT(mean, std::log(2.0F) / 2);
}

}  // namespace
}  // namespace kiln
