/// \file
/// For the families of kernels that have the same loops for both float dtypes.
#pragma once

#include <type_traits>

namespace kiln::kernels {

/// The member `float32` or `float64` of a family's table.
template <class T, class Table>
const auto& loops_for(const Table& kernels) {
  if constexpr (std::is_same_v<T, float>) {
    return kernels.float32;
  } else {
    static_assert(std::is_same_v<T, double>);
    return kernels.float64;
  }
}

}  // namespace kiln::kernels
