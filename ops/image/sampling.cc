#include "ops/image/sampling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace kiln {
namespace {

// Keys's cubic, with the parameter `a`, for a pixel at `distance`, which is at most 2.
float cubic(double a, double distance) {
  if (distance <= 1) {
    return static_cast<float>((((a + 2) * distance - (a + 3)) * distance * distance) + 1);
  }
  return static_cast<float>(a * (((distance - 5) * distance + 8) * distance - 4));
}

}  // namespace

ResizeAxis::ResizeAxis(const Attrs& attrs, std::int64_t input_size, std::int64_t output_size)
    : input(input_size),
      output(output_size),
      align_corners(attrs.get_bool("align_corners")),
      half_pixel_centers(attrs.has("half_pixel_centers") && attrs.get_bool("half_pixel_centers")),
      scale(align_corners && input > 1 && output > 1
                ? static_cast<float>(input - 1) / static_cast<float>(output - 1)
                : static_cast<float>(input) / static_cast<float>(output)) {}

float ResizeAxis::position(std::int64_t pixel) const {
  const auto at = static_cast<float>(pixel);
  return half_pixel_centers ? ((at + 0.5F) * scale) - 0.5F : at * scale;
}

std::int32_t ResizeAxis::clamp(float pixel) const {
  return static_cast<std::int32_t>(std::clamp(pixel, 0.0F, static_cast<float>(input - 1)));
}

Weights Weights::transposed(std::int64_t pixels) const {
  Weights result;
  result.starts_.assign(pixels + 1, 0);
  for (const kernels::Tap& tap : taps_) ++result.starts_[tap.index + 1];
  std::partial_sum(result.starts_.begin(), result.starts_.end(), result.starts_.begin());
  result.taps_.resize(taps_.size());
  std::vector<std::int64_t> next = result.starts_;
  for (std::size_t from = 0; from + 1 < starts_.size(); ++from) {
    for (std::int64_t i = starts_[from]; i < starts_[from + 1]; ++i) {
      result.taps_[next[taps_[i].index]++] = {static_cast<std::int32_t>(from), taps_[i].weight};
    }
  }
  return result;
}

std::vector<kernels::Between> linear_positions(const ResizeAxis& axis) {
  std::vector<kernels::Between> positions(axis.output);
  for (std::int64_t i = 0; i < axis.output; ++i) {
    const float at = axis.position(i);
    positions[i] = {axis.clamp(std::floor(at)), axis.clamp(std::ceil(at)), at - std::floor(at)};
  }
  return positions;
}

std::vector<std::int32_t> nearest_pixels(const ResizeAxis& axis) {
  std::vector<std::int32_t> pixels(axis.output);
  for (std::int64_t i = 0; i < axis.output; ++i) {
    const float at = (static_cast<float>(i) + (axis.half_pixel_centers ? 0.5F : 0.0F)) * axis.scale;
    pixels[i] = axis.clamp(axis.align_corners ? std::round(at) : std::floor(at));
  }
  return pixels;
}

Weights linear_weights(const ResizeAxis& axis) {
  Weights weights;
  for (const kernels::Between& position : linear_positions(axis)) {
    weights.add(position.lower, 1 - position.fraction);
    weights.add(position.upper, position.fraction);
    weights.end_result();
  }
  return weights;
}

Weights nearest_weights(const ResizeAxis& axis) {
  Weights weights;
  for (const std::int32_t pixel : nearest_pixels(axis)) {
    weights.add(pixel, 1);
    weights.end_result();
  }
  return weights;
}

// With half-pixel centres, TensorFlow uses another cubic, and leaves out what is past the edge
// where otherwise it repeats the edge.
Weights cubic_weights(const ResizeAxis& axis) {
  constexpr float kSubdivisions =
      1024;  // TensorFlow rounds a position to one of this many in a pixel.
  const double a = axis.half_pixel_centers ? -0.5 : -0.75;
  Weights weights;
  for (std::int64_t i = 0; i < axis.output; ++i) {
    const float whole = std::floor(axis.position(i));
    const float fraction = std::rint((axis.position(i) - whole) * kSubdivisions) / kSubdivisions;
    std::array<kernels::Tap, 4> taps{};
    float total = 0;
    for (int k = 0; k < 4; ++k) {
      const auto offset = static_cast<float>(k - 1);
      const std::int32_t pixel = axis.clamp(whole + offset);
      const bool left_out = axis.half_pixel_centers && static_cast<float>(pixel) != whole + offset;
      taps[k] = {pixel, left_out ? 0 : cubic(a, std::abs(offset - fraction))};
      total += taps[k].weight;
    }
    const float scale = axis.half_pixel_centers && total != 0 ? 1 / total : 1;
    for (const kernels::Tap& tap : taps) weights.add(tap.index, tap.weight * scale);
    weights.end_result();
  }
  return weights;
}

Weights area_weights(const ResizeAxis& axis) {
  Weights weights;
  for (std::int64_t i = 0; i < axis.output; ++i) {
    const float begin = axis.position(i);
    const float end = axis.position(i + 1);
    const auto last = static_cast<std::int64_t>(std::ceil(end));
    for (auto pixel = static_cast<std::int64_t>(begin); pixel < last; ++pixel) {
      const auto edge = static_cast<float>(pixel);
      const bool within_one_pixel = edge < begin && edge + 1 > end;
      const float covered = std::min(edge + 1, end) - std::max(edge, begin);
      weights.add(axis.clamp(edge), within_one_pixel ? 1 : covered / axis.scale);
    }
    weights.end_result();
  }
  return weights;
}

}  // namespace kiln
