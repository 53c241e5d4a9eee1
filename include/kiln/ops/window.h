/// \file
/// How a window slides over an image, for convolutions and pooling.
#pragma once

#include <cstdint>

namespace kiln {

/// What a window does at an image's edges.
enum class Padding : std::uint8_t {
  kValid,     ///< It stays inside the image.
  kSame,      ///< The output has `ceil(size / stride)` positions. Odd padding goes at the end.
  kExplicit,  ///< The image is padded by the option `explicit_paddings`.
};

/// The order of an image's dimensions.
enum class DataFormat : std::uint8_t {
  kNHWC,  ///< Batch, height, width, channels. Kernels work in this order.
  kNCHW,  ///< Batch, channels, height, width. It costs a transpose each way.
};

/// A window's size, stride or dilation: `2` for both directions, or `{height, width}`.
struct Size2D {
  /// The same in both directions.
  constexpr Size2D(std::int64_t both) : height(both), width(both) {}
  /// One for each direction.
  constexpr Size2D(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}

  std::int64_t height;  ///< Down the image.
  std::int64_t width;   ///< Across the image.
};

/// The rows and columns that Padding::kExplicit adds around an image.
struct ExplicitPaddings {
  std::int64_t top = 0;     ///< Rows before the first.
  std::int64_t bottom = 0;  ///< Rows after the last.
  std::int64_t left = 0;    ///< Columns before the first.
  std::int64_t right = 0;   ///< Columns after the last.
};

}  // namespace kiln
