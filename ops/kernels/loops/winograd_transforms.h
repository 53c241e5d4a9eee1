/// \file
/// The transforms of Winograd's F(4x4, 3x3). ops/kernels/winograd.h explains and drives them.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"
#include "ops/kernels/loops/tile.h"

namespace kiln::kernels {

/// A patch of 6 x 6 inputs gives 4 x 4 outputs, through one product at each of 36 points.
inline constexpr int kWinogradInput = 6;
inline constexpr int kWinogradOutput = 4;
inline constexpr int kWinogradPoints = kWinogradInput * kWinogradInput;

/// Where the outputs of a patch lie.
struct WinogradPatch {
  int64_t origin;  ///< Pixel (y, x) starts at `origin + y * row_stride + x * pixel_stride`.
  int64_t row_stride;
  int64_t pixel_stride;
  int height;  ///< Less than kWinogradOutput at the edge of the image.
  int width;
};

/// In each transform, the values at successive points are `point_stride` floats apart.
struct WinogradKernels {
  /// Transforms `channels` floats at each of 6 x 6 `pixels`. Those of the next patch, `next_patch`
  /// floats further on, are prefetched.
  void (*transform_input)(const float* const* pixels, int64_t next_patch, int64_t channels,
                          float* points, int64_t point_stride);

  /// Transforms `count` floats, a whole number of vectors, at each of the 3 x 3 `taps`. These may
  /// be the first nine of the points.
  void (*transform_filter)(const float* taps, int64_t tap_stride, int64_t count, float* points,
                           int64_t point_stride);

  /// Transforms `channels` sums at each point into a patch of outputs, through the epilogue.
  void (*transform_output)(const float* points, int64_t point_stride, int64_t channels,
                           const Epilogue& epilogue, float* out, const WinogradPatch& patch);

  /// The transpose of transform_output, from the gradient of the outputs.
  void (*transform_output_gradient)(const float* gradient, const WinogradPatch& patch,
                                    int64_t channels, float* points, int64_t point_stride);

  /// The transpose of transform_filter, for any `count`.
  void (*transform_filter_gradient)(const float* points, int64_t point_stride, int64_t count,
                                    float* taps, int64_t tap_stride);
};
KILN_DECLARE_KERNELS(WinogradKernels)

}  // namespace kiln::kernels
