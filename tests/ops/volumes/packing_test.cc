// What the planner makes of the extended ops that run on the tile. The table of cases checks their
// values.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "kiln/extended.h"

namespace kiln {
namespace {

using testing::ElementsAre;

// The ops that a warm step runs to compute `y` from `x`.
std::vector<std::string> kernels_of(const Output& y, const Output& x) {
  Session session(y.graph());
  session.initialize();
  Step step = session.prepare({.feeds = {x}, .fetches = {y}});
  const std::vector<Tensor> feeds = {Tensor(x.dtype(), x.shape())};
  step(feeds);
  std::vector<std::string> ops;
  for (const KernelTime& kernel : step.profile(feeds).kernels) ops.push_back(kernel.op);
  return ops;
}

Output weights(const Graph& graph, const Shape& shape) {
  return ops::variable(ops::ones(graph, shape));
}

TEST(Packing, AConv3DLayerIsOneKernel) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, 4, 6, 6, 8});
  const Output y =
      ops::conv3d(x, weights(graph, {3, 3, 3, 8, 8}), {.padding = ops::Padding::kSame});
  EXPECT_THAT(kernels_of(ops::relu(ops::bias_add(y, weights(graph, {8})) + x), x),
              ElementsAre("_TiledConv3D"));
}

TEST(Packing, AFlatFilterMakesA2DConvolution) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, 4, 6, 6, 8});
  const Output y = ops::conv3d(x, weights(graph, {1, 3, 3, 8, 8}));
  EXPECT_THAT(kernels_of(ops::relu(ops::conv3d(y, weights(graph, {3, 1, 1, 8, 8}))), x),
              ElementsAre("_TiledConv2D", "_TiledConv2D"));
}

TEST(Packing, AnLstmPacksNoWeightsInAWarmStep) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {5, 2, 3});
  const Output state = ops::zeros(graph, {2, 8});
  const Output h =
      ops::block_lstm(5, x, state, state, weights(graph, {11, 32}), weights(graph, {32})).h;
  EXPECT_THAT(kernels_of(h, x), ElementsAre("_TiledMatMul", "_LstmSteps"));
}

}  // namespace
}  // namespace kiln
