/// \file
/// How a convolution's or a pool's window moves over an image.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace kiln::ops {

/// What a window does at the edges of an image.
enum class Padding : std::uint8_t {
  kValid,  ///< It stays inside, so the output is smaller.
  kSame,   ///< It may stick out, so that the output has `ceil(size / stride)` pixels each way.
};

/// The rows and columns of zeros around an image.
struct ExplicitPadding {
  std::int64_t top = 0;     ///< Rows above.
  std::int64_t bottom = 0;  ///< Rows below.
  std::int64_t left = 0;    ///< Columns before.
  std::int64_t right = 0;   ///< Columns after.
};

/// The order of an image tensor's dimensions. Kiln computes in kNHWC, and transposes the other.
enum class DataFormat : std::uint8_t {
  kNHWC,  ///< Batch, height, width, channels.
  kNCHW,  ///< Batch, channels, height, width.
};

/// A window's size, stride or dilation: `2` for both directions, or `{height, width}`.
struct Size2D {
  /// The same in both directions.
  constexpr Size2D(std::int64_t both) : height(both), width(both) {}
  /// One for each direction.
  constexpr Size2D(std::int64_t height, std::int64_t width) : height(height), width(width) {}

  std::int64_t height;  ///< Down the image.
  std::int64_t width;   ///< Across the image.
};

}  // namespace kiln::ops

#pragma GCC visibility pop
