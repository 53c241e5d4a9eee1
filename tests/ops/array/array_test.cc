// What the table of cases cannot show: static shapes, large tensors, memory and error lines.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "kiln/kiln.h"
#include "ops/kernels/loops/transpose.h"
#include "tests/ops/kernels/each_isa.h"
#include "tests/support/allocations.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Index = std::vector<std::int64_t>;

Tensor numbered(DType dtype, const Shape& shape) {
  Tensor numbers(DType::kInt64, shape);
  std::int64_t next = 0;
  for (std::int64_t& value : numbers.mutable_values<std::int64_t>()) {
    value = dtype == DType::kUInt8 ? next++ % 251 : next++;
  }
  return numbers.converted(dtype);
}

// The naive reference: element `index` of the result is element `source_of(index)` of the input.
Tensor rearranged(const Tensor& input, const Shape& shape,
                  const std::function<Index(Index)>& source_of) {
  Tensor result(input.dtype(), shape);
  const std::size_t size = size_of(input.dtype());
  auto* next = static_cast<std::byte*>(result.mutable_data());
  Index index(shape.rank());
  for (std::int64_t i = 0; i < result.num_elements(); ++i, next += size) {
    const Index source = source_of(index);
    std::int64_t flat = 0;
    for (int axis = 0; axis < input.shape().rank(); ++axis) {
      flat = (flat * input.shape()[axis]) + source[axis];
    }
    std::memcpy(next, static_cast<const std::byte*>(input.data()) + (flat * size), size);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
  return result;
}

// For each size of element, on more threads than most copies have use for.
void expect_like_reference(const Shape& shape, const std::function<Output(const Output&)>& build,
                           const std::function<Index(Index)>& source_of) {
  for (const DType dtype : {DType::kUInt8, DType::kFloat32, DType::kInt64}) {
    const Graph graph;
    const Output x = ops::placeholder(graph, dtype, shape);
    const Output y = build(x);
    const Tensor input = numbered(dtype, shape);
    const Tensor result = Session(graph, {.threads = 3}).run(y, {{x, input}});
    EXPECT_TRUE(result == rearranged(input, y.shape(), source_of)) << dtype << " " << shape;
  }
}

void expect_transposed(const Shape& shape, const Index& order) {
  expect_like_reference(
      shape, [&](const Output& x) { return ops::transpose(x, order); },
      [&](Index index) {
        Index source(index.size());
        for (std::size_t i = 0; i < index.size(); ++i) source[order[i]] = index[i];
        return source;
      });
}

TEST(StridedCopy, TransposesAcrossTileEdges) {
  for (const std::int64_t side : {3, 7, 8, 17, 65, 130}) expect_transposed({side, 75}, {1, 0});
  expect_transposed({2, 3, 41, 77}, {0, 2, 3, 1});
  expect_transposed({2, 41, 77, 3}, {0, 3, 1, 2});
  expect_transposed({5, 33, 2, 19, 21}, {4, 2, 0, 3, 1});
  expect_transposed({2, 2, 2, 2, 2, 2, 2, 2, 3}, {8, 7, 6, 5, 4, 3, 2, 1, 0});
}

TEST(StridedCopy, MovesRunsOfEveryLength) {
  for (std::int64_t run = 1; run <= 66; ++run) expect_transposed({3, 2, run}, {1, 0, 2});
}

TEST(StridedCopy, RepeatsElementsToEveryLength) {
  for (const std::int64_t length : {2, 4, 5, 8, 9, 32, 33, 20'001}) {
    expect_like_reference(
        {3, 1}, [&](const Output& x) { return ops::broadcast_to(x, {3, length}); },
        [](Index index) { return Index{index[0], 0}; });
  }
}

TEST(StridedCopy, SharesLargeCopiesAmongThreads) {
  expect_like_reference(
      {2, 70'001}, [](const Output& x) { return x[{Slice(kOpen, kOpen, -1), Slice(1, kOpen)}]; },
      [](Index index) { return Index{1 - index[0], index[1] + 1}; });
  expect_like_reference(
      {300, 301},
      [](const Output& x) {
        return ops::pad(x, {{9, 0}, {5, 0}}, {.mode = ops::PadMode::kReflect});
      },
      [](Index index) { return Index{std::abs(index[0] - 9), std::abs(index[1] - 5)}; });
  expect_like_reference(
      {20'001, 5}, [](const Output& x) { return ops::gather(x, {4, 2, 0}, {.axis = 1}); },
      [](Index index) { return Index{index[0], 4 - (2 * index[1])}; });
}

using TransposeKernel = kernels::EachIsa;
KILN_TEST_EACH_ISA(TransposeKernel);

TEST_P(TransposeKernel, CoversEveryRemainder) {
  const auto& table = kernels::table<kernels::TransposeKernels>(GetParam());
  for (std::int64_t rows = table.side; rows <= 2 * table.side; ++rows) {
    const std::int64_t columns = (3 * table.side) - rows;
    const Tensor input = numbered(DType::kFloat32, {columns, rows});
    Tensor result(DType::kFloat32, {rows, columns});
    table.transpose(input.values<float>().data(), rows, result.mutable_values<float>().data(),
                    columns, rows, columns);
    EXPECT_EQ(result, rearranged(input, result.shape(),
                                 [](Index index) { return Index{index[1], index[0]}; }));
  }
}

class Array : public testing::Test {
 protected:
  Output floats(const Shape& shape) const {
    return ops::placeholder(graph_, DType::kFloat32, shape);
  }
  Output ints(const Shape& shape) const { return ops::placeholder(graph_, DType::kInt32, shape); }
  const Graph& graph() const { return graph_; }

  // The kernels that compute `y` from `x`, whose shape is known.
  std::vector<std::string> kernels_of(const Output& x, const Output& y) const {
    Session session(graph_, {.on_growth = OnGrowth::kAllow});
    const std::vector<Tensor> feeds = {Tensor(x.dtype(), x.shape())};
    std::vector<std::string> names;
    for (const KernelTime& kernel :
         session.prepare({.feeds = {x}, .fetches = {y}}).profile(feeds).kernels) {
      names.push_back(kernel.op);
    }
    return names;
  }

 private:
  Graph graph_;
};

TEST_F(Array, KnownSizesSurviveArithmeticOnShapes) {
  const Output x = floats({kAny, 28, 14});
  const Output sizes = ops::shape(x);
  EXPECT_EQ(ops::reshape(x, {sizes[0], 392}).shape(), Shape({kAny, 392}));
  EXPECT_EQ(ops::zeros(ops::concat({sizes[Slice(kOpen, kOpen, -1)], {5}}, 0)).shape(),
            Shape({14, 28, kAny, 5}));
  EXPECT_EQ(ops::zeros(ops::gather(sizes, {2, 0})).shape(), Shape({14, kAny}));
  EXPECT_EQ(ops::zeros(ops::slice(sizes, {0}, {2})).shape(), Shape({kAny, 28}));
  EXPECT_EQ(ops::zeros(ops::expand_dims(ops::unstack(sizes)[1], 0)).shape(), Shape({28}));
  EXPECT_EQ(ops::tile(x, {1, sizes[0], 2}).shape(), Shape({kAny, kAny, 28}));
}

TEST_F(Array, ShapeRulesKeepWhatIsKnown) {
  const Output x = floats({kAny, 6, 4});
  const Output anything = floats(Shape::unknown());
  EXPECT_EQ(ops::concat({x, floats({2, kAny, 1})}, -1).shape(), Shape({2, 6, 5}));
  EXPECT_EQ(ops::concat({x, anything}, 1).shape(), Shape({kAny, kAny, 4}));
  EXPECT_EQ(ops::split(x, {1, -1}, {.axis = 1})[1].shape(), Shape({kAny, 5, 4}));
  EXPECT_EQ((x[{ints({}), Slice(1, kOpen, 2), kNewAxis}].shape()), Shape({3, 1, 4}));
  EXPECT_EQ(ops::slice(anything, ints({2}), {3, -1}).shape(), Shape({3, kAny}));
  EXPECT_EQ(ops::transpose(anything, {1, 0}).shape(), Shape::of_rank(2));
  EXPECT_EQ(ops::reshape(floats({2, 6}), {-1, 4}).shape(), Shape({3, 4}));
  EXPECT_EQ(ops::gather(x, ints({5}), {.axis = 1}).shape(), Shape({kAny, 5, 4}));
  EXPECT_EQ(ops::boolean_mask(x, ops::placeholder(graph(), DType::kBool, {kAny})).shape(),
            x.shape());
  EXPECT_EQ(ops::embedding_lookup(x, ints({2}), {.max_norm = 1}).shape(), Shape({2, 6, 4}));
  EXPECT_EQ(ops::eye(graph(), 3, {.batch_shape = {2}}).shape(), Shape({2, 3, 3}));
}

TEST_F(Array, OpsThatMoveNothingRunNoKernel) {
  const Output x = floats({4, 1, 6});
  const auto only_neg = testing::ElementsAre(kernels_of(x, -x).at(0));
  EXPECT_THAT(kernels_of(x, -ops::reshape(ops::squeeze(x), {-1})), only_neg);
  EXPECT_THAT(kernels_of(x, -ops::transpose(x, {1, 0, 2})), only_neg);
  EXPECT_THAT(kernels_of(x, -ops::transpose(ops::transpose(x))), only_neg);
  EXPECT_THAT(kernels_of(x, -ops::split(x, 2)[1][1]), only_neg);
  EXPECT_THAT(kernels_of(x, -ops::tile(ops::pad(x, {{0, 0}, {0, 0}, {0, 0}}), {1, 1, 1})),
              only_neg);
}

TEST_F(Array, AnIndexThatChangesAllocatesNothing) {
  const Output x = floats({5, 3});
  const Output i = ints({});
  const Output y = x[i] + ops::slice(x, {i, 0}, {1, 3});
  const Output slope = gradients(y, {x})[0];
  Session session(graph());
  Step step = session.prepare({.feeds = {x, i}, .fetches = {y, slope}});
  const Tensor rows = numbered(DType::kFloat32, {5, 3});
  const Tensor last = Tensor::scalar(4);
  step({rows, Tensor::scalar(0)});
  step({rows, Tensor::scalar(1)});
  const test::AllocationCounter allocations;
  const std::vector<Tensor>& results = step({rows, last});
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_EQ(results[0], Tensor::of<float>({1, 3}, {24, 26, 28}));
  EXPECT_EQ(results[1].values<float>()[12], 2);
}

TEST_F(Array, GatherDoesNotCopyAVariable) {
  const Variable table = ops::variable(ops::ones(graph(), {10'000, 16}));
  const Output ids = ints({2});
  const Output rows = ops::embedding_lookup(table, ids);
  Session session(graph());
  session.initialize();
  EXPECT_LT(session.prepare({.feeds = {ids}, .fetches = {rows}}).peak_memory().bytes, 4096U);
}

TEST_F(Array, GradientsStopWhereTheyAreTold) {
  const Output x = floats({});
  const Output slope = gradients(x * ops::stop_gradient(x), {x})[0];
  EXPECT_EQ(Session(graph()).run(slope, {{x, Tensor::scalar(3.0F)}}).item<float>(), 3);
  EXPECT_THAT([&] { gradients(ops::prevent_gradient(x, {.message = "not smooth"}), {x}); },
              ThrowsMessage<Error>(HasSubstr("not smooth")));
}

TEST_F(Array, ASubscriptIsCreditedToItsLine) {
  const Output x = floats({3, 3});
  EXPECT_EQ(x[0].op().location().line, __LINE__);
  EXPECT_EQ((x[{kAll, 1}].op().location().line), __LINE__);
  const Output half = floats({});
  const std::size_t nodes = graph().node_count();
  EXPECT_THAT([&] { x[half]; }, ThrowsMessage<InvalidArgumentError>(HasSubstr("array_test.cc")));
  EXPECT_THAT([&] { x[3]; }, ThrowsMessage<InvalidArgumentError>(HasSubstr("array_test.cc")));
  EXPECT_EQ(graph().node_count(), nodes);
  graph().finalize();
  EXPECT_THROW(x[0], GraphFinalizedError);
}

TEST_F(Array, AbsurdSizesAreRefusedBeforeAllocating) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  const Output x = floats({2, 2});
  const Tensor value(DType::kFloat32, {2, 2});
  const auto run = [&](const Output& y) { Session(graph()).run(y, {{x, value}}); };
  EXPECT_THROW(ops::zeros(graph(), {kHuge, kHuge}), ResourceExhaustedError);
  EXPECT_THROW(run(ops::zeros(graph(), {kHuge, 1000})), ResourceExhaustedError);
  EXPECT_THROW(run(ops::tile(x, {kHuge, kHuge})), ResourceExhaustedError);
  EXPECT_THROW(run(ops::pad(x, {{kHuge, 0}, {0, kHuge}})), ResourceExhaustedError);
  EXPECT_THROW(run(ops::range(graph(), kHuge * 1000)), ResourceExhaustedError);
  EXPECT_THROW(ops::unstack(floats({kHuge})), ResourceExhaustedError);
}

}  // namespace
}  // namespace kiln
