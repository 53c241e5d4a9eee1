#include "ops/kernels/winograd_filter.h"

#include <algorithm>
#include <cmath>

#include "ops/kernels/loops/elementwise.h"

namespace kiln::kernels {
namespace {

// F(4x4, 3x3) has a loop of its own, since training transforms its filters in every run.
void pack_3x3_filter(Isa isa, const float* filter, int64_t in_channels, int64_t out_channels,
                     bool backward, float* packed, int64_t point_stride, const Workers& workers) {
  constexpr int kTaps = 9;
  constexpr int64_t kBand = 16;
  const Panels panels(isa);
  const int64_t width = panels.width();
  const auto transform = table<WinogradKernels>(isa).transform_filter;
  workers.run(divide_up(out_channels, width), [&](int64_t panel, int /*worker*/) {
    const int64_t column = panel * width;
    const int64_t columns = std::min(width, out_channels - column);
    for (int64_t row = 0; row < in_channels; row += kBand) {
      const int64_t rows = std::min(kBand, in_channels - row);
      // The packed taps are too large for the stack. So they are put where the first nine points
      // will be, and transformed in place.
      float* points = packed + column * in_channels + row * width;
      for (int tap = 0; tap < kTaps; ++tap) {
        const float* from =
            filter + (backward ? kTaps - 1 - tap : tap) * in_channels * out_channels;
        from += backward ? column * in_channels + row : row * out_channels + column;
        panels.pack(from, backward ? in_channels : out_channels, backward, rows, columns,
                    points + tap * point_stride, 0);
      }
      transform(points, point_stride, rows * width, points, point_stride);
    }
  });
}

// What a piece's tap adds to a point. The taps are the coefficients of a polynomial, whose value at
// the point is divided by the product of that point's distances from the others.
float weight_at(WinogradAxis method, int point, int tap) {
  constexpr double kPoints[] = {0, kWinogradA, -kWinogradA, kWinogradB, -kWinogradB};
  if (point + 1 == method.points()) return tap + 1 == method.piece_taps() ? 1 : 0;
  double weight = std::pow(kPoints[point], tap);
  for (const double other : kPoints) {
    if (other != kPoints[point]) weight /= kPoints[point] - other;
  }
  return static_cast<float>(weight);
}

// Adds one tap's share to a band of a panel, at every point.
void add_tap_to_points(WinogradSize size, Isa isa, int tap_y, int tap_x, const float* tap,
                       int64_t floats, float* points, int64_t point_stride, float* spare) {
  const ElementwiseKernels& loops = table<ElementwiseKernels>(isa);
  for (int y = 0; y < size.y.points(); ++y) {
    for (int x = 0; x < size.x.points(); ++x) {
      const float weight = weight_at(size.y, y, tap_y) * weight_at(size.x, x, tap_x);
      if (weight == 0) continue;
      float* point = points + (y * size.x.points() + x) * point_stride;
      loops.mul(spare, tap, &weight, nullptr, floats, /*repeated=*/2);
      loops.add(point, point, spare, nullptr, floats, 0);
    }
  }
}

void pack_any_filter(const ConvShape& shape, WinogradSize size, Isa isa, const float* filter,
                     float* packed, int64_t point_stride, const Workers& workers) {
  constexpr int64_t kBandFloats = 1024;
  const Panels panels(isa);
  const int64_t width = panels.width();
  const int64_t depth = size.pieces(shape) * shape.in_channels;
  workers.run(divide_up(shape.out_channels, width), [&](int64_t panel, int /*worker*/) {
    const int64_t column = panel * width;
    for (int point = 0; point < size.points(); ++point) {
      std::fill_n(packed + point * point_stride + column * depth, depth * width, 0.0F);
    }
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      const auto y = std::div(tap / shape.x.taps, int64_t{size.y.piece_taps()});
      const auto x = std::div(tap % shape.x.taps, int64_t{size.x.piece_taps()});
      const int64_t first_row = (y.quot * size.x.pieces(shape.x) + x.quot) * shape.in_channels;
      for (int64_t row = 0; row < shape.in_channels; row += kBandFloats / width) {
        const int64_t rows = std::min(kBandFloats / width, shape.in_channels - row);
        float band[kBandFloats];
        float spare[kBandFloats];
        panels.pack(filter + (tap * shape.in_channels + row) * shape.out_channels + column,
                    shape.out_channels, false, rows, std::min(width, shape.out_channels - column),
                    band, 0);
        add_tap_to_points(size, isa, static_cast<int>(y.rem), static_cast<int>(x.rem), band,
                          rows * width, packed + column * depth + (first_row + row) * width,
                          point_stride, spare);
      }
    }
  });
}

}  // namespace

int64_t winograd_point_floats(const ConvShape& shape, WinogradSize size, Isa isa) {
  return spread_stride(
      Panels(isa).floats(size.pieces(shape) * shape.in_channels, shape.out_channels));
}

void pack_winograd_filter(const ConvShape& shape, WinogradSize size, Isa isa, const float* filter,
                          bool backward, float* packed, const Workers& workers) {
  const int64_t point_stride = winograd_point_floats(shape, size, isa);
  if (size == WinogradSize{} && shape.y.taps == 3 && shape.x.taps == 3) {
    pack_3x3_filter(isa, filter, shape.in_channels, shape.out_channels, backward, packed,
                    point_stride, workers);
  } else {
    pack_any_filter(shape, size, isa, filter, packed, point_stride, workers);
  }
}

}  // namespace kiln::kernels
