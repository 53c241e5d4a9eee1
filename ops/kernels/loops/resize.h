/// \file
/// Resampling the rows of NHWC images.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/float_loops.h"
#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// A position between two pixels: lower + (upper - lower) * fraction.
struct Between {
  int32_t lower;
  int32_t upper;
  float fraction;
};

/// One term of a weighted sum of pixels or rows.
struct Tap {
  int32_t index;
  float weight;
};

/// Result i is the sum of the taps from starts[i] up to starts[i + 1].
struct TapLists {
  const int64_t* starts;
  const Tap* taps;
};

/// The loop for a float dtype.
template <class T>
struct ResizeLoops {
  /// Makes `count` results of `size` elements each, from items of that size in `source`.
  void (*weighted_sums)(const T* source, TapLists lists, int64_t count, int64_t size, T* result);
};

struct ResizeKernels {
  /// Makes `count` pixels from those of `row`.
  void (*interpolate_pixels)(const float* row, const Between* positions, int64_t count,
                             int64_t channels, float* result);
  /// Interpolates between two rows of `count` floats.
  void (*interpolate_rows)(const float* lower, const float* upper, float fraction, int64_t count,
                           float* result);
  /// Interpolates between two rows laid out as [channels][count], and writes the first of the
  /// largest channels of each pixel. There are fewer than 2^24 channels.
  void (*largest_channels)(const float* lower, const float* upper, float fraction, int64_t count,
                           int64_t channels, float* result);
  ResizeLoops<float> float32;
  ResizeLoops<double> float64;
};
KILN_DECLARE_KERNELS(ResizeKernels)

}  // namespace kiln::kernels
