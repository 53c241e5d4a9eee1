/// \file
/// Convolutions and pooling over volumes, such as videos and scans, and the rarer pools of images.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The order of a volume's dimensions. Kiln computes in kNDHWC, and transposes the other.
enum class VolumeFormat : std::uint8_t {
  kNDHWC,  ///< Batch, depth, height, width, channels.
  kNCDHW,  ///< Batch, channels, depth, height, width.
};

/// A window's size, stride or dilation: `2` for all directions, or `{depth, height, width}`.
struct Size3D {
  /// The same in all directions.
  constexpr Size3D(std::int64_t all) : depth(all), height(all), width(all) {}
  /// One for each direction.
  constexpr Size3D(std::int64_t depth, std::int64_t height, std::int64_t width)
      : depth(depth), height(height), width(width) {}

  std::int64_t depth;   ///< From plane to plane.
  std::int64_t height;  ///< Down a plane.
  std::int64_t width;   ///< Across a plane.
};

/// The options of conv3d() and conv3d_transpose().
struct Conv3DOptions {
  Size3D strides = 1;                               ///< The distance between windows.
  Padding padding = Padding::kValid;                ///< What happens at the edges.
  VolumeFormat data_format = VolumeFormat::kNDHWC;  ///< Of the input and the result.
  Size3D dilations = 1;                             ///< The distance between a window's taps.
  std::string name{};                               ///< The node's name.
};

/// Convolves `[batch, depth, height, width, channels]` with `[filter_depth, filter_height,
/// filter_width, in, out]`. If `channels` is a multiple of `in`, each group of `in` channels makes
/// its share of `out`.
///
///     conv3d(video, filter, {.strides = {1, 2, 2}, .padding = Padding::kSame})
Output conv3d(const Operand& input, const Operand& filter, const Conv3DOptions& options = {},
              Location where = Location::here());

/// The transpose of conv3d(): the gradient for a volume of `output_shape`, given that `input` is
/// the gradient of its convolution with these options. So the filter ends in `[out, in]`.
Output conv3d_transpose(const Operand& input, const Operand& filter, const Operand& output_shape,
                        const Conv3DOptions& options = {}, Location where = Location::here());

/// The options of max_pool3d() and avg_pool3d().
struct Pool3DOptions {
  VolumeFormat data_format = VolumeFormat::kNDHWC;  ///< Of the input and the result.
  std::string name{};                               ///< The node's name.
};

/// The largest value in each window. As in TensorFlow on a CPU, every value within 1e-5 of the
/// largest gets the window's whole gradient.
Output max_pool3d(const Operand& input, Size3D ksize, Size3D strides, Padding padding,
                  const Pool3DOptions& options = {}, Location where = Location::here());

/// The mean of each window, without the padding.
Output avg_pool3d(const Operand& input, Size3D ksize, Size3D strides, Padding padding,
                  const Pool3DOptions& options = {}, Location where = Location::here());

/// The options of max_pool_with_argmax().
struct MaxPoolWithArgmaxOptions {
  DType output_dtype = DType::kInt64;   ///< Of `argmax`: int32 or int64.
  bool include_batch_in_index = false;  ///< Whether an index counts from the first image.
  std::string name{};                   ///< The node's name.
};

/// What max_pool_with_argmax() returns. Both tensors have the same shape.
struct MaxPoolWithArgmaxResult {
  Output output;  ///< The largest value in each window.
  Output argmax;  ///< Where the first such value is: `(y * width + x) * channels + channel`.
};

/// max_pool() of NHWC images that also says where each value came from.
MaxPoolWithArgmaxResult max_pool_with_argmax(const Operand& input, Size2D ksize, Size2D strides,
                                             Padding padding,
                                             const MaxPoolWithArgmaxOptions& options = {},
                                             Location where = Location::here());

/// The options of fractional_max_pool() and fractional_avg_pool().
struct FractionalPoolOptions {
  bool pseudo_random = false;  ///< Spreads the longer cells evenly, instead of shuffling them.
  bool overlapping = false;    ///< Whether a cell also has the first row and column of the next.
  /// With a seed, every run cuts the images in the same places.
  std::optional<std::int64_t> seed{};
  std::string name{};  ///< The node's name.
};

/// What a fractional pool returns.
struct FractionalPoolResult {
  Output output;                ///< One value for each cell and channel.
  Output row_pooling_sequence;  ///< int64: the first row of each cell, and then the height.
  Output col_pooling_sequence;  ///< int64: the first column of each cell, and then the width.
};

/// Cuts NHWC images at random into `floor(height / row_ratio)` by `floor(width / col_ratio)` cells,
/// whose sides differ by at most one pixel, and takes the largest value of each.
FractionalPoolResult fractional_max_pool(const Operand& value, double row_ratio, double col_ratio,
                                         const FractionalPoolOptions& options = {},
                                         Location where = Location::here());

/// Like fractional_max_pool(), but takes the mean of each cell.
FractionalPoolResult fractional_avg_pool(const Operand& value, double row_ratio, double col_ratio,
                                         const FractionalPoolOptions& options = {},
                                         Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
