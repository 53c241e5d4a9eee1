// The convolutional layers: plain, transposed and depthwise.
#include <algorithm>
#include <limits>

#include "kiln/layers.h"
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/conv.h"
#include "ops/train/layer.h"

namespace kiln::layers {
namespace {

// Checks the input and the window, and returns the input's number of channels.
std::int64_t image_channels(const Layer& layer, const Output& inputs, ops::Size2D kernel_size,
                            const ops::Conv2DOptions& window) {
  layer.check(inputs.shape().rank() == 4, "takes images of rank 4, not ", inputs.shape());
  const auto check_positive = [&](ops::Size2D size, const char* what) {
    layer.check(size.height > 0 && size.width > 0, "needs ", what, ", not ", size.height, " x ",
                size.width);
  };
  check_positive(kernel_size, "a positive kernel size");
  check_positive(window.strides, "positive strides");
  check_positive(window.dilations, "positive dilations");
  return layer.channels(inputs, window.data_format == ops::DataFormat::kNCHW ? 1 : 3);
}

std::int64_t positive(const Layer& layer, std::int64_t count, const char* what) {
  layer.check(count > 0, "needs a positive number for ", what, ", not ", count);
  return count;
}

template <class Options>
ops::Conv2DOptions window_of(const Options& options) {
  return {.strides = options.strides,
          .padding = options.padding,
          .data_format = options.data_format,
          .dilations = options.dilations};
}

// The shape that Keras gives a transposed convolution's result.
Operand transposed_shape(const Layer& layer, const Output& inputs, std::int64_t filters,
                         ops::Size2D kernel_size, const ops::Conv2DOptions& window) {
  const auto grown = [&](int axis, std::int64_t taps, std::int64_t stride, std::int64_t dilation) {
    constexpr std::int64_t kLargest = std::numeric_limits<std::int32_t>::max();
    const std::int64_t size = inputs.shape()[axis];
    layer.check(std::max({size, taps, stride, dilation}) <= kLargest, "has a size past ", kLargest);
    const std::int64_t reach = ((taps - 1) * dilation) + 1;
    const std::int64_t extra =
        window.padding == ops::Padding::kValid ? std::max<std::int64_t>(reach - stride, 0) : 0;
    return size != kAny ? Operand((size * stride) + extra)
                        : Operand((ops::shape(inputs)[axis] * stride) + extra);
  };
  const bool channels_first = window.data_format == ops::DataFormat::kNCHW;
  const int first = channels_first ? 2 : 1;
  const Operand batch = size_of_axis(inputs, 0);
  const Operand height =
      grown(first, kernel_size.height, window.strides.height, window.dilations.height);
  const Operand width =
      grown(first + 1, kernel_size.width, window.strides.width, window.dilations.width);
  if (channels_first) return {batch, filters, height, width};
  return {batch, height, width, filters};
}

}  // namespace

Output conv2d(const Output& inputs, std::int64_t filters, ops::Size2D kernel_size,
              const Conv2DOptions& options, Location where) {
  const Layer layer("conv2d", {"kernel"}, {inputs}, options.name, where);
  const ops::Conv2DOptions window = window_of(options);
  const std::int64_t channels = image_channels(layer, inputs, kernel_size, window);
  const Weights weights(layer, inputs.dtype(), options);
  const Variable kernel = weights.kernel(
      {kernel_size.height, kernel_size.width, channels, positive(layer, filters, "filters")});
  return layer.finish(
      weights.add_bias(ops::conv2d(inputs, kernel, window), filters, options.data_format));
}

Output conv2d_transpose(const Output& inputs, std::int64_t filters, ops::Size2D kernel_size,
                        const Conv2DOptions& options, Location where) {
  const Layer layer("conv2d_transpose", {"kernel"}, {inputs}, options.name, where);
  const ops::Conv2DOptions window = window_of(options);
  const std::int64_t channels = image_channels(layer, inputs, kernel_size, window);
  const Weights weights(layer, inputs.dtype(), options);
  const Variable kernel = weights.kernel(
      {kernel_size.height, kernel_size.width, positive(layer, filters, "filters"), channels});
  const Operand shape = transposed_shape(layer, inputs, filters, kernel_size, window);
  return layer.finish(weights.add_bias(ops::conv2d_transpose(inputs, kernel, shape, window),
                                       filters, options.data_format));
}

Output depthwise_conv2d(const Output& inputs, ops::Size2D kernel_size,
                        const DepthwiseConv2DOptions& options, Location where) {
  const Layer layer("depthwise_conv2d", {"kernel"}, {inputs}, options.name, where);
  const ops::Conv2DOptions window = window_of(options);
  const std::int64_t channels = image_channels(layer, inputs, kernel_size, window);
  const std::int64_t multiplier = positive(layer, options.depth_multiplier, "depth_multiplier");
  const Weights weights(layer, inputs.dtype(), options);
  const Variable kernel =
      weights.kernel({kernel_size.height, kernel_size.width, channels, multiplier});
  const Output product = ops::depthwise_conv2d(inputs, kernel, window);
  return layer.finish(weights.add_bias(product, channels * multiplier, options.data_format));
}

}  // namespace kiln::layers
