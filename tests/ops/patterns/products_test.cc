// What products and convolutions take in: attention, any chain after them, and what comes before.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/ops/patterns/fusion_fixture.h"

namespace kiln::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr auto kSame = ops::Padding::kSame;

class Attention : public Fusion {
 protected:
  // Expects the op and its gradient, and no other that handles the scores or the heads.
  void expect_attention(const Output& y) {
    expect_fused({y}, "_Attention(", &Optimizations::fuse_attention);
    const std::vector<Output> results = with_gradients(y, {q, k, v});
    expect_fused(results, "_AttentionGrad(", &Optimizations::fuse_attention);
    EXPECT_THAT(program_of(results), Not(ContainsRegex("Softmax|MatMul|Transpose")));
  }

  static Output by_head(const Output& x) { return ops::transpose(x, {0, 2, 1, 3}); }
  Output scores() const { return ops::matmul(by_head(q), by_head(k), {.transpose_b = true}); }
  Output weigh(const Output& weights) const { return by_head(ops::matmul(weights, by_head(v))); }

  // [batch, length, heads, depth]
  const Output q = input({2, 29, 3, 10});
  const Output k = input({2, 19, 3, 10});
  const Output v = input({2, 19, 3, 7});
};

TEST_F(Attention, AsBertWritesIt) {
  const Output padding = (1 - ops::cast(mask({2, 1, 1, 19}), DType::kFloat32)) * -1e4;
  expect_attention(weigh(ops::softmax((scores() / 3.2) + padding)));
}

TEST_F(Attention, AsKerasWritesIt) {
  const Output weights = ops::softmax(ops::einsum("aecd,abcd->acbe", {k, q * 0.3}));
  expect_attention(ops::einsum("acbe,aecd->abcd", {weights, v}));
}

TEST_F(Attention, WithABooleanMaskAndDropout) {
  const Output weights = ops::softmax(ops::where(mask({29, 19}), scores() * 0.3, -1e9));
  expect_attention(weigh(ops::where(mask({2, 3, 29, 19}), weights * 1.25, 0)));
}

TEST_F(Attention, ANanSpoilsOnlyItsOwnRow) {
  Tensor bias = noise({29, 1});
  bias.mutable_values<float>()[4] = NAN;
  expect_fused({weigh(ops::softmax(scores() + input(bias)))}, "_Attention(",
               &Optimizations::fuse_attention);
}

TEST_F(Attention, OfManyBandsAndOfOneQuery) {
  for (const std::int64_t queries : {1, 70}) {
    const std::vector<Output> xs = {input({queries, 4}), input({4, 400}), input({400, 3})};
    const Output y = ops::matmul(ops::softmax(ops::matmul(xs[0], xs[1])), xs[2]);
    expect_fused(with_gradients(y, xs), "_AttentionGrad(", &Optimizations::fuse_attention);
  }
}

TEST_F(Attention, StaysApartIfItsWeightsAreNeededOrItsKeysAreShared) {
  const Output weights = ops::softmax(scores());
  expect_unfused({weigh(weights), weights}, "_Attention");
  const Output shared = ops::matmul(by_head(q), input({2, 1, 10, 19}));
  expect_unfused({weigh(ops::softmax(shared))}, "_Attention");
}

TEST_F(Attention, ItsMemoryIsLinearInTheLength) {
  const auto peak_for = [](std::int64_t length) {
    const Graph own;
    const Output x = ops::placeholder(own, DType::kFloat32, {2, length, 16});
    const Output y = ops::matmul(ops::softmax(ops::matmul(x, x * 2, {.transpose_b = true})), x);
    const Output slope = gradients(ops::reduce_sum(y * y), {x})[0];
    return Session(own, {.threads = 2})
        .prepare({.feeds = {x}, .fetches = {y, slope}})
        .peak_memory()
        .bytes;
  };
  EXPECT_LE(peak_for(8000), 8 * peak_for(1000));
}

using Epilogues = Fusion;

TEST_F(Epilogues, TakeAnyChainWithAnyKindOfOperand) {
  // Few columns, many, and a depth that the threads divide.
  for (const auto& [rows, depth, columns] : {std::tuple{150, 5, 11}, {9, 600, 300}, {7, 9000, 5}}) {
    const Output product = ops::matmul(input({rows, depth}), noise({depth, columns}, 0.05F));
    const Output each = ops::tanh(product) * input({columns});
    const Output y =
        ops::where(mask({rows, columns}), ops::leaky_relu(each + product), each - input({rows, 1}));
    expect_fused({y}, "epilogue=tanh,", &Optimizations::fuse);
    EXPECT_THAT(program_of({y}), Not(HasSubstr("_FusedElementwise")));
  }
}

TEST_F(Epilogues, FollowEveryKindOfConvolution) {
  const Output x = input({2, 13, 14, 16});
  for (const Output& conv :
       {ops::conv2d(x, noise({3, 3, 16, 16}), {.padding = kSame}),
        ops::conv2d(x, noise({7, 1, 16, 16}), {.padding = kSame}),
        ops::conv2d(x, noise({3, 3, 8, 16}), {.strides = 2}),
        ops::depthwise_conv2d(x, noise({5, 5, 16, 1}), {.padding = kSame}),
        ops::conv2d_transpose(x, noise({3, 3, 16, 16}), {2, 39, 42, 16}, {.strides = 3})}) {
    expect_fused({(ops::sigmoid(conv) * noise({16})) - input(conv.shape())},
                 "epilogue=sigmoid,mul,sub", &Optimizations::fuse);
  }
}

TEST_F(Epilogues, TakeABiasForEachHeadAndAPrelu) {
  const Output heads =
      ops::reshape(ops::matmul(input({6, 5}), noise({5, 12})), {6, 3, 4}) + noise({3, 4});
  const Output y = ops::relu(heads) - (noise({3, 4}) * ops::relu(-heads));
  expect_fused({y}, "epilogue=bias,prelu", &Optimizations::fuse);
}

using Convolutions = Fusion;

TEST_F(Convolutions, ReadConcatenationsThroughBatchNorm) {
  Output features = input({2, 5, 7, 20});
  for (const std::int64_t channels : {20, 29, 38}) {
    const Output normalized = ops::relu((features * noise({channels})) + noise({channels}));
    features = ops::concat({features, ops::conv2d(normalized, noise({1, 1, channels, 9}))}, -1);
  }
  expect_fused({features}, "parts:3,scale,bias,relu", &Optimizations::fuse_convolutions);
  EXPECT_THAT(program_of({features}), Not(ContainsRegex("ConcatV2.*ConcatV2")));
}

TEST_F(Convolutions, ReadEachImageThroughItsOwnGate) {
  const Output gated = input({3, 3, 3, 600}) * input({3, 1, 1, 600});
  expect_fused({ops::conv2d(gated, noise({1, 1, 600, 20}))}, "parts:1,scale",
               &Optimizations::fuse_convolutions);
}

TEST_F(Convolutions, ByWinogradReadASkipConnectionInPlace) {
  const Output joined = ops::concat({input({1, 12, 12, 17}), input({1, 12, 12, 12})}, 3);
  expect_fused({ops::conv2d(joined, noise({3, 3, 29, 32}), {.padding = kSame})}, "parts:2",
               &Optimizations::fuse_convolutions);
}

TEST_F(Convolutions, OfAnInvertedResidualBlockAreOneKernel) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {5, 2}}) {
    const Output x = input({3, 21, 19, 6});
    Output y = ops::conv2d(x, noise({1, 1, 6, 35})) + noise({35});
    y = ops::depthwise_conv2d(y * ops::sigmoid(y), noise({taps, taps, 35, 1}),
                              {.strides = stride, .padding = kSame});
    y = ops::conv2d(ops::relu6(y + noise({35})), noise({1, 1, 35, 6}));
    if (stride == 1) y = y + x;
    expect_fused({y}, "projection=1x1,35->6", &Optimizations::fuse_convolutions);
    EXPECT_THAT(program_of({y}), Not(HasSubstr("_TiledConv2D")));
  }
}

TEST_F(Convolutions, TakeWinogradsMethodInTheSizeThatSuitsThem) {
  const auto convolve = [&](std::int64_t size, const Shape& filter) {
    return ops::conv2d(input({1, size, size, filter[2]}), noise(filter), {.padding = kSame});
  };
  expect_fused({convolve(16, {3, 3, 32, 32})}, "winograd,", &Optimizations::winograd);
  expect_fused({convolve(7, {3, 3, 64, 64})}, "winograd:1x4", &Optimizations::winograd);
  expect_fused({convolve(15, {7, 1, 48, 48})}, "winograd:3x1", &Optimizations::winograd);
  expect_fused({convolve(16, {9, 9, 16, 32})}, "winograd,", &Optimizations::winograd);
}

class SkippedPixels : public Fusion {
 protected:
  // A residual block, whose result has the shape of `x`.
  Output block(const Output& x, std::int64_t taps) {
    const Output wide = ops::conv2d(x, noise({taps, taps, 8, 5}), {.padding = kSame});
    return ops::relu((ops::conv2d(ops::tanh(wide), noise({1, 1, 5, 8})) * input({2, 1, 1, 8})) + x);
  }
  Output strided(const Output& x, ops::Size2D strides) {
    return ops::conv2d(x, noise({1, 1, 8, 4}), {.strides = strides, .padding = kSame});
  }
};

TEST_F(SkippedPixels, AreNotComputed) {
  for (const std::int64_t taps : {1, 2, 3}) {
    const Output y = block(input({2, 9, 10, 8}), taps);
    expect_fused({strided(y, 2), strided(y, 2)}, "[2, 5, 5, 5]", &Optimizations::fuse_convolutions);
    expect_fused({strided(y, {3, 2})}, "[2, 3, 5, 5]", &Optimizations::fuse_convolutions);
  }
}

TEST_F(SkippedPixels, AreAveragedBeforeTheyAreConvolved) {
  const Output x = input({2, 9, 10, 8});
  const Output y = ops::conv2d(x, noise({1, 1, 8, 16}));
  const auto expect_pooled_first = [&](const Output& image, int size, ops::Padding padding) {
    expect_fused({ops::avg_pool(image, size, 2, padding)},
                 padding == kSame ? "[2, 5, 5, 8]" : "[2, 4, 5, 8]",
                 &Optimizations::fuse_convolutions);
  };
  expect_pooled_first(y, 2, ops::Padding::kValid);
  expect_pooled_first((ops::bias_add(y, noise({16})) * input({2, 1, 1, 16})) + 1.0F, 3, kSame);
  expect_unfused({ops::avg_pool(ops::relu(y), 2, 2, kSame)}, "[2, 5, 5, 8]");
  expect_unfused({ops::avg_pool(y * input({10, 16}), 2, 2, kSame)}, "[2, 5, 5, 8]");
  expect_unfused({ops::avg_pool(y, 2, 2, kSame), y}, "[2, 5, 5, 8]");
}

TEST_F(SkippedPixels, AreComputedForOtherReaders) {
  const Output y = block(input({2, 9, 10, 8}), 3);
  expect_unfused({strided(y, 2), y}, "StridedSlice");
  expect_unfused({strided(y, 2), strided(y, 3)}, "StridedSlice");
  expect_unfused({strided(y + input({9, 1, 8}), 2)}, "StridedSlice");
}

}  // namespace
}  // namespace kiln::test
