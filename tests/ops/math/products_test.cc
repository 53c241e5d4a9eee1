// What the planner makes of products and convolutions. The table of cases checks their values.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

using testing::ElementsAre;
constexpr auto kSame = ops::Padding::kSame;

Tensor noise(const Shape& shape) {
  std::minstd_rand random(shape.num_elements());
  Tensor tensor(DType::kFloat32, shape);
  for (float& x : tensor.mutable_values<float>()) {
    x = static_cast<float>(random() % 2001) / 1000 - 1;
  }
  return tensor;
}

// The ops that a warm step runs to compute `y` from `x`.
std::vector<std::string> kernels_of(const Output& y, const Output& x) {
  Session session(y.graph());
  Step step = session.prepare({.feeds = {x}, .fetches = {y}});
  const std::vector<Tensor> feeds = {noise(x.shape())};
  step(feeds);
  std::vector<std::string> ops;
  for (const KernelTime& kernel : step.profile(feeds).kernels) ops.push_back(kernel.op);
  return ops;
}

TEST(Products, ADenseLayerIsOneKernel) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {2, 3, 8});
  const Output y = ops::relu(ops::bias_add(ops::matmul(x, noise({8, 8})), noise({8})) + x);
  EXPECT_THAT(kernels_of(y, x), ElementsAre("_TiledMatMul"));
}

TEST(Products, APaddedConvolutionWithBatchNormIsOneKernel) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, 6, 6, 4});
  const Output padded = ops::pad(x, {{0, 0}, {1, 1}, {1, 1}, {0, 0}});
  const Output biased = ops::bias_add(ops::conv2d(padded, noise({3, 3, 4, 4})), noise({4}));
  const Output y = ops::relu6((biased - noise({4})) * noise({4}) + noise({4}) + x);
  EXPECT_THAT(kernels_of(y, x), ElementsAre("_TiledConv2D"));
}

TEST(Products, SpaceToBatchAroundAConvolutionIsADilation) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, 5, 6, 4});
  const Output split = add_tensor("SpaceToBatchND", {x, {2, 2}, {{2, 3}, {2, 2}}});
  const Output y =
      add_tensor("BatchToSpaceND",
                 {ops::depthwise_conv2d(split, noise({3, 3, 4, 1})), {2, 2}, {{0, 1}, {0, 0}}});
  EXPECT_THAT(kernels_of(ops::relu(y), x), ElementsAre("_TiledConv2D"));
}

TEST(Products, PlansForOtherSizesShareThePackedFilter) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, kAny, kAny, 64});
  const Output y = ops::conv2d(x, noise({2, 2, 64, 64}), {.strides = 2, .padding = kSame});
  Session session(graph);
  session.run(y, {{x, noise({1, 4, 4, 64})}});
  const std::size_t packed = session.memory().packed_weights;
  EXPECT_GE(packed, sizeof(float) * 2 * 2 * 64 * 64);
  session.run(y, {{x, noise({2, 7, 5, 64})}});
  EXPECT_EQ(session.memory().packed_weights, packed);
}

TEST(Products, AVariableIsPackedAgainAfterAWrite) {
  const Graph graph;
  const Output x = ops::placeholder(graph, DType::kFloat32, {1, 2});
  const Variable w = ops::variable(ops::constant(graph, Tensor::full<float>({2, 2}, 1)));
  const Output y = ops::matmul(x, w);
  Session session(graph);
  session.initialize();
  const Feeds feeds = {{x, Tensor::of<float>({1, 2}, {1, 2})}};
  EXPECT_THAT(session.run(y, feeds).values<float>(), ElementsAre(3, 3));
  session.write(w, Tensor::of<float>({2, 2}, {1, 2, 3, 4}));
  EXPECT_THAT(session.run(y, feeds).values<float>(), ElementsAre(7, 10));
}

class WinogradTest : public testing::Test {
 protected:
  Values<float> convolve(const Tensor& image, bool winograd) const {
    Session session(graph_, {.optimizations = {.winograd = winograd}});
    return session.run(y_, {{x_, image}}).values<float>();
  }

  Graph graph_;
  Output x_ = ops::placeholder(graph_, DType::kFloat32, {1, 16, 16, 64});
  Tensor filter_ = noise({3, 3, 64, 64});
  Output y_ = ops::conv2d(x_, filter_, {.padding = kSame});
};

TEST_F(WinogradTest, ErrorsStayNearThoseOfTheDirectSum) {
  const Tensor image = noise(x_.shape());
  const Output wide = ops::conv2d(ops::constant(graph_, image.converted(DType::kFloat64)),
                                  filter_.converted(DType::kFloat64), {.padding = kSame});
  const Values<double> exact = Session(graph_).run(wide).values<double>();
  const auto error = [&](bool winograd) {
    const Values<float> result = convolve(image, winograd);
    double squares = 0;
    for (std::size_t i = 0; i < exact.size(); ++i) squares += std::pow(result[i] - exact[i], 2);
    return std::sqrt(squares);
  };
  EXPECT_GT(error(true), error(false));
  EXPECT_LT(error(true), 5 * error(false));
}

TEST_F(WinogradTest, TheFiltersGradientFollowsTheSwitch) {
  const Output filter = ops::constant(graph_, filter_);
  const Output loss = ops::reduce_sum(ops::conv2d(x_, filter, {.padding = kSame}) * x_);
  const Output gradient = gradients(loss, {filter})[0];
  const Feeds feeds = {{x_, noise(x_.shape())}};
  const auto compute = [&](bool winograd) {
    return Session(graph_, {.optimizations = {.winograd = winograd}}).run(gradient, feeds);
  };
  const Tensor direct = compute(false);
  EXPECT_NE(compute(true), direct);
  EXPECT_THAT(compute(true).values<float>(),
              testing::Pointwise(testing::FloatNear(2e-4F), direct.values<float>()));
}

TEST_F(WinogradTest, SwitchedOffAnInfinityReachesOnlyItsWindows) {
  Tensor image = noise(x_.shape());
  image.mutable_values<float>()[((5 * 16) + 5) * 64] = std::numeric_limits<float>::infinity();
  const auto non_finite = [&](bool winograd) {
    return std::ranges::count_if(convolve(image, winograd),
                                 [](float y) { return !std::isfinite(y); });
  };
  EXPECT_EQ(non_finite(false), 3 * 3 * 64);
  EXPECT_GT(non_finite(true), 3 * 3 * 64);
  EXPECT_LE(non_finite(true), 4 * 4 * 64);
}

}  // namespace
}  // namespace kiln
