// Plans that fit their memory limit only by computing tensors again.
#include <algorithm>
#include <sstream>

#include "tests/runtime/session/recompute_fixture.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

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

// As in a TensorFlow 1 graph with a fed `training`: the branch takes a moving average, which the
// forward pass then updates.
TEST_F(Recompute, ABranchIsRepeatedWithTheVariablesThatItFirstHad) {
  const Output is_training = ops::reduce_sum(x * x) > 0;
  std::vector<Operation> updates;
  Output h = x;
  for (int layer = 0; layer < 24; ++layer) {
    const Variable average = ops::variable(ops::zeros(graph, {16}), {.trainable = false});
    const Output wide = layers::dense(h, 16);
    const Output centred = ops::cond(
        is_training, [&] { return ops::sin(wide - average); }, [&] { return ops::identity(wide); });
    updates.push_back(ops::assign_add(average, 0.1F * ops::reduce_mean(centred, {0})).op());
    h = ops::tanh(centred);
  }
  feed = waves({2048, 16});
  StepSpec spec = training(h);
  spec.targets.insert(spec.targets.end(), updates.begin(), updates.end());
  EXPECT_GT(expect_same_within(spec, 0.3).recomputed.kernels, 0);
  expect_no_allocation_when_warm(spec, 0.5);
}

TEST_F(Recompute, ABranchDropsItsTapesUnlessItDrawsOrHasAnEffect) {
  Output h = x;
  for (int block = 0; block < 24; ++block) {
    const auto taken = [&] {
      const Output wide = ops::tanh(layers::dense(h, 64));
      if (block == 3) return h + layers::dense(ops::dropout(wide, 0.1F), 16);
      return h + (block == 5 ? 0.1F * counted_one(h) : ops::constant(graph, 0.1F)) *
                     layers::dense(wide, 16);
    };
    h = ops::cond(ops::random_uniform(graph, {}) < 0.95F, taken, [&] { return h; });
  }
  feed = waves({2048, 16});
  EXPECT_GT(expect_same_within(training(h), 0.5).recomputed.kernels, 0);
}

TEST_F(Recompute, ABranchFitsBesideWhatItsCallerHolds) {
  const Output wide = ops::tanh(ops::tile(x, {1, 32}));
  const Output slope = ops::cond(
      ops::reduce_sum(wide * wide) > 0, [&] { return gradients(residual_net(24), {x})[0]; },
      [&] { return x; });
  const Output y = ops::tile(slope, {1, 32}) * wide;
  expect_same_within({{x}, {ops::reduce_sum(y)}, {}, {feed.shape()}}, 0.75);
}

}  // namespace
}  // namespace kiln::test
