// What the table of cases is too small to show: work shared among threads, and which kernels run.
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "kiln/gradients.h"
#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/image.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/random.h"
#include "kiln/ops/state.h"
#include "kiln/session.h"

namespace kiln {
namespace {

using ops::Padding;
using testing::Contains;
using testing::Not;

class NnTest : public testing::Test {
 protected:
  // Bands of rows then begin and end inside images, and channels leave part of a vector over.
  const Graph graph;
  const Output images = ops::random_normal(graph, {3, 61, 47, 21}, {.seed = 1});

  Output gradient_of(const Output& y) const {
    return gradients({y * ops::random_normal(graph, y.shape(), {.seed = 2})}, {images})[0];
  }

  // The ops that run for `fetch`, whose result must be the same without fusion.
  std::vector<std::string> fused_ops(const Output& fetch) const {
    Session fused(graph);
    Session plain(graph, {.optimizations = {.fuse = false}});
    const Tensor value = Session(graph).run(images);
    EXPECT_TRUE(fused.run(fetch, {{images, value}}) == plain.run(fetch, {{images, value}}));
    Step step = fused.prepare({.feeds = {images}, .fetches = {fetch}});
    std::vector<std::string> types;
    for (const KernelTime& kernel : step.profile({value}).kernels) types.push_back(kernel.op);
    return types;
  }
};

TEST_F(NnTest, ResultsAndGradientsDoNotDependOnTheThreads) {
  const Output boxes = ops::random_uniform(graph, {5, 4}, {.seed = 3});
  const Output labels =
      ops::random_uniform(graph, {3, 61, 47}, {.maxval = 21, .dtype = DType::kInt32, .seed = 4});
  std::vector<Output> fetches{ops::argmax(ops::resize_bilinear(images, {100, 90}), 3)};
  for (const Output& y :
       {ops::max_pool(images, 3, 2, Padding::kSame), ops::max_pool(images, 2, 2, Padding::kSame),
        ops::max_pool(ops::relu(images), 3, 3, Padding::kSame),
        ops::avg_pool(images, {5, 2}, {1, 3}, Padding::kValid), ops::log_softmax(images),
        ops::sparse_softmax_cross_entropy_with_logits(labels, images),
        ops::local_response_normalization(images), ops::top_k(images, 4).values,
        ops::resize_bilinear(images, {100, 30}), ops::resize_nearest_neighbor(images, {200, 30}),
        ops::resize_bicubic(images, {40, 60}),
        ops::crop_and_resize(images, boxes, {2, 0, 1, 2, 0}, {30, 30})}) {
    fetches.insert(fetches.end(), {y, gradient_of(y)});
  }
  Session alone(graph, {.threads = 1});
  Session shared(graph, {.threads = 3});
  for (const Output& fetch : fetches) EXPECT_TRUE(alone.run(fetch) == shared.run(fetch)) << fetch;
}

TEST_F(NnTest, BatchNormOfManyPixelsHasUnitVarianceFarFromZero) {
  const Output ones = ops::ones(graph, {21});
  const Output y = ops::fused_batch_norm(images * 3 + 1000, ones, ones * 5).y;
  const ops::Moments moments = ops::moments(ops::cast(y, DType::kFloat64), {0, 1, 2});
  Session session(graph, {.threads = 3});
  EXPECT_THAT(session.run(moments.mean).values<double>(),
              testing::Each(testing::DoubleNear(5, 1e-3)));
  EXPECT_THAT(session.run(moments.variance).values<double>(),
              testing::Each(testing::DoubleNear(1, 1e-3)));
}

TEST_F(NnTest, ArgMaxOverChannelsJoinsTheResize) {
  const auto resized = [&](int width) { return ops::resize_bilinear(images, {100, width}); };
  EXPECT_THAT(fused_ops(ops::argmax(resized(90), -1)),
              testing::ElementsAre("_ResizeBilinearArgMax"));
  EXPECT_THAT(fused_ops(ops::argmax(resized(91), 2)), Contains("ResizeBilinear"));
}

TEST_F(NnTest, ReluGradientJoinsThePoolGradient) {
  const std::vector<std::string> types =
      fused_ops(gradient_of(ops::max_pool(ops::relu(images - 1), 3, 2, Padding::kSame)));
  EXPECT_THAT(types, Contains("_MaxPoolReluGrad"));
  EXPECT_THAT(types, Not(Contains("MaxPoolGrad")));
}

TEST_F(NnTest, DropoutScalesItsGradientLikeItsResult) {
  const Output y =
      ops::dropout(images, ops::placeholder_with_default(ops::constant(graph, 0.75), {}));
  const Output slope = gradients({y}, {images})[0];
  const Output error = ops::reduce_max(ops::abs(slope * images - y));
  Session session(graph);
  EXPECT_EQ(session.run(error).item<float>(), 0);
  EXPECT_EQ(session.run(ops::reduce_max(slope)).item<float>(), 4);
}

}  // namespace
}  // namespace kiln
