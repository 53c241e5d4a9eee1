/// \file
/// The transforms of Winograd's method. ops/kernels/winograd.h explains and drives them.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"
#include "ops/kernels/loops/tile.h"

namespace kiln::kernels {

/// A patch of 6 x 6 inputs gives 4 x 4 outputs, through one product at each of 36 points.
inline constexpr int kWinogradInput = 6;
inline constexpr int kWinogradOutput = 4;
inline constexpr int kWinogradPoints = kWinogradInput * kWinogradInput;

/// The method evaluates polynomials at six points: 0, a, -a, b, -b and infinity. With a below 1 and
/// b above, the coefficients stay near 1, and so round less than with the textbook's 1 and 2. Both
/// are exact in binary.
inline constexpr float kWinogradA = 0.625F;
inline constexpr float kWinogradB = 1.5F;

/// Where the outputs of a patch lie.
struct WinogradPatch {
  int64_t origin;  ///< Pixel (y, x) starts at `origin + y * row_stride + x * pixel_stride`.
  int64_t row_stride;
  int64_t pixel_stride;
  int height;  ///< Less than a whole patch at the edge of the image.
  int width;
};

/// In each transform, the values at successive points are `point_stride` floats apart.
struct WinogradKernels {
  /// Transforms `channels` floats at each of the `pixels`. Those of the next patch, `next_patch`
  /// floats further on, are prefetched.
  using Input = void (*)(const float* const* pixels, int64_t next_patch, int64_t channels,
                         float* points, int64_t point_stride);
  /// Transforms `channels` sums at each point into a patch of outputs, through the epilogue.
  using Output = void (*)(const float* points, int64_t point_stride, int64_t channels,
                          const Epilogue& epilogue, float* out, const WinogradPatch& patch);

  /// For 6 x 6 pixels, and for a line of 6.
  Input transform_input, transform_input_line;
  /// For 4 x 4 and 3 x 3 outputs, and for lines of 4 and 3, which are given as a patch's one row.
  Output transform_output, transform_small_output, transform_output_line, transform_short_line;

  /// Transforms `count` floats, a whole number of vectors, at each of the 3 x 3 `taps`. These may
  /// be the first nine of the points.
  void (*transform_filter)(const float* taps, int64_t tap_stride, int64_t count, float* points,
                           int64_t point_stride);

  /// The transpose of transform_output, from the gradient of the outputs.
  void (*transform_output_gradient)(const float* gradient, const WinogradPatch& patch,
                                    int64_t channels, float* points, int64_t point_stride);

  /// The transpose of transform_filter, for any `count`.
  void (*transform_filter_gradient)(const float* points, int64_t point_stride, int64_t count,
                                    float* taps, int64_t tap_stride);
};
KILN_DECLARE_KERNELS(WinogradKernels)

}  // namespace kiln::kernels
