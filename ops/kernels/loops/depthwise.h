/// \file
/// The hot loop of depthwise convolutions with the usual filters. ops/kernels/depthwise_block.h
/// drives it.
///
/// It keeps the sums of several neighbouring output pixels in registers, one vector of channels
/// each. An input pixel is loaded once, and added to every sum whose window holds it. So 8 outputs
/// of a filter 5 wide take 17 loads for 40 multiply-adds.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"
#include "ops/kernels/loops/tile.h"

namespace kiln::kernels {

/// The most rows of a filter.
inline constexpr int kMaxDepthwiseRows = 16;

/// One row of output pixels, for some of the channels.
struct DepthwiseRow {
  const float* rows[kMaxDepthwiseRows];  ///< Those under the filter that are inside the image.
  int row_count;
  int64_t in_width;
  int64_t in_stride;  ///< Between pixels.
  int64_t pad;        ///< The pixels of zeros on the left.

  const float* weights;   ///< Those of the first tap for `rows[0]`.
  int64_t weight_stride;  ///< Between taps.
  int64_t channels;       ///< At least one vector.

  float* out;  ///< Pixel `x` starts at `out[origin + x * out_stride]`.
  int64_t origin;
  int64_t out_width;
  int64_t out_stride;
  const Epilogue* epilogue;
};

using DepthwiseLoop = void (*)(const DepthwiseRow& row);

struct DepthwiseKernels {
  /// The loop for a filter's width and stride, and rows of `out_width`; null if there is none.
  DepthwiseLoop (*loop_for)(int64_t taps, int64_t stride, int64_t out_width);
};
KILN_DECLARE_KERNELS(DepthwiseKernels)

}  // namespace kiln::kernels
