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

// The dtype that NumPy calls `code`, such as "f4", whether or not tensors can hold it. kInvalid if
// there is none.
DType dtype_from_numpy_code(std::string_view code);

}  // namespace kiln
