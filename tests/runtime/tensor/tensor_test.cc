#include "kiln/tensor.h"

#include <cmath>
#include <limits>
#include <sstream>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/shape_math.h"
#include "tests/support/expect_error.h"

namespace kiln {
namespace {

TEST(Shape, KnowsWhatItDoesNotKnow) {
  const Shape partial = {kAny, 3};
  EXPECT_EQ(partial.to_string(), "[?, 3]");
  EXPECT_EQ(partial[-1], 3);
  EXPECT_EQ(partial.num_elements(), kAny);
  EXPECT_TRUE(partial.is_compatible_with({2, 3}));
  EXPECT_FALSE(partial.is_compatible_with({2, 4}));
  EXPECT_TRUE(Shape::unknown().is_compatible_with({}));
  EXPECT_EQ(broadcast_shapes({kAny, 1, kAny}, {4, 1}), Shape({kAny, 4, kAny}));
  EXPECT_EQ(relax_shapes({2, 3}, {4, 3}), partial);
}

TEST(Shape, RefusesWhatCannotBe) {
  EXPECT_ERROR(InvalidArgumentError, Shape({-2}), "-2");
  EXPECT_ERROR(InvalidArgumentError, Shape({2})[1], "axis 1");
  EXPECT_ERROR(ResourceExhaustedError, Shape::of_rank(17), "16");
  EXPECT_ERROR(ResourceExhaustedError, Shape({1LL << 40, 1LL << 40}).num_elements(), "overflows");
}

TEST(Tensor, CopiesOnWrite) {
  const Tensor original = Tensor::of<float>({2}, {1, 2});
  Tensor copy = original;
  EXPECT_EQ(copy.data(), original.data());
  copy.mutable_values<float>()[0] = 9;
  EXPECT_EQ(original, Tensor::of<float>({2}, {1, 2}));
  const void* own = copy.data();
  copy.mutable_values<float>()[1] = 8;
  EXPECT_EQ(copy.data(), own);
  EXPECT_EQ(copy, Tensor::of<float>({2}, {9, 8}));
}

TEST(Tensor, ValuesOutliveATemporary) {
  float sum = 0;
  for (const float value : Tensor::full({1000}, 1.0F).values<float>()) {
    const Tensor reuses_freed_memory = Tensor::full({1000}, 5.0F);
    sum += value;
  }
  EXPECT_EQ(sum, 1000);
}

TEST(Tensor, RefusesMisuse) {
  const Tensor pair = Tensor::of<float>({2}, {1, 2});
  EXPECT_ERROR(InvalidArgumentError, pair.values<double>(), "float32", "float64");
  EXPECT_ERROR(InvalidArgumentError, pair.item<float>(), "[2]");
  EXPECT_ERROR(InvalidArgumentError, pair.reshaped({3}), "[3]");
  EXPECT_ERROR(InvalidArgumentError, Tensor::of<float>({3}, {1, 2}), "needs 3 values");
  EXPECT_ERROR(InvalidArgumentError, Tensor(DType::kFloat32, {kAny}), "fully defined");
  EXPECT_ERROR(InvalidArgumentError, Tensor().values<float>(), "no value");
  EXPECT_ERROR(ResourceExhaustedError, Tensor(DType::kFloat32, {1LL << 50}), "memory limit");
  EXPECT_EQ(pair.reshaped({kAny, 1}).shape(), Shape({2, 1}));
}

TEST(Tensor, ConvertsOnlyWhatFits) {
  EXPECT_EQ(Tensor::scalar(3.0).converted(DType::kUInt8).item<std::uint8_t>(), 3);
  EXPECT_EQ(Tensor::scalar(0.1).converted(DType::kFloat32).item<float>(), 0.1F);
  EXPECT_TRUE(Tensor::scalar(1).converted(DType::kBool).item<bool>());
  for (const double value : {0.5, 2147483648.0, std::nan(""), -HUGE_VAL}) {
    EXPECT_ERROR(InvalidArgumentError, Tensor::scalar(value).converted(DType::kInt32), "int32");
  }
  EXPECT_ERROR(InvalidArgumentError, Tensor::scalar(1e300).converted(DType::kFloat32), "float32");
  EXPECT_ERROR(InvalidArgumentError, Tensor::scalar(-1).converted(DType::kUInt8), "-1");
}

TEST(Tensor, Prints) {
  std::ostringstream out;
  out << Tensor::of<std::uint8_t>({2, 2}, {1, 2, 3, 4}) << '|' << Tensor::full({2000}, 7);
  EXPECT_EQ(out.str(), "uint8 [2, 2]\n[[1, 2],\n [3, 4]]|int32 [2000] [7, 7, 7, ..., 7, 7, 7]");
}

TEST(BufferPool, KeepsNoMoreThanARunTook) {
  const auto account = std::make_shared<MemoryAccount>(SIZE_MAX);
  const auto pool = std::make_shared<BufferPool>(account);
  const std::size_t bytes = Buffer::footprint_of(1024);
  std::vector<BufferRef> held;
  for (int run = 0; run < 100; ++run) {
    pool->begin_run();
    account->charge(MemoryKind::kWorking, bytes);
    held.push_back(pool->take_new(1024, Charge(*account, MemoryKind::kWorking, bytes)));
    pool->end_run();
  }
  EXPECT_EQ(account->total(), 0) << "the results are the caller's";
  held.clear();
  EXPECT_EQ(account->total(), bytes);
  pool->begin_run();
  pool->begin_run();
  EXPECT_EQ(account->total(), 0);
}

}  // namespace
}  // namespace kiln
