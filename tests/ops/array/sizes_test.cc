// Sizes that may be open: known_size() and ops::size_along().
#include "kiln/kiln.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

class SizesTest : public testing::Test {
 protected:
  Graph graph;
  Output rows = ops::placeholder(graph, DType::kFloat32, {kAny, 3}, {.name = "rows"});
  Output any = ops::placeholder(graph, DType::kFloat32, Shape::unknown(), {.name = "any"});
};

TEST_F(SizesTest, KnownSizeRefusesAnOpenOne) {
  EXPECT_EQ(rows.known_size(1), 3);
  EXPECT_EQ(rows.shape().known_size(-1), 3);
  EXPECT_EQ(Shape({0}).known_size(0), 0);
  EXPECT_ERROR(InvalidArgumentError, rows.known_size(0), "'rows:0'", "[?, 3]", "ops::size_along");
  EXPECT_ERROR(InvalidArgumentError, any.known_size(0), "'any:0'", "<unknown>");
  EXPECT_ERROR(InvalidArgumentError, rows.known_size(2), "'rows:0'", "axis 2");
  EXPECT_ERROR(InvalidArgumentError, rows.shape().known_size(-2), "ops::size_along(tensor, -2)");
}

TEST_F(SizesTest, SizeAlongFollowsTheFeed) {
  const Output count = ops::size_along(rows, 0, {.out_type = DType::kFloat32, .name = "count"});
  const Output mean = ops::reduce_sum(rows) / count;
  const Output last = ops::size_along(any, -1, {.out_type = DType::kInt64});
  EXPECT_EQ(count.name(), "count:0");
  Session session(graph);
  for (const std::int64_t size : {2, 5}) {
    const Tensor ones = Tensor::full({size, 3}, 1.0F);
    EXPECT_EQ(session.run(count, {{rows, ones}}).item<float>(), size);
    EXPECT_EQ(session.run(mean, {{rows, ones}}).item<float>(), 3);
    EXPECT_EQ(session.run(last, {{any, Tensor::full({1, size}, 1.0F)}}).item<std::int64_t>(), size);
  }
}

TEST_F(SizesTest, SizeAlongKeepsAKnownSizeKnown) {
  EXPECT_EQ(ops::reshape(any, {ops::size_along(rows, 0), ops::size_along(rows, 1)}).shape(),
            Shape({kAny, 3}));
}

TEST_F(SizesTest, SizeAlongChecksItsArguments) {
  EXPECT_ERROR(InvalidArgumentError, ops::size_along(rows, 2), "size_along at", "axis 2");
  EXPECT_ERROR(InvalidArgumentError, ops::size_along(rows, 0, {.out_type = DType::kBool}), "bool");
  EXPECT_EQ(graph.node_count(), 2);
}

}  // namespace
}  // namespace kiln
