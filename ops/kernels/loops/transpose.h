/// \file
/// Transposing matrices of four-byte elements.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// Transposition in registers. It only moves bits, so it serves int32 too.
struct TransposeKernels {
  /// The side of the squares that it works in.
  int side;

  /// Sets `to[r * to_stride + c] = from[c * from_stride + r]`. Both `rows` and `columns` are at
  /// least `side`, and the two matrices do not overlap.
  void (*transpose)(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                    int64_t rows, int64_t columns);
};
KILN_DECLARE_KERNELS(TransposeKernels)

}  // namespace kiln::kernels
