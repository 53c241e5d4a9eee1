// Which pixels of an image, along one axis, make each pixel of its resized form. Positions are
// computed in float32, as TensorFlow's are, since their rounding decides which pixels are taken.
//
// Resizing 2 pixels to 4 has the scale 0.5. The output pixels lie at 0, 0.5, 1 and 1.5 in the
// input; with half_pixel_centers at -0.25, 0.25, 0.75 and 1.25; and with align_corners at 0, 1/3,
// 2/3, 1.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernels/loops/resize.h"
#include "runtime/op/attrs.h"

namespace kiln {

// The longest side that can be resized: past it, float32 cannot tell the pixels apart.
inline constexpr std::int64_t kMaxImageSide = std::int64_t{1} << 24;

// One axis of a resize. Both sizes are between 1 and kMaxImageSide.
struct ResizeAxis {
  // Reads "align_corners", and "half_pixel_centers" if it is there.
  ResizeAxis(const Attrs& attrs, std::int64_t input_size, std::int64_t output_size);

  // Where an output pixel is in the input.
  float position(std::int64_t pixel) const;
  // The index of the input pixel nearest to `pixel`, a whole number that may be outside.
  std::int32_t clamp(float pixel) const;

  std::int64_t input;
  std::int64_t output;
  bool align_corners;
  bool half_pixel_centers;
  float scale;  // Input pixels to an output pixel.
};

// A sparse matrix: each result is a weighted sum of pixels.
class Weights {
 public:
  // Adds a term to the result that is being described.
  void add(std::int32_t index, float weight) { taps_.push_back({index, weight}); }
  void end_result() { starts_.push_back(static_cast<std::int64_t>(taps_.size())); }

  // What carries a gradient from the results back to the `pixels` that they were made from.
  Weights transposed(std::int64_t pixels) const;

  // The results from `first` on.
  kernels::TapLists lists(std::int64_t first = 0) const {
    return {starts_.data() + first, taps_.data()};
  }
  std::int64_t tap_count() const { return starts_.back(); }

 private:
  std::vector<std::int64_t> starts_{0};
  std::vector<kernels::Tap> taps_;
};

std::vector<kernels::Between> linear_positions(const ResizeAxis& axis);
std::vector<std::int32_t> nearest_pixels(const ResizeAxis& axis);

Weights linear_weights(const ResizeAxis& axis);
Weights nearest_weights(const ResizeAxis& axis);
Weights cubic_weights(const ResizeAxis& axis);
Weights area_weights(const ResizeAxis& axis);

}  // namespace kiln
