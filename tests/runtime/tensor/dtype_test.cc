// The table of dtype traits, and all that follows from it.
#include <gtest/gtest.h>

#include <cstdint>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/error.h"
#include "kiln/tensor.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// Programs use these in constant expressions.
static_assert(size_of(DType::kFloat64) == 8 && size_of(DType::kResource) == 0);
static_assert(is_supported(DType::kBool) && !is_supported(DType::kVariant));
static_assert(is_floating(DType::kFloat32) && !is_floating(DType::kInt32));
static_assert(kDTypeOf<std::uint8_t> == DType::kUInt8 && kDTypeOf<bool> == DType::kBool);
static_assert(Element<double> && !Element<void> && !Element<const float> && !Element<char>);
static_assert(std::is_same_v<ElementType<DType::kInt64>, std::int64_t>);

DType dtype_in(const DTypeTraits& row) { return static_cast<DType>(row.number); }

TEST(DTypeTable, EnumeratorsHaveTheirRows) {
  EXPECT_EQ(kNumbersAndBool.to_string(), "float32, float64, int32, uint8, int64, bool or uint64");
  EXPECT_EQ(to_string(DType::kInvalid), "invalid");
  EXPECT_EQ(to_string(DType::kString), "string");
  EXPECT_EQ(to_string(DType::kResource), "resource");
  EXPECT_EQ(to_string(DType::kVariant), "variant");
}

TEST(DTypeTable, AgreesWithThePublicFunctions) {
  std::set<std::string> names;
  for (const DTypeTraits& row : kDTypeTable) {
    SCOPED_TRACE(row.name);
    const DType dtype = dtype_in(row);
    EXPECT_TRUE(names.insert(row.name).second);
    EXPECT_EQ(to_string(dtype), row.name);
    EXPECT_EQ(is_supported(dtype), kStorable.contains(dtype));
    EXPECT_EQ(size_of(dtype), is_supported(dtype) ? std::size_t{row.size} : 0);
    EXPECT_EQ(is_supported(dtype), row.size > 0);
    EXPECT_TRUE(widened(dtype) == dtype || kNumbers.contains(widened(dtype)));
    if (kByteCopyable.contains(dtype)) {
      EXPECT_EQ(Tensor(dtype, {3}).byte_size(), std::size_t{3} * row.size);
    } else {
      EXPECT_THROW(Tensor(dtype, {3}), InvalidArgumentError);
    }
  }
}

TEST(DTypeTable, AgreesWithTheCppTypes) {
  for (const DTypeTraits& row : kDTypeTable) {
    SCOPED_TRACE(row.name);
    const DType dtype = dtype_in(row);
    const auto compare = [&]<class T>() {
      EXPECT_EQ(kDTypeOf<T>, dtype);
      EXPECT_EQ(sizeof(T), size_of(dtype));
      EXPECT_EQ(std::is_floating_point_v<T>, is_floating(dtype));
      EXPECT_EQ(std::is_floating_point_v<T>, kFloats.contains(dtype));
      EXPECT_EQ(std::is_signed_v<T>, kSigned.contains(dtype));
    };
    if (kNumbersAndBool.contains(dtype)) {
      dispatch<kNumbersAndBool>(dtype, compare);
    } else {
      EXPECT_THROW(dispatch<kNumbersAndBool>(dtype, compare), InvalidArgumentError);
    }
  }
}

TEST(DTypeTable, ANumberWithoutARowIsNoDType) {
  for (const int number : {-1, 32, 101}) {
    const auto dtype = static_cast<DType>(number);
    EXPECT_FALSE(is_supported(dtype) || is_floating(dtype) || kStorable.contains(dtype));
    EXPECT_EQ(size_of(dtype), 0U);
    EXPECT_EQ(to_string(dtype), "dtype " + std::to_string(number));
  }
}

TEST(DTypeTable, NumPyCodesGiveTheSizeAndLeadBack) {
  for (const DTypeTraits& row : kDTypeTable) {
    const std::string code = row.numpy_code;
    if (code.empty()) continue;
    EXPECT_EQ(code.substr(1), std::to_string(row.size));
    EXPECT_EQ(dtype_from_numpy_code(code), dtype_in(row));
  }
  EXPECT_EQ(dtype_from_numpy_code(""), DType::kInvalid);
  EXPECT_EQ(dtype_from_numpy_code("M8"), DType::kInvalid);
}

TEST(DTypeTable, PromotionPicksTheLaterOfTwo) {
  const std::vector<DType> order = {DType::kInvalid, DType::kBool,    DType::kUInt8,  DType::kInt32,
                                    DType::kInt64,   DType::kFloat32, DType::kFloat64};
  for (std::size_t later = 0; later < order.size(); ++later) {
    for (std::size_t earlier = 0; earlier <= later; ++earlier) {
      EXPECT_EQ(promote(order[earlier], order[later]), order[later]);
      EXPECT_EQ(promote(order[later], order[earlier]), order[later]);
    }
  }
}

TEST(ToInts, TakesWholeNumbersOnly) {
  const std::vector<std::int64_t> expected = {-1, 7};
  EXPECT_EQ(to_ints(Tensor::of<std::int32_t>({2, 1}, {-1, 7})), expected);
  EXPECT_EQ(to_ints(Tensor::of<float>({2}, {-1, 7})), expected);
  EXPECT_THROW(to_ints(Tensor::scalar(0.5)), InvalidArgumentError);
}

}  // namespace
}  // namespace kiln
