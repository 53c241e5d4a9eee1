// What the table of cases cannot show: operators, tiles, fusion and long reductions.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/kiln.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr char kFused[] = "_FusedElementwise";

// Whole numbers, so that sums are exact in any order.
Tensor whole_numbers(const Shape& shape, DType dtype = DType::kFloat32) {
  Tensor tensor(DType::kInt32, shape);
  std::mt19937 random(shape.num_elements());
  for (std::int32_t& element : tensor.mutable_values<std::int32_t>()) element = random() % 10;
  return tensor.converted(dtype);
}

// The index in a tensor of `shape` that broadcasts to `index` in one of shape `full`.
std::int64_t source_index(std::int64_t index, const Shape& full, const Shape& shape) {
  std::int64_t source = 0;
  std::int64_t stride = 1;
  for (int axis = -1; axis >= -shape.rank(); index /= full[axis], stride *= shape[axis--]) {
    if (shape[axis] != 1) source += index % full[axis] * stride;
  }
  return source;
}

Shape with_ones(Shape shape, int axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((axes >> axis & 1) != 0) shape.set(axis, 1);
  }
  return shape;
}

class Math : public testing::Test {
 protected:
  Output fed(const Tensor& value) {
    const Output input = ops::placeholder(graph_, value.dtype(), value.shape());
    feeds_.push_back({input, value});
    inputs_.push_back(input);
    values_.push_back(value);
    return input;
  }

  std::vector<Tensor> run(const std::vector<Output>& fetches, const SessionOptions& options = {}) {
    return Session(graph_, options).run(fetches, feeds_);
  }

  // The ops of a warm run.
  std::vector<std::string> kernels(const std::vector<Output>& fetches) {
    Session session(graph_);
    session.initialize();
    Step step = session.prepare({.feeds = inputs_, .fetches = fetches});
    step(values_);
    std::vector<std::string> names;
    for (const KernelTime& kernel : step.profile(values_).kernels) names.push_back(kernel.op);
    return names;
  }

  void expect_fusion_changes_no_bit(const std::vector<Output>& fetches) {
    EXPECT_EQ(run(fetches, {.threads = 3}),
              run(fetches, {.threads = 1, .optimizations = Optimizations::none()}));
  }

  void start_again() {
    graph_ = Graph();
    feeds_ = {};
    inputs_.clear();
    values_.clear();
  }

  Graph graph_;
  Feeds feeds_;
  std::vector<Output> inputs_;
  std::vector<Tensor> values_;
};

TEST_F(Math, OperatorsNameTheirNodesAndKeepTheirLine) {
  const Output x = fed(Tensor::scalar(7.0F));
  const int line = __LINE__ + 1;
  const std::vector<Output> results = {x + 1, 1 - x, x * x, x / 2, x % 4, -x};
  std::vector<std::string> names;
  std::vector<float> values;
  for (const Output& result : results) {
    names.push_back(result.op().name());
    values.push_back(run({result})[0].item<float>());
    EXPECT_EQ(result.op().location().line, line);
  }
  EXPECT_THAT(names, ElementsAre("add", "sub", "mul", "truediv", "mod", "Neg"));
  EXPECT_THAT(values, ElementsAre(8, -6, 49, 3.5, 3, -7));
}

// A comparison is no C++ condition, and `+=` would not change a variable.
template <class T>
constexpr bool kCanAddTo = requires(T x) { x += 1; };
static_assert(!std::is_constructible_v<bool, decltype(Output() > 0)>);
static_assert(kCanAddTo<Output> && !kCanAddTo<Variable>);

TEST_F(Math, CompoundAssignmentRebindsTheHandle) {
  const Output x = fed(Tensor::scalar(7.0F));
  Output y = x;
  (((y += 1) *= x) -= 2) /= 4;
  EXPECT_EQ(y.op().location().line, __LINE__ - 1);
  EXPECT_EQ(run({x, y}), (std::vector{Tensor::scalar(7.0F), Tensor::scalar(13.5F)}));
}

TEST_F(Math, ARefusedCompositeAddsNothing) {
  const Output x = fed(whole_numbers({3}));
  const auto nodes = graph_.node_count();
  EXPECT_THROW(ops::clip_by_value(x, whole_numbers({2, 3}), 9), InvalidArgumentError);
  EXPECT_EQ(graph_.node_count(), nodes);
}

TEST_F(Math, ShapeRulesKeepWhatIsKnown) {
  const auto of = [&](const Shape& shape) {
    return ops::placeholder(graph_, DType::kFloat32, shape);
  };
  const Output axes = ops::placeholder(graph_, DType::kInt32, {2});
  EXPECT_EQ((of({kAny, 1}) + of({3})).shape(), Shape({kAny, 3}));
  EXPECT_EQ(ops::bias_add(of({2, kAny}), of({3})).shape(), Shape({2, 3}));
  EXPECT_EQ(ops::reduce_sum(of(Shape::unknown())).shape(), Shape());
  EXPECT_EQ(ops::reduce_sum(of({4, 1, 5}), axes).shape(), Shape({kAny}));
  EXPECT_EQ(ops::reduce_sum(of({4, 1, 5}), axes, {.keepdims = true}).shape(),
            Shape({kAny, 1, kAny}));
  EXPECT_EQ(ops::unsorted_segment_sum(of({kAny, 5}), axes, 7).shape(), Shape({7, 5}));
}

// Rows shorter and longer than a packet, a long row and a tile; tiles with and without a remainder.
const Shape kShapes[] = {{2, 700, 3}, {3, 35, 33}, {2, 3, 256}, {2, 2, 2100}};

TEST_F(Math, BroadcastsAlongAnyAxesInEveryElementSize) {
  for (const Shape& full : kShapes) {
    for (int axes = 0; axes < 64; ++axes) {
      start_again();
      const Tensor x = whole_numbers(with_ones(full, axes), DType::kInt32);
      const Tensor y = whole_numbers(with_ones(full, axes >> 3), DType::kInt32);
      Tensor expected(DType::kInt32, with_ones(full, axes & axes >> 3));
      const auto xs = x.values<std::int32_t>();
      const auto ys = y.values<std::int32_t>();
      std::int64_t i = 0;
      for (std::int32_t& element : expected.mutable_values<std::int32_t>()) {
        element = xs[source_index(i, expected.shape(), x.shape())] *
                  ys[source_index(i, expected.shape(), y.shape())];
        ++i;
      }
      for (const DType dtype : {DType::kUInt8, DType::kFloat32, DType::kFloat64}) {
        const Output product = fed(x.converted(dtype)) * fed(y.converted(dtype));
        ASSERT_EQ(run({product}, {.threads = 3})[0], expected.converted(dtype))
            << x.shape() << " and " << y.shape();
      }
    }
  }
}

TEST_F(Math, ReducesAlongAnyAxes) {
  for (const Shape& full : {Shape{3, 300, 5}, Shape{130, 2, 141}, Shape{2, 3, 9000}}) {
    for (int axes = 1; axes < 8; ++axes) {
      start_again();
      const Tensor x = whole_numbers(full);
      Tensor expected(DType::kFloat32, with_ones(full, axes));
      const auto sums = expected.mutable_values<float>();
      std::int64_t i = 0;
      for (const float element : x.values<float>()) {
        sums[source_index(i++, full, expected.shape())] += element;
      }
      std::vector<std::int32_t> list;
      for (const int axis : {0, 1, 2}) {
        if ((axes >> axis & 1) != 0) list.push_back(axis);
      }
      for (const DType dtype : {DType::kFloat32, DType::kInt64}) {
        const Output sum = ops::reduce_sum(fed(x.converted(dtype)), list, {.keepdims = true});
        ASSERT_EQ(run({sum}, {.threads = 3})[0], expected.converted(dtype)) << full << axes;
      }
    }
  }
}

TEST_F(Math, LongSumsAreAccurateAndDoNotDependOnThreads) {
  const Output x = fed(Tensor::full({4'000'000, 2}, 0.1F));
  const std::vector<Output> fetches = {ops::reduce_mean(x), ops::reduce_mean(x, 0),
                                       ops::l2_loss(x)};
  const std::vector<Tensor> results = run(fetches, {.threads = 1});
  EXPECT_NEAR(results[0].item<float>(), 0.1, 5e-7);
  EXPECT_NEAR(results[1].values<float>()[1], 0.1, 5e-7);
  EXPECT_NEAR(results[2].item<float>(), 40'000, 0.2);
  EXPECT_EQ(run(fetches, {.threads = 3}), results);
}

TEST_F(Math, ArgmaxCountsPastWhatAFloatCan) {
  constexpr std::int64_t kIndex = (std::int64_t{1} << 24) + 3;
  Tensor x(DType::kFloat32, {kIndex + 5});
  x.mutable_values<float>()[kIndex] = 1;
  EXPECT_EQ(run({ops::argmax(fed(x))})[0].item<std::int64_t>(), kIndex);
}

TEST_F(Math, FusesAGroupWithSharedValuesMasksAndBroadcasts) {
  const Output x = fed(whole_numbers({70, 33})) - 4;
  const Output gate = ops::cast(x > fed(whole_numbers({70, 1})), DType::kFloat32);
  const Output row = ops::broadcast_to(fed(whole_numbers({33})), {70, 33});
  const Output y = ops::where(x < 0, ops::leaky_relu(x), ops::tanh(x) * gate) + row;
  EXPECT_THAT(kernels({y}), ElementsAre(kFused));
  expect_fusion_changes_no_bit({y});
}

TEST_F(Math, KeepsAValueThatIsNeededOutsideTheGroup) {
  const Output shared = ops::exp(fed(whole_numbers({9})) * 0.5);
  const Output y = ops::sin(shared) * shared;
  EXPECT_THAT(kernels({shared, y}), ElementsAre(kFused, kFused));
  expect_fusion_changes_no_bit({shared, y});
}

TEST_F(Math, DoesNotRepeatWorkOnASmallerTensor) {
  const Output x = fed(whole_numbers({8, 9}));
  EXPECT_THAT(kernels({x * ops::exp(fed(whole_numbers({9})))}), ElementsAre("Exp", "Mul"));
}

TEST_F(Math, AnIntegerDivisionInAChainNamesItself) {
  const Output x = fed(Tensor::of<std::int32_t>({2}, {1, 2}));
  const Output y = ops::floordiv(x + 1, x - 2, {.name = "culprit"}) * 3 + 1;
  EXPECT_THAT([&] { run({y}); }, ThrowsMessage<InvalidArgumentError>(HasSubstr("culprit")));
}

TEST_F(Math, FusesALongChainIntoFewKernels) {
  const Output one = fed(Tensor::full({16}, 1.0F));
  Output x = one;
  for (int i = 0; i < 5000; ++i) x = ops::relu(x + one) * 2 - x - one;
  EXPECT_LE(kernels({x}).size(), graph_.node_count() / 100);
  EXPECT_EQ(run({x})[0], Tensor::full({16}, 5001.0F));
}

TEST_F(Math, ALongSumOfLargeTensorsDoesNotHoldThemAll) {
  const Tensor value = whole_numbers({100, 100});
  Output term = fed(value);
  Output total = term;
  for (int i = 0; i < 100; ++i) {
    term = ops::reverse(term, {i % 2}) + 1;
    total += term;
  }
  Session session(graph_);
  const Step step = session.prepare({.feeds = inputs_, .fetches = {total}});
  EXPECT_LE(step.peak_memory().bytes, 12 * value.byte_size());
}

TEST_F(Math, FusedRandomGraphsMatchUnfusedOnes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    start_again();
    std::vector<Output> pool;
    for (int i = 0; i < 4; ++i) {
      const Shape shape =
          with_ones(kShapes[trial % 4], i == 0 ? 0 : static_cast<int>(random() % 8));
      pool.push_back(fed(whole_numbers(shape)));
    }
    const auto pick = [&] {
      return pool[pool.size() - 1 - (random() % 4 != 0 ? random() % 3 : random() % pool.size())];
    };
    for (int i = 0; i < 30; ++i) {
      const Output a = pick();
      const Output b = pick();
      const Output choices[] = {a + b,
                                a - b * 0.5,
                                ops::sin(a),
                                ops::maximum(a, b),
                                ops::add_n({a, a}),
                                ops::where(a > b, b, 1.5),
                                ops::cast(ops::cast(a, DType::kFloat64) / 3, DType::kFloat32)};
      pool.push_back(choices[random() % std::size(choices)]);
    }
    expect_fusion_changes_no_bit({pool.back(), pick()});
  }
}

}  // namespace
}  // namespace kiln
