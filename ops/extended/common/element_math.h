// Arithmetic on elements whose dtype is known only at run time, so that a kernel which mostly
// follows indices is compiled once for all dtypes. Integers wrap around.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/tensor/dtype_set.h"

namespace kiln {

inline constexpr DTypeSet kRealAndComplex = kNumbers | kComplexes;

struct ElementMath {
  // Throws InvalidArgumentError for a dtype that is not in kRealAndComplex.
  static const ElementMath& of(DType dtype);

  // x = x OP y.
  using Update = void (*)(std::byte* x, const std::byte* y);

  std::size_t size = 0;  // Of an element, in bytes.
  const std::byte* zero = nullptr;
  const std::byte* one = nullptr;
  Update add = nullptr;
  Update multiply = nullptr;
  Update divide = nullptr;   // Rounds integers towards zero, and refuses to divide them by zero.
  Update maximum = nullptr;  // This and the next are null for complex numbers.
  Update minimum = nullptr;
  void (*conjugate)(std::byte* x) = nullptr;
  double (*magnitude)(const std::byte* x) = nullptr;
  double (*real_part)(const std::byte* x) = nullptr;
  // totals[i] += factor * row[i]. The two rows must not overlap.
  void (*add_scaled_row)(std::byte* totals, const std::byte* factor, const std::byte* row,
                         std::int64_t count) = nullptr;
};

}  // namespace kiln
