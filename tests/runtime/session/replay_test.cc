// Loops that fit their memory limit only by running iterations again.
#include <sstream>

#include "tests/runtime/session/recompute_fixture.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using testing::HasSubstr;

class Replay : public Recompute {
 protected:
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
};

TEST_F(Replay, ALongLoopRunsEachIterationAtMostOnceMore) {
  const StepSpec spec = training(loop(400, cell, x));
  const std::vector<ReplayedLoop> loops = expect_same_within(spec, 0.25).recomputed.loops;
  ASSERT_EQ(loops.size(), 1);
  EXPECT_EQ(loops[0].iterations, 400);
  EXPECT_LE(loops[0].replayed, 400 - 40);
  EXPECT_GT(loops[0].kept, 40);
  expect_no_allocation_when_warm(spec, 0.25);
}

TEST_F(Replay, ALoopWithRoomForAFewStatesReplaysInLogarithmicDepth) {
  feed = waves({1024, 16});
  const PeakMemory peak = expect_same_within(training(loop(256, cell, x)), 0.04);
  ASSERT_EQ(peak.recomputed.loops.size(), 1);
  EXPECT_GT(peak.recomputed.loops[0].replayed, 256);
  EXPECT_LE(peak.recomputed.loops[0].replayed, 256 * 4);
  EXPECT_THAT((std::ostringstream() << peak).str(), HasSubstr("Replayed: while"));
}

TEST_F(Replay, AReplayRepeatsNoDrawOrWriteOrEffect) {
  const Variable calls = ops::variable(ops::zeros(graph, {}), {.trainable = false});
  const auto body = [&](const Output& h, const Output& i) {
    const ControlDependencies after(graph, {counted_one(h).op()});
    const Output dropped = ops::dropout(cell(cell(cell(h, i), i), i), 0.02F);
    return dropped * counted_one(h) + 1e-4F * ops::assign_add(calls, 1.0F) * h;
  };
  EXPECT_EQ(expect_same_within(training(loop(60, body, x)), 0.4).recomputed.loops.size(), 1);
}

TEST_F(Replay, ALoopKeepsNothingForAReplayThatWouldSaveLess) {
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

TEST_F(Replay, AReplayNeedsNoLoopValueThatIsOnlyWaitedFor) {
  const auto body = [&](const Output& h, const Output& i) {
    const ControlDependencies after(graph, {i.op()});
    return ops::tanh(h);
  };
  const Output slope = gradients(loop(100, body, x), {x})[0];
  Session tight(graph, {.memory_limit = 40 * feed.byte_size(), .optimizations = {.fuse = false}});
  Session free(graph, {.optimizations = {.fuse = false}});
  EXPECT_EQ(tight.run(slope, {{x, feed}}), free.run(slope, {{x, feed}}));
}

TEST_F(Replay, StackedNestedAndBranchingLoopsShareTheLimit) {
  const auto nested = [&](const Output& h, const Output&) { return loop(3, cell, h); };
  const auto branching = [&](const Output& h, const Output& i) {
    return ops::cond(ops::equal(i % 2, 0), [&] { return cell(h, i); }, [&] { return ops::sin(h); });
  };
  const StepSpec spec = training(loop(150, branching, loop(40, nested, loop(100, cell, x))));
  EXPECT_EQ(expect_same_within(spec, 0.25).recomputed.loops.size(), 3);
}

TEST_F(Replay, AScanWithTwoGradientsIsReplayedForEach) {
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

TEST_F(Replay, ALoopInABranchIsReplayedAndReportedWhenItRuns) {
  const Output y =
      ops::cond(ops::shape(x)[0] > 8, [&] { return loop(200, cell, x); }, [&] { return x * x; });
  const StepSpec spec = training(y);
  EXPECT_EQ(expect_same_within(spec, 0.25).recomputed.loops.size(), 1);
  expect_no_allocation_when_warm(spec, 0.25);
  feed = waves({8, 16});
  EXPECT_TRUE(expect_same_within(spec, 1000).recomputed.loops.empty());
}

TEST_F(Replay, AnLstmWithAllItsOutputsKeepsLittleElse) {
  feed = waves({4096, 16});
  const Output sequences = ops::reshape(x, {16, 256, 16});
  const StepSpec spec = training(layers::lstm(sequences, 64).outputs);
  EXPECT_EQ(expect_same_within(spec, 0.4).recomputed.loops.size(), 1);
}

// A loop pushes each state on a list, and a later one pops them, as in TensorFlow's gradients.
class Accumulate : public Replay {
 protected:
  static constexpr int kTrips = 100;

  Output pushed(const Output& start) const {
    const auto body = [](const ops::LoopValues& v) {
      const Output h = ops::sin(v[1]) + 0.1F;
      return ops::LoopValues{v[0] + 1, h, ops::tensor_list_push_back(v[2], ops::identity(h))};
    };
    return ops::while_loop([](const ops::LoopValues& v) { return v[0] < kTrips; }, body,
                           {ops::constant(graph, 0), x, start})[2];
  }
  Output pushed() const { return pushed(ops::tensor_list(graph, DType::kFloat32)); }

  // The counter, a state that takes in each item, and what is left of the list.
  static ops::LoopValues popped(const Output& list, const Output& start, int count = kTrips) {
    const auto body = [](const ops::LoopValues& v) {
      const auto [rest, item] = ops::tensor_list_pop_back(v[2]);
      return ops::LoopValues{v[0] + 1, ops::sin(v[1] + item), rest};
    };
    return ops::while_loop([&](const ops::LoopValues& v) { return v[0] < count; }, body,
                           {ops::constant(list.graph(), 0), start, list});
  }
};

TEST_F(Accumulate, AListThatIsOnlyPoppedIsReplayed) {
  const StepSpec spec{{x}, {popped(pushed(), x)[1]}, {}, {feed.shape()}};
  EXPECT_EQ(expect_same_within(spec, 0.25).recomputed.loops.size(), 1);
  expect_no_allocation_when_warm(spec, 0.25);
}

// Each of these would read zeros where an item had been dropped.
TEST_F(Accumulate, AListThatAnythingElseReadsIsKeptWhole) {
  const auto first_of = [](const Output& list) { return ops::tensor_list_get_item(list, 0); };
  const Output shared = pushed();
  const Output begun = ops::tensor_list_push_back(ops::tensor_list(graph, DType::kFloat32), x);
  for (const Output& y :
       {popped(shared, x)[1] + first_of(shared), popped(shared, x)[1] + popped(shared, -x)[1],
        first_of(popped(pushed(), x, kTrips - 1)[2]), popped(pushed(begun), x)[1]}) {
    Limited tight({{x}, {y}, {}, {feed.shape()}}, kTrips / 2 * feed.byte_size());
    EXPECT_ERROR(ResourceExhaustedError, tight.step({feed}), "memory limit");
  }
}

// As in a second derivative, the loop that pops one list pushes another, and so is replayed itself.
TEST_F(Accumulate, AListIsKeptWholeForAReplayOfItsPops) {
  const auto body = [](const ops::LoopValues& v) {
    const auto [rest, item] = ops::tensor_list_pop_back(v[1]);
    return ops::LoopValues{v[0] + 1, rest,
                           ops::tensor_list_push_back(v[2], ops::tile(item, {1, 3}))};
  };
  // The planner finds only late that this list is empty.
  const Output first = pushed();
  const Output none = ops::zeros_like(ops::cast(ops::reduce_sum(x), DType::kInt32));
  const Output second = ops::while_loop(
      [](const ops::LoopValues& v) { return v[0] < kTrips; }, body,
      {ops::constant(graph, 0), first, ops::tensor_list(graph, DType::kFloat32, none)})[2];
  const StepSpec spec{{x}, {popped(second, ops::tile(x, {1, 3}))[1]}, {}, {feed.shape()}};
  const std::size_t limit = feed.byte_size() * 2 * kTrips;
  EXPECT_TRUE(Limited(spec, limit).train(feed) == Limited(spec, 0).train(feed));
}

TEST_F(Replay, ARefusalInALoopSaysHowFarItCameAndWhatFillsTheMemory) {
  const Output rows = ops::reshape(x, {64, -1, 16});
  const Output tiled = ops::map_fn([](const Output& row) { return ops::tile(row, {1, 64}); }, rows);
  const std::size_t limit = 32 * feed.byte_size();
  Limited tight({{x}, {ops::reduce_sum(tiled)}, {}, {feed.shape()}}, limit);
  const auto step = [&] { tight.step({feed}); };
  EXPECT_ERROR(ResourceExhaustedError, step(), "in iteration ",
               "The run holds:", "KiB  tensors of node 'map/while'");
}

// The rows that the loop collects take most of the limit, which no plan can know.
TEST_F(Replay, APlanIsMadeSmallerIfItsLoopTurnsOutToNeedTheRoom) {
  const Output trips = ops::placeholder(graph, DType::kInt32, {});
  Output h = ops::dropout(x, 0.1F);
  for (int layer = 0; layer < 48; ++layer) h = cell(h, trips);
  const Output rows = ops::while_loop(
      [&](const ops::LoopValues& v) { return v[0] < trips; },
      [&](const ops::LoopValues& v) {
        return ops::LoopValues{v[0] + 1,
                               ops::tensor_list_push_back(v[1], ops::sin(ops::stop_gradient(h)))};
      },
      {ops::constant(graph, 0), ops::tensor_list(graph, DType::kFloat32)})[1];
  const Output last = ops::stop_gradient(ops::tensor_list_pop_back(rows).item);
  const StepSpec spec{{x, trips}, {gradients(h * last, {x})[0]}};
  feed = waves({4096, 16});
  Limited free(spec, 0);
  Limited tight(spec, 64 * feed.byte_size());
  const auto kernels_added_for = [&](int count) {
    const Tensor got = tight.step({feed, Tensor::scalar(count)})[0];
    EXPECT_EQ(got, free.step({feed, Tensor::scalar(count)})[0]);
    return tight.step.peak_memory().recomputed.kernels;
  };
  const std::size_t at_first = kernels_added_for(1);
  EXPECT_GT(kernels_added_for(40), at_first);
  EXPECT_ERROR(ResourceExhaustedError, kernels_added_for(100), "memory limit");
  tight.step({feed, Tensor::scalar(1)});
  EXPECT_EQ(tight.step.peak_memory().recomputed.kernels, at_first);
}

TEST_F(Replay, ALoopThatCannotFitIsRefusedAndTheSessionGoesOn) {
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
