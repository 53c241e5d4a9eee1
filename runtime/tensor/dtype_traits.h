// What the library knows of each dtype. The table itself is in kiln/dtype.h.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <tuple>

#include "kiln/dtype.h"

namespace kiln {

using DTypeTraits = detail::dtypes::Traits;
using DTypeCategory = detail::dtypes::Category;
using DTypeSupport = detail::dtypes::Support;
using detail::dtypes::traits_of;

// A row for each of TensorFlow's dtypes, in the order of their numbers.
inline constexpr std::span<const DTypeTraits> kDTypeTable = detail::dtypes::kTable.rows;

// The bytes of the largest element of any dtype in the table.
inline constexpr std::size_t kMaxElementSize = [] {
  std::size_t largest = 0;
  for (const DTypeTraits& row : detail::dtypes::kTable.rows) {
    if (row.size > largest) largest = row.size;
  }
  return largest;
}();

namespace detail::dtypes {
template <std::size_t kNumber, class... Types>
std::tuple_element<kNumber, std::tuple<Types...>> type_in_row(const Table<Types...>& table);
}  // namespace detail::dtypes

// The C++ type of a dtype's elements, or void: the inverse of kDTypeOf.
template <DType kDType>
using ElementType = typename decltype(detail::dtypes::type_in_row<static_cast<std::size_t>(kDType)>(
    detail::dtypes::kTable))::type;

// The dtype that numbers of both dtypes take together: the one of higher promotion rank, or `a` on
// a tie. kInvalid gives way to every number, so it can begin a fold.
constexpr DType promote(DType a, DType b) {
  return traits_of(b).promotion_rank > traits_of(a).promotion_rank ? b : a;
}

// The dtype whose kernels compute this one: float32 for the 16-bit floats, int32 for int8, int16
// and uint16, int64 for uint32, and otherwise the dtype itself.
constexpr DType widened(DType dtype) {
  const std::int32_t wide = traits_of(dtype).widened;
  return wide != 0 ? static_cast<DType>(wide) : dtype;
}

template <class T>
concept NarrowFloat = std::same_as<T, Float16> || std::same_as<T, BFloat16>;
template <class T>
concept ComplexNumber =
    std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;
template <class T>
concept QuantizedInteger = traits_of(kDTypeOf<T>).category == DTypeCategory::kQuantized;

// The element as a type that C++ can compare and compute with.
template <class T>
auto plain_value(T element) {
  if constexpr (NarrowFloat<T>) {
    return static_cast<float>(element);
  } else if constexpr (QuantizedInteger<T>) {
    return element.value;
  } else {
    return element;
  }
}

// The dtype that NumPy calls `code`, such as "f4", whether or not tensors can hold it. kInvalid if
// there is none.
DType dtype_from_numpy_code(std::string_view code);

}  // namespace kiln
