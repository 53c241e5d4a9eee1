/// \file
/// Reductions of a float32 matrix along either axis.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// Reduces a matrix whose rows begin `stride` elements apart. It has at least one row and column.
using ReduceLoop = void (*)(void* out, const void* in, int64_t rows, int64_t columns,
                            int64_t stride);

/// One reduction, both ways.
struct ReduceLoops {
  ReduceLoop each_row;     ///< Gives one result a row.
  ReduceLoop each_column;  ///< Gives one result a column.
};

/// Gives the index of the first extreme element of each of `rows` contiguous rows. NaN is passed
/// over, and a row with nothing else gives 0.
using ArgLoop = void (*)(int64_t* out, const float* in, int64_t rows, int64_t columns);

/// `max` and `min` give NaN if an element is NaN.
struct ReduceKernels {
  ReduceLoops sum, product, max, min, sum_of_squares;
  ArgLoop argmax, argmin;
};
KILN_DECLARE_KERNELS(ReduceKernels)

}  // namespace kiln::kernels
