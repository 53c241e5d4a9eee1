// Plans that are made for the values of fed flags, and ops that run side by side.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "tests/support/allocations.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

using ops::LoopValues;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

Tensor wave(const Shape& shape, float size = 1) {
  Tensor tensor(DType::kFloat32, shape);
  float angle = size;
  for (float& x : tensor.mutable_values<float>()) x = size * std::sin(angle += 1);
  return tensor;
}

std::vector<std::string> ops_of(const Step& step) {
  std::vector<std::string> ops;
  for (const ExplainedKernel& kernel : step.explain().kernels) ops.push_back(kernel.op);
  return ops;
}

class FedFlags : public testing::Test {
 protected:
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 4});
  const Output training = ops::placeholder(graph, DType::kBool, {});
  const Tensor yes = Tensor::scalar(true);
  const Tensor no = Tensor::scalar(false);
};

TEST_F(FedFlags, LetTheTakenBranchFuseWithWhatIsAroundIt) {
  const Output product = ops::matmul(x, wave({4, 4}));
  const Output y = ops::relu(ops::cond(
      training, [&] { return product - ops::reduce_mean(product, 0); },
      [&] { return product * wave({4}); }));
  Session session(graph);
  Session general(graph, {.optimizations = {.specialize_on_flags = false}});
  Step step = session.prepare({.feeds = {x, training}, .fetches = {y}});
  Step general_step = general.prepare({.feeds = {x, training}, .fetches = {y}});
  for (const std::int64_t rows : {3, 5, 6, 3}) {
    for (const Tensor& flag : {yes, no}) {
      const Tensor expected = general_step({wave({rows, 4}), flag})[0];
      EXPECT_EQ(step({wave({rows, 4}), flag})[0], expected);
      EXPECT_EQ(session.run(y, {{x, wave({rows, 4})}, {training, flag}}), expected);
    }
  }
  EXPECT_THAT(ops_of(step), ElementsAre("_TiledMatMul"));
  EXPECT_TRUE(step.peak_memory().exact);
  EXPECT_THAT(ops_of(general_step), Contains("If"));
}

TEST_F(FedFlags, KeepTheEffectsOfTheTakenBranchAlone) {
  const Variable count = ops::variable(ops::constant(graph, 0));
  const Output y = ops::cond(
      training,
      [&] {
        const ControlDependencies after(graph, {ops::assign_add(count, 1).op()});
        return x * 2;
      },
      [&] {
        const ControlDependencies after(graph,
                                        {ops::assert_that(ops::reduce_sum(x) < 100, "too large")});
        return ops::identity(x);
      });
  Session session(graph);
  session.initialize();
  Step step = session.prepare({.feeds = {x, training}, .fetches = {y}});
  const Tensor large = Tensor::full({1, 4}, 30.0F);
  step({large, yes});
  EXPECT_ERROR(InvalidArgumentError, step({large, no}), "too large");
  EXPECT_EQ(step({wave({1, 4}), no})[0], wave({1, 4}));
  EXPECT_THAT(ops_of(step), Not(Contains("If")));
  EXPECT_EQ(session.read(count), Tensor::scalar(1));
}

TEST_F(FedFlags, ABranchThatMayWriteStillOrdersItsReaders) {
  const Variable v = ops::variable(ops::constant(graph, 1));
  const Output earlier = ops::assign_add(v, 1);
  const Output branch =
      ops::cond(training, [&] { return ops::assign_add(v, 10); }, [&] { return v * 1; });
  const ControlDependencies after(graph, {branch.op()});
  const std::vector<Output> fetches = {v * 3, earlier};
  Session session(graph);
  session.initialize();
  EXPECT_EQ(session.run(fetches, {{training, no}})[0], Tensor::scalar(6));
  EXPECT_EQ(session.run(fetches, {{training, yes}})[0], Tensor::scalar(39));
  EXPECT_EQ(session.read(v), Tensor::scalar(13));
}

TEST_F(FedFlags, AnUnreadResultOfTheTakenBranchMayFail) {
  const Output index = ops::placeholder(graph, DType::kInt32, {});
  const ops::Branch looks_up = [&] { return std::vector{x * 2, ops::gather(x, index)}; };
  const Output y = ops::cond(training, looks_up, looks_up)[0];
  Session session(graph);
  EXPECT_ERROR(InvalidArgumentError,
               session.run(y, {{x, wave({2, 4})}, {training, yes}, {index, Tensor::scalar(9)}}),
               "Gather", "9");
}

TEST_F(FedFlags, MakeABoundedNumberOfPlans) {
  std::vector<Output> flags;
  Output sum = ops::constant(graph, 0);
  for (int bit = 0; bit < 6; ++bit) {
    flags.push_back(ops::placeholder(graph, DType::kBool, {}));
    sum = ops::cond(flags.back(), [&] { return sum + (1 << bit); }, [&] { return sum; });
  }
  Session session(graph);
  for (int number = 0; number < 64; ++number) {
    Feeds feeds;
    for (int bit = 0; bit < 6; ++bit)
      feeds.push_back({flags[bit], (number >> bit & 1) != 0 ? yes : no});
    EXPECT_EQ(session.run(sum, feeds), Tensor::scalar(number));
  }
  EXPECT_EQ(session.memory().plan_count, 16);
}

TEST_F(FedFlags, MayAlternateWithoutAllocating) {
  const Output y = ops::cond(training, [&] { return ops::exp(x) + x; }, [&] { return x * 3; });
  Session session(graph, {.threads = 1});
  Step step = session.prepare({.feeds = {x, training}, .fetches = {y}});
  const std::vector<Tensor> feeds[] = {{wave({2, 4}), yes}, {wave({2, 4}), no}};
  for (int i = 0; i < 4; ++i) step(feeds[i % 2]);
  const test::AllocationCounter allocations;
  for (int i = 0; i < 4; ++i) step(feeds[i % 2]);
  EXPECT_EQ(allocations.count(), 0);
}

class SideBySide : public testing::Test {
 protected:
  static std::set<int> lanes_of(const Step& step) {
    std::set<int> lanes;
    for (const ExplainedKernel& kernel : step.explain().kernels) lanes.insert(kernel.lane);
    return lanes;
  }

  // Small layers after `start`, with weights of their own.
  Output tower(Output start, float seed, std::int64_t width = 64) const {
    for (int layer = 1; layer <= 6; ++layer) {
      start = ops::tanh(ops::matmul(start, wave({width, width}, seed / static_cast<float>(layer))));
    }
    return start;
  }

  // Runs `trips` times, reading one of the rows of a variable in each.
  Output loop(const Output& trips, float seed) const {
    const Variable weights = ops::variable(ops::constant(graph, wave({64, 64}, seed)));
    return ops::while_loop([&](const LoopValues& v) { return v[0] < trips; },
                           [&](const LoopValues& v) {
                             return LoopValues{v[0] + 1, ops::tanh(ops::matmul(v[1], weights)) +
                                                             ops::gather(weights, v[0])};
                           },
                           {ops::constant(graph, 0), shared})[1];
  }

  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {8, 64});
  const Output shared = ops::sin(x);
  const std::vector<Tensor> feeds = {wave({8, 64})};
};

TEST_F(SideBySide, TowersGiveTheSameBitsAsInOrder) {
  const Output y = ops::concat({tower(shared, 0.1F), tower(shared, 0.2F), tower(shared, 0.3F)}, 1);
  for (const int threads : {2, 3}) {
    Session in_order(graph, {.threads = threads, .optimizations = {.run_side_by_side = false}});
    Step plain = in_order.prepare({.feeds = {x}, .fetches = {y}});
    EXPECT_THAT(lanes_of(plain), ElementsAre(-1));
    Session session(graph, {.threads = threads});
    Step step = session.prepare({.feeds = {x}, .fetches = {y}});
    EXPECT_EQ(lanes_of(step).size(), threads + 1);
    for (int run = 0; run < 200; ++run) ASSERT_EQ(step(feeds)[0], plain(feeds)[0]);
  }
}

TEST_F(SideBySide, LoopsDoSoInFlatMemory) {
  const Output trips = ops::constant(graph, 20);
  const Output y = loop(trips, 0.1F) - loop(trips, 0.2F);
  Session in_order(graph, {.threads = 2, .optimizations = {.run_side_by_side = false}});
  in_order.initialize();
  const Tensor expected = in_order.run(y, {{x, feeds[0]}});
  Session session(graph, {.threads = 2});
  session.initialize();
  Step step = session.prepare({.feeds = {x}, .fetches = {y}});
  EXPECT_THAT(lanes_of(step), ElementsAre(-1, 0, 1));
  for (int run = 0; run < 50; ++run) ASSERT_EQ(step(feeds)[0], expected);
  const std::size_t held = session.memory().total();
  for (int run = 0; run < 50; ++run) step(feeds);
  EXPECT_EQ(session.memory().total(), held);
}

TEST_F(SideBySide, AnErrorStopsTheOtherLaneAndNamesItsNode) {
  const Output trips = ops::placeholder(graph, DType::kInt32, {});
  const Output failing = loop(trips, 0.1F);
  const Output endless =
      ops::while_loop([&](const LoopValues& v) { return ops::logical_or(v[0] < 9, trips > 64); },
                      [&](const LoopValues& v) {
                        return LoopValues{v[0] + 1, ops::tanh(ops::matmul(v[1], wave({64, 64})))};
                      },
                      {ops::constant(graph, 0), shared})[1];
  Session session(graph, {.threads = 2});
  session.initialize();
  Step step = session.prepare({.feeds = {x, trips}, .fetches = {failing + endless}});
  EXPECT_THAT(lanes_of(step), ElementsAre(-1, 0, 1));
  const Tensor expected = step({feeds[0], Tensor::scalar(5)})[0];
  EXPECT_ERROR(InvalidArgumentError, step({feeds[0], Tensor::scalar(65)}), "Gather", "64");
  EXPECT_EQ(step({feeds[0], Tensor::scalar(5)})[0], expected);
}

TEST_F(SideBySide, NotForALoopThatDrawsOnlyOnceItsShapesHaveChanged) {
  const auto growing = [&](float seed) {
    const auto body = [&](const LoopValues& v) {
      const Output rows = ops::cond(
          ops::size(v[1]) > 8 * 64, [&] { return ops::random_uniform(graph, {8, 64}); },
          [&] { return shared; });
      return LoopValues{v[0] + 1, ops::concat({v[1], tower(rows, seed)}, 0)};
    };
    return ops::while_loop([](const LoopValues& v) { return v[0] < 3; }, body,
                           {ops::constant(graph, 0), shared},
                           {.shape_invariants = {Shape{}, Shape{kAny, 64}}})[1];
  };
  const Output y = ops::concat({growing(0.1F), growing(0.2F)}, 0);
  Session session(graph, {.threads = 2});
  EXPECT_THAT(lanes_of(session.prepare({.feeds = {x}, .fetches = {y}})), ElementsAre(-1));
}

TEST_F(SideBySide, NotForLargeKernelsOrEffectsOrNearTheMemoryLimit) {
  const auto lanes_for = [&](const Output& y, const SessionOptions& options) {
    return lanes_of(Session(graph, options).prepare({.feeds = {x}, .fetches = {y}}));
  };
  const Output small = tower(shared, 0.1F) * tower(shared, 0.2F);
  EXPECT_THAT(lanes_for(small, {.threads = 2}), Contains(1));
  EXPECT_THAT(lanes_for(small, {.threads = 1}), ElementsAre(-1));
  EXPECT_THAT(lanes_for(small, {.threads = 2, .memory_limit = 1 << 20}), ElementsAre(-1));
  const Output wide = ops::tile(shared, {32, 4});
  EXPECT_THAT(lanes_for(tower(wide, 0.1F, 256) * tower(wide, 0.2F, 256), {.threads = 2}),
              ElementsAre(-1));
  const Output checked =
      ops::check_numerics(tower(shared, 0.1F), "a") * ops::check_numerics(tower(shared, 0.2F), "b");
  EXPECT_THAT(lanes_for(checked, {.threads = 2}), ElementsAre(-1));
}

}  // namespace
}  // namespace kiln
