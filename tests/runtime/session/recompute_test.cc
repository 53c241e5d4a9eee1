// Runs that fit their memory limit only by computing tensors again: in a plan, and in a loop.
#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "tests/runtime/session/limited.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

class Recompute : public testing::Test {
 protected:
  Recompute() {
    graph.set_random_seed(1);
    register_op(graph, {.name = "Counted",
                        .inputs = {{{DType::kFloat32}}},
                        .shape_rule = [](const ShapeContext& context) { return context.inputs; },
                        .kernel =
                            [this](KernelContext& context) {
                              ++effects;
                              std::ranges::copy(context.input<float>(0),
                                                context.output<float>(0).begin());
                            },
                        .differentiable = false,
                        .stateful = true});
  }

  // A factor of one, from an op that counts how often it runs.
  Output counted_one(const Output& like) const {
    return ops::custom(graph, "Counted", {ops::stop_gradient(ops::reduce_max(like) * 0 + 1)})
        .output(0);
  }

  Output residual_net(int blocks) const {
    Output h = x;
    for (int block = 0; block < blocks; ++block) {
      const Output wide = ops::tanh(layers::dense(h, 32));
      h = h + 0.1F * layers::dense(block % 8 != 0 ? wide : ops::dropout(wide, 0.1F), 16);
    }
    return h;
  }

  // The last state of a loop, whose `body` is given the state and the iteration.
  Output loop(int trips, const std::function<Output(const Output&, const Output&)>& body,
              const Output& start) const {
    return ops::while_loop(
        [&](const ops::LoopValues& v) { return v[0] < trips; },
        [&](const ops::LoopValues& v) { return ops::LoopValues{v[0] + 1, body(v[1], v[0])}; },
        {ops::constant(graph, 0), start})[1];
  }
  static Output cell(const Output& h, const Output& /*iteration*/) {
    return h + 0.05F * ops::tanh(layers::dense(h, 16));
  }

  StepSpec training(const Output& y) const {
    const Output loss = ops::reduce_mean(y * y);
    return {{x}, {loss}, {train::Momentum({.learning_rate = 1e-3}).minimize(loss)}, {feed.shape()}};
  }

  // Trains with a share of the working memory, which must change no bit of any result.
  PeakMemory expect_same_within(const StepSpec& spec, double share) {
    Limited free(spec, 0);
    effects = 0;
    const std::vector<Tensor> want = free.train(feed);
    const int wanted_effects = std::exchange(effects, 0);
    EXPECT_EQ(free.step.peak_memory().recomputed.kernels, 0);
    EXPECT_TRUE(free.step.peak_memory().recomputed.loops.empty());

    const std::size_t limit = free.limit_for(share);
    Limited tight(spec, limit);
    EXPECT_TRUE(tight.train(feed) == want);
    EXPECT_EQ(effects, wanted_effects);
    EXPECT_LE(tight.session.memory().total(), limit);
    return tight.step.peak_memory();
  }

  void expect_no_allocation_when_warm(const StepSpec& spec, double share) {
    Limited free(spec, 0);
    free.step({feed});
    Limited tight(spec, free.limit_for(share));
    for (int i = 0; i < 5; ++i) tight.step({feed});
    const AllocationCounter allocations;
    tight.step({feed});
    EXPECT_EQ(allocations.count(), 0) << tight.session.memory();
  }

  int effects = 0;
  Graph graph;
  Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 16});
  Tensor feed = waves({512, 16});
};

TEST_F(Recompute, AQuarterOfThePeakCostsLessThanOneMoreForwardPass) {
  feed = waves({2048, 16});
  const StepSpec spec = training(residual_net(48));
  const Recomputation quarter = expect_same_within(spec, 0.25).recomputed;
  EXPECT_GT(quarter.kernels, 0);
  EXPECT_LT(quarter.added_work, 0.34);
  EXPECT_LT(expect_same_within(spec, 0.9).recomputed.added_work, quarter.added_work / 4);
  expect_no_allocation_when_warm(spec, 0.25);
}

TEST_F(Recompute, NeitherAnEffectNorAWriteIsRepeated) {
  const Variable calls = ops::variable(ops::zeros(graph, {}), {.trainable = false});
  Output h = x;
  for (int layer = 0; layer < 24; ++layer) {
    h = ops::tanh(layers::dense(h, 16));
    if (layer % 4 == 0) h = h * counted_one(h) + 0.01F * ops::assign_add(calls, 1.0F);
  }
  EXPECT_GT(expect_same_within(training(h), 0.5).recomputed.kernels, 0);
}

TEST_F(Recompute, ViewsFollowTheBufferThatIsComputedAgain) {
  Output h = x;
  for (int layer = 0; layer < 16; ++layer) {
    const std::vector<Output> halves = ops::split(ops::tanh(layers::dense(h, 32)), 2);
    h = ops::reshape(halves[0], {-1, 16}) * ops::reshape(halves[1], {-1, 16}) + x;
  }
  EXPECT_GT(expect_same_within(training(h), 0.4).recomputed.kernels, 0);
}

TEST_F(Recompute, ASumThatTheGradientDoesNotReadServesAsACheckpoint) {
  Output h = x;
  for (int block = 0; block < 64; ++block) h = h + 0.1F * layers::dense(ops::tanh(h), 16);
  EXPECT_LT(expect_same_within(training(h), 0.4).recomputed.added_work, 0.34);
}

TEST_F(Recompute, ADeepChainNeedsOnlyAboutTheRootOfItsMemory) {
  const Variable scale = ops::variable(ops::ones(graph, {16}));
  Output h = x;
  for (int layer = 0; layer < 1500; ++layer) h = ops::tanh(h * scale);
  feed = waves({1024, 16});
  EXPECT_LT(expect_same_within(training(h), 0.1).recomputed.added_work, 0.5);
}

TEST_F(Recompute, ARefusalNamesALimitThatWouldDo) {
  const StepSpec spec = training(residual_net(12));
  Limited free(spec, 0);
  const std::vector<Tensor> want = free.train(feed);
  const std::size_t least = least_limit_for([&] { Limited(spec, free.limit_for(0.05)); });
  EXPECT_LT(least, free.limit_for(0.4));
  EXPECT_TRUE(Limited(spec, least).train(feed) == want);
  EXPECT_EQ(least_limit_for([&] { Limited(spec, least - (least / 32)); }), least);

  Session without(graph, {.memory_limit = least, .optimizations = {.recompute = false}});
  EXPECT_ERROR(ResourceExhaustedError, without.prepare(spec), "The least limit");
}

TEST_F(Recompute, TheLeastLimitCoversSeveralResultsAndTheMakingOfPackedWeights) {
  feed = waves({16875, 16});
  const Variable w = ops::variable(ops::ones(graph, {16, 3000}));
  const Output product = ops::matmul(ops::reduce_max(x, {0}, {.keepdims = true}), ops::exp(w) * 2);
  const StepSpec spec{{x}, {ops::tanh(x), ops::exp(x), product}, {}, {feed.shape()}};
  const std::size_t least = least_limit_for([&] { Limited(spec, 2 << 20); });
  EXPECT_TRUE(Limited(spec, least).train(feed) == Limited(spec, 0).train(feed));
}

TEST_F(Recompute, AStepIsPlannedAgainForVariablesThatCameLaterAndForOtherShapes) {
  const StepSpec spec = training(residual_net(16));
  const Variable ballast = ops::variable(ops::zeros(graph, {1 << 20}), {.trainable = false});
  Limited free(spec, 0);
  const Tensor want = free.step({feed})[0];
  Session session(graph, {.threads = 1, .memory_limit = free.limit_for(0.5)});
  Step step = session.prepare(spec);
  EXPECT_EQ(step.peak_memory().recomputed.kernels, 0);
  session.initialize();
  EXPECT_EQ(step({feed})[0], want);
  for (const std::int64_t rows : {96, 112, 128, 500, 510}) {
    const Tensor other = waves({rows, 16});
    EXPECT_EQ(step({other})[0], free.step({other})[0]);
    EXPECT_EQ(step.peak_memory().recomputed.kernels > 0, rows >= 500) << rows;
  }
}

TEST_F(Recompute, TheReportsShowWhatIsComputedAgain) {
  const StepSpec spec = training(residual_net(12));
  Limited free(spec, 0);
  free.step({feed});
  Limited tight(spec, free.limit_for(0.5));
  const PeakMemory peak = tight.step.peak_memory();
  EXPECT_EQ(peak.bytes + peak.recomputed.saved_bytes, free.step.peak_memory().bytes);
  ASSERT_FALSE(peak.recomputed.tensors.empty());
  EXPECT_EQ(peak.recomputed.tensors[0].shape, Shape({512, 32}));

  const Explanation plan = tight.step.explain();
  EXPECT_EQ(plan.peak_bytes, peak.bytes);
  EXPECT_EQ(std::ranges::count_if(plan.kernels, &ExplainedKernel::recomputes),
            peak.recomputed.kernels);
  EXPECT_THAT((std::ostringstream() << peak).str(), HasSubstr("Recomputed: "));
  EXPECT_THAT((std::ostringstream() << plan).str(), HasSubstr("again, from dense"));
}

TEST_F(Recompute, ALongLoopRunsEachIterationAtMostOnceMore) {
  const StepSpec spec = training(loop(400, cell, x));
  const std::vector<ReplayedLoop> loops = expect_same_within(spec, 0.25).recomputed.loops;
  ASSERT_EQ(loops.size(), 1);
  EXPECT_EQ(loops[0].iterations, 400);
  EXPECT_LE(loops[0].replayed, 400 - 40);
  EXPECT_GT(loops[0].kept, 40);
  expect_no_allocation_when_warm(spec, 0.25);
}

TEST_F(Recompute, ALoopWithRoomForAFewStatesReplaysInLogarithmicDepth) {
  feed = waves({1024, 16});
  const PeakMemory peak = expect_same_within(training(loop(256, cell, x)), 0.04);
  ASSERT_EQ(peak.recomputed.loops.size(), 1);
  EXPECT_GT(peak.recomputed.loops[0].replayed, 256);
  EXPECT_LE(peak.recomputed.loops[0].replayed, 256 * 4);
  EXPECT_THAT((std::ostringstream() << peak).str(), HasSubstr("Replayed: while"));
}

TEST_F(Recompute, AReplayRepeatsNoDrawOrWriteOrEffect) {
  const Variable calls = ops::variable(ops::zeros(graph, {}), {.trainable = false});
  const auto body = [&](const Output& h, const Output& i) {
    const ControlDependencies after(graph, {counted_one(h).op()});
    const Output dropped = ops::dropout(cell(cell(cell(h, i), i), i), 0.02F);
    return dropped * counted_one(h) + 1e-4F * ops::assign_add(calls, 1.0F) * h;
  };
  EXPECT_EQ(expect_same_within(training(loop(60, body, x)), 0.4).recomputed.loops.size(), 1);
}

TEST_F(Recompute, ALoopKeepsNothingForAReplayThatWouldSaveLess) {
  constexpr std::int64_t kLarge = 1 << 18;
  const auto sampling = [&](const Output& h, const Output& i) {
    const Output draws = ops::random_uniform(graph, {kLarge}) + ops::reduce_max(h);
    return cell(h, i) + 1e-7F * ops::cast(ops::argmax(draws), DType::kFloat32);
  };
  Output h = loop(20, sampling, x);
  for (int stage = 0; stage < 6; ++stage) {
    const Output table = ops::tile(ops::reshape(ops::stop_gradient(h), {-1}), {kLarge / 128});
    h = loop(
        3, [&](const Output& g, const Output& i) { return ops::tanh(g + ops::gather(table, i)); },
        h);
  }
  feed = waves({8, 16});
  const StepSpec spec = training(h);
  EXPECT_TRUE(Limited(spec, 5 * kLarge * sizeof(float)).train(feed) ==
              Limited(spec, 0).train(feed));
}

TEST_F(Recompute, AReplayNeedsNoLoopValueThatIsOnlyWaitedFor) {
  const auto body = [&](const Output& h, const Output& i) {
    const ControlDependencies after(graph, {i.op()});
    return ops::tanh(h);
  };
  const Output slope = gradients(loop(100, body, x), {x})[0];
  Session tight(graph, {.memory_limit = 40 * feed.byte_size(), .optimizations = {.fuse = false}});
  Session free(graph, {.optimizations = {.fuse = false}});
  EXPECT_EQ(tight.run(slope, {{x, feed}}), free.run(slope, {{x, feed}}));
}

TEST_F(Recompute, StackedNestedAndBranchingLoopsShareTheLimit) {
  const auto nested = [&](const Output& h, const Output&) { return loop(3, cell, h); };
  const auto branching = [&](const Output& h, const Output& i) {
    return ops::cond(ops::equal(i % 2, 0), [&] { return cell(h, i); }, [&] { return ops::sin(h); });
  };
  const StepSpec spec = training(loop(150, branching, loop(40, nested, loop(100, cell, x))));
  EXPECT_EQ(expect_same_within(spec, 0.25).recomputed.loops.size(), 3);
}

TEST_F(Recompute, AScanWithTwoGradientsIsReplayedForEach) {
  const Output rows = ops::reshape(x, {64, -1, 16});
  const Output states = ops::scan(
      [](const Output& h, const Output& row) {
        return ops::tanh(layers::dense(ops::tanh(layers::dense(h + row, 512)), 16));
      },
      rows, rows[0]);
  const StepSpec spec{
      {x}, {gradients(states, {x})[0], gradients(states * states, {x})[0]}, {}, {feed.shape()}};
  EXPECT_EQ(expect_same_within(spec, 0.4).recomputed.loops.size(), 1);
}

TEST_F(Recompute, ALoopThatCannotFitIsRefusedAndTheSessionGoesOn) {
  const StepSpec spec = training(loop(200, cell, x));
  Limited free(spec, 0);
  free.step({feed});
  Limited tight(spec, free.limit_for(0.012));
  EXPECT_ERROR(ResourceExhaustedError, tight.step({feed}), "memory limit");
  const Tensor small = waves({8, 16});
  EXPECT_TRUE(tight.train(small) == Limited(spec, 0).train(small));
}

}  // namespace
}  // namespace kiln::test
