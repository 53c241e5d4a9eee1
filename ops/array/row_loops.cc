#include "ops/array/row_loops.h"

#include <cstring>
#include <type_traits>

#include "ops/common/scalar_math.h"
#include "runtime/base/check.h"
#include "runtime/tensor/dispatch.h"

namespace kiln {
namespace {

template <std::size_t kSize>
void copy_row(const std::byte* from, std::byte* to, std::int64_t count) {
  if (count == 1) {
    std::memcpy(to, from, kSize);
  } else {
    std::memcpy(to, from, count * kSize);
  }
}

template <class T, bool kSubtract>
T combine(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a || b;
  } else {
    return kSubtract ? scalar::subtract(a, b) : scalar::add(a, b);
  }
}

template <class T, bool kSubtract>
void accumulate_row(const std::byte* __restrict from, std::byte* __restrict to,
                    std::int64_t count) {
  // A loop of fixed length is vectorized at -O2.
  constexpr std::int64_t kBlock = 32 / sizeof(T);
  const auto* terms = reinterpret_cast<const T*>(from);
  auto* sums = reinterpret_cast<T*>(to);
  std::int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (std::int64_t j = 0; j < kBlock; ++j) {
      sums[i + j] = combine<T, kSubtract>(sums[i + j], terms[i + j]);
    }
  }
  for (; i < count; ++i) sums[i] = combine<T, kSubtract>(sums[i], terms[i]);
}

}  // namespace

RowFn row_copier(DType dtype) {
  require_dtype(dtype, kByteCopyable);
  switch (size_of(dtype)) {
    case 1:
      return copy_row<1>;
    case 2:
      return copy_row<2>;
    case 4:
      return copy_row<4>;
    case 8:
      return copy_row<8>;
    case 16:
      return copy_row<16>;
    default:
      throw InternalError(cat("no loop copies elements of ", dtype));
  }
}

RowFn row_adder(DType dtype) {
  return dispatch < kNumbersAndBool |
         kComplexes > (dtype, []<class T>() -> RowFn { return accumulate_row<T, false>; });
}

RowFn row_subtracter(DType dtype) {
  return dispatch < kNumbers |
         kComplexes > (dtype, []<class T>() -> RowFn { return accumulate_row<T, true>; });
}

}  // namespace kiln
