/// \file
/// Convolutions. As in TensorFlow, the filter is not flipped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of the two-dimensional convolutions.
struct Conv2DOptions {
  Size2D strides = 1;                                  ///< The distance between windows.
  Padding padding = Padding::kValid;                   ///< What happens at the edges.
  std::optional<ExplicitPadding> explicit_paddings{};  ///< If set, it replaces `padding`.
  DataFormat data_format = DataFormat::kNHWC;          ///< Of the input and the result.
  Size2D dilations = 1;                                ///< The distance between a window's taps.
  std::string name{};                                  ///< The node's name.
};

/// Convolves `[batch, height, width, channels]` with `[filter_height, filter_width, in, out]`.
/// If `channels` is a multiple of `in`, each group of `in` channels makes its share of `out`.
///
///     conv2d(images, filter, {.strides = 2, .padding = Padding::kSame})
Output conv2d(const Operand& input, const Operand& filter, const Conv2DOptions& options = {},
              Location where = Location::here());

/// The options of conv1d().
struct Conv1DOptions {
  std::int64_t stride = 1;                     ///< The distance between windows.
  Padding padding = Padding::kValid;           ///< What happens at the ends.
  DataFormat data_format = DataFormat::kNHWC;  ///< kNCHW means `[batch, channels, width]`.
  std::int64_t dilation = 1;                   ///< The distance between a window's taps.
  std::string name{};                          ///< The result's name.
};

/// Convolves `[batch, width, in]` with `[filter_width, in, out]`.
Output conv1d(const Operand& input, const Operand& filter, const Conv1DOptions& options = {},
              Location where = Location::here());

/// The options of atrous_conv2d().
struct AtrousConv2DOptions {
  Padding padding = Padding::kValid;  ///< What happens at the edges.
  std::string name{};                 ///< The node's name.
};

/// conv2d() with the filter's taps `rate` pixels apart.
Output atrous_conv2d(const Operand& input, const Operand& filter, std::int64_t rate,
                     const AtrousConv2DOptions& options = {}, Location where = Location::here());

/// The transpose of conv2d(), also called deconvolution: the gradient for an image of
/// `output_shape`, given that `input` is the gradient of its convolution with these options. So the
/// filter is `[filter_height, filter_width, out, in]`.
Output conv2d_transpose(const Operand& input, const Operand& filter, const Operand& output_shape,
                        const Conv2DOptions& options = {}, Location where = Location::here());

/// Convolves each channel on its own with `[filter_height, filter_width, channels, multiplier]`.
/// Channel `c` makes the `multiplier` output channels from `c * multiplier` on.
Output depthwise_conv2d(const Operand& input, const Operand& filter,
                        const Conv2DOptions& options = {}, Location where = Location::here());

/// depthwise_conv2d() with these options, then conv2d() with `[1, 1, channels * multiplier, out]`.
Output separable_conv2d(const Operand& input, const Operand& depthwise_filter,
                        const Operand& pointwise_filter, const Conv2DOptions& options = {},
                        Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
