/// \file
/// The float32 loops of softmax and layer norm over many rows, and of their gradients. Each goes
/// through a few rows stage by stage, so that one row's sum need not wait for the last row's.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// Rows become `(x - mean) / sqrt(variance + epsilon) * scale + offset`.
struct LayerNorm {
  int64_t columns = 0;
  float epsilon = 0;
  bool centers = true;            ///< If not, the mean counts as 0, which gives an RMS norm.
  const float* scale = nullptr;   ///< One value a column, or null.
  const float* offset = nullptr;  ///< Likewise.
};

/// A result may have the address of any operand of its size. No row is empty.
struct RowKernels {
  void (*softmax)(const float* logits, int64_t rows, int64_t columns, float* result);
  /// The gradient of the logits, from their softmax and its gradient.
  void (*softmax_gradient)(const float* softmax, const float* gradient, int64_t rows,
                           int64_t columns, float* result);

  void (*layer_norm)(const LayerNorm& norm, const float* x, int64_t rows, float* result);
  /// The gradient of `x`. Unless `scale_sums` is null, the rows' terms of
  /// `gradient * (x - mean) / sqrt(variance + epsilon)` are added to it.
  void (*layer_norm_gradient)(const LayerNorm& norm, const float* x, const float* gradient,
                              int64_t rows, float* result, float* scale_sums);
};
KILN_DECLARE_KERNELS(RowKernels)

}  // namespace kiln::kernels
