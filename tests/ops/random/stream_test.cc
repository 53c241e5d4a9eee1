// How seeds start a random op's stream, and how it goes on from run to run.
#include <gtest/gtest.h>

#include <fstream>
#include <vector>

#include "kiln/ops/nn.h"
#include "kiln/ops/random.h"
#include "kiln/ops/state.h"
#include "kiln/session.h"

namespace kiln {
namespace {

// The ops of make_streams.py, in its order.
std::vector<Output> add_random_ops(const Graph& graph) {
  graph.set_random_seed(42);
  std::vector<Output> tensors;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    tensors.push_back(ops::random_uniform(graph, {5}, {.dtype = dtype}));
    tensors.push_back(ops::random_normal(graph, {5}, {.dtype = dtype}));
    tensors.push_back(ops::truncated_normal(graph, {5}, {.dtype = dtype}));
    tensors.push_back(
        ops::multinomial(ops::constant(graph, {{0, 1, 2}, {1, 1, 0}}, {.dtype = dtype}), 3));
  }
  tensors.push_back(ops::random_uniform(graph, {5}, {.maxval = 1000, .dtype = DType::kInt32}));
  tensors.push_back(
      ops::random_uniform(graph, {5}, {.maxval = 1000, .dtype = DType::kInt64, .seed = -7}));
  tensors.push_back(ops::random_shuffle(ops::constant(graph, {0, 1, 2, 3, 4, 5, 6})));
  return tensors;
}

TEST(RandomStream, FollowsTensorFlowFromRunToRun) {
  const Graph graph;
  const std::vector<Output> tensors = add_random_ops(graph);
  Session session(graph);
  std::ifstream fixture("ops/random/streams.txt");
  for (int run = 0; run < 3; ++run) {
    for (const Output& tensor : tensors) {
      for (const double value : session.run(tensor).converted(DType::kFloat64).values<double>()) {
        double expected = 0;
        ASSERT_TRUE(fixture >> expected);
        EXPECT_NEAR(value, expected, tensor.dtype() == DType::kFloat32 ? 1e-6 : 1e-14)
            << tensor.name() << " in run " << run;
      }
    }
  }
}

TEST(RandomStream, DoesNotDependOnTheThreads) {
  const Graph graph;
  graph.set_random_seed(1);
  const Output noise = ops::random_normal(graph, {1001, 131});
  const std::vector<Output> tensors{
      noise, ops::random_uniform(graph, {300001}),
      ops::truncated_normal(graph, {100001}, {.dtype = DType::kFloat64}),
      ops::multinomial(noise, 3), ops::random_shuffle(noise)};
  Session alone(graph, {.threads = 1});
  Session shared(graph, {.threads = 3});
  for (const Output& tensor : tensors) EXPECT_EQ(alone.run(tensor), shared.run(tensor)) << tensor;
}

TEST(RandomStream, DiffersBetweenSessionsOnlyWithoutSeeds) {
  const Graph graph;
  const Output unseeded = ops::random_uniform(graph, {8});
  graph.set_random_seed(0);
  const Output zero_seeds = ops::random_uniform(graph, {8}, {.seed = 0});
  Session first(graph);
  Session second(graph);
  EXPECT_NE(first.run(unseeded), second.run(unseeded));
  EXPECT_EQ(first.run(zero_seeds), second.run(zero_seeds));
}

TEST(RandomStream, DiffersBetweenScratches) {
  const Graph graph;
  graph.set_random_seed(1);
  const Output ones = ops::constant(graph, Tensor::full<float>({64}, 1));
  graph.finalize();
  Session session(graph);
  const auto dropped = [&] {
    const Scratch scratch(graph);
    return session.run(ops::dropout(scratch(ones), 0.5));
  };
  EXPECT_NE(dropped(), dropped());
}

}  // namespace
}  // namespace kiln
