#include <string>

#include "kiln/kiln.h"
#include "ops/common/builder.h"
#include "ops/common/window.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::Conv2DOptions;
constexpr auto kSame = Padding::kSame;
constexpr auto kNCHW = DataFormat::kNCHW;

OpCase& add_conv(Cases& cases, const std::string& name, const Input& image, const Input& filter,
                 const Conv2DOptions& options = {}) {
  return cases.add(name, {image, filter}, [=](In x) { return ops::conv2d(x[0], x[1], options); });
}

Output channels_last(const Output& x) { return ops::transpose(x, {0, 2, 3, 1}); }
Output channels_first(const Output& x) { return ops::transpose(x, {0, 3, 1, 2}); }

Output same_conv(In x) { return ops::conv2d(x[0], x[1], {.padding = kSame}); }

}  // namespace

KILN_OP_CASES(cases) {
  const Input image = f32({2, 5, 4, 2});
  const Input filter = f32({3, 2, 2, 3});
  add_conv(cases, "valid", image, filter).second_order();
  add_conv(cases, "same_strided", image, filter, {.strides = {2, 3}, .padding = kSame});
  add_conv(cases, "dilated", image, filter, {.padding = kSame, .dilations = {2, 3}});
  add_conv(cases, "explicit", image, filter,
           {.strides = 2, .explicit_paddings = ExplicitPadding{3, 0, 1, 2}});
  add_conv(cases, "nchw", f32({1, 2, 5, 4}), filter,
           {.strides = {2, 1}, .padding = kSame, .data_format = kNCHW})
      .same_as([](In x) {
        return channels_first(
            ops::conv2d(channels_last(x[0]), x[1], {.strides = {2, 1}, .padding = kSame}));
      });
  add_conv(cases, "pointwise_strided", image, f32({1, 1, 2, 3}), {.strides = 2});
  add_conv(cases, "grouped", f32({1, 3, 3, 4}), f32({2, 2, 2, 6}));
  add_conv(cases, "float64", f64({1, 4, 4, 2}), f64({2, 2, 2, 2}), {.padding = kSame});
  add_conv(cases, "int32", i32({1, 3, 3, 2}), i32({2, 2, 2, 2}));
  add_conv(cases, "no_images", f32({0, 5, 4, 2}), filter);
  add_conv(cases, "channels_differ", f32({1, 5, 4, 3}), filter).fails("3 channels");
  add_conv(cases, "groups_differ", f32({1, 5, 4, 4}), filter).fails("2 groups");
  add_conv(cases, "window_too_large", f32({1, 1, 4, 2}), filter).fails("negative");
  add_conv(cases, "no_stride", image, filter, {.strides = 0}).fails("stride");
  add_conv(cases, "wrong_rank", f32({5, 4, 2}), filter).fails("rank 4");

  cases.add("conv1d", {f32({2, 7, 2}), f32({3, 2, 3})},
            [](In x) { return ops::conv1d(x[0], x[1], {.stride = 2, .padding = kSame}); });
  cases
      .add("conv1d_ncw", {f32({1, 2, 7}), f32({2, 2, 3})},
           [](In x) { return ops::conv1d(x[0], x[1], {.data_format = kNCHW, .dilation = 2}); })
      .same_as([](In x) {
        return ops::matrix_transpose(
            ops::conv1d(ops::matrix_transpose(x[0]), x[1], {.dilation = 2}));
      });
  cases.add("atrous", {image, filter}, [](In x) { return ops::atrous_conv2d(x[0], x[1], 2); });
}

KILN_OP_CASES(cases) {
  const auto depthwise = [](In x) {
    return ops::depthwise_conv2d(x[0], x[1], {.strides = 2, .padding = kSame});
  };
  const Input image = f32({2, 4, 5, 3});
  cases.add("depthwise", {image, f32({3, 3, 3, 1})}, depthwise).second_order();
  cases.add("depthwise_multiplier", {image, f32({2, 3, 3, 2})}, depthwise);
  cases.add("depthwise_large_multiplier", {f32({1, 3, 3, 2}), f32({2, 2, 2, 8})}, depthwise);
  cases.add("depthwise_channels_differ", {image, f32({2, 2, 1, 3})}, depthwise).fails("channels");
  // TensorFlow's depthwise kernel ignores dilations, so it gets a filter with holes.
  cases
      .add("depthwise_dilated", {image, f32({2, 1, 3, 1})},
           [](In x) {
             return ops::depthwise_conv2d(x[0], x[1], {.padding = kSame, .dilations = 2});
           })
      .same_as([](In x) {
        const Output holed = ops::gather(x[1], {0, 0, 1}) *
                             ops::reshape(ops::constant(x.graph(), {1.0, 0.0, 1.0}), {3, 1, 1, 1});
        return ops::depthwise_conv2d(x[0], holed, {.padding = kSame});
      });
  cases.add("separable", {image, f32({2, 2, 3, 2}), f32({1, 1, 6, 2})},
            [](In x) { return ops::separable_conv2d(x[0], x[1], x[2]); });
  const Attrs valid = window_attrs(1, Padding::kValid, DataFormat::kNHWC);
  const Input gradient = f32({2, 3, 4, 6});
  cases.add("depthwise_input_gradient", {f32({2, 2, 3, 2}), gradient}, [=](In x) {
    return add_tensor("DepthwiseConv2dNativeBackpropInput", {{2, 4, 5, 3}, x[0], x[1]}, valid);
  });
  cases.add("depthwise_filter_gradient", {image, gradient}, [=](In x) {
    return add_tensor("DepthwiseConv2dNativeBackpropFilter", {x[0], {2, 2, 3, 2}, x[1]}, valid);
  });
}

KILN_OP_CASES(cases) {
  const Input small = f32({1, 3, 2, 3});
  const Input filter = f32({3, 3, 2, 3});
  const auto transposed = [&](const std::string& name, const Input& input, const Shape& shape,
                              const Conv2DOptions& options) -> OpCase& {
    return cases.add("transpose_" + name, {input, filter},
                     [=](In x) { return ops::conv2d_transpose(x[0], x[1], shape, options); });
  };
  transposed("same", small, {1, 6, 3, 2}, {.strides = 2, .padding = kSame}).second_order();
  transposed("gaps", small, {1, 12, 7, 2}, {.strides = 4});
  transposed("two_sizes", small, {5, 4}, {});
  transposed("nchw", f32({1, 3, 3, 2}), {1, 2, 5, 4}, {.data_format = kNCHW}).same_as([](In x) {
    return channels_first(ops::conv2d_transpose(channels_last(x[0]), x[1], {1, 5, 4, 2}));
  });
  transposed("wrong_size", small, {1, 9, 9, 2}, {}).fails("out_backprop");
  cases.add("transpose_bias_relu", {small, filter.constant(), f32({2})}, [](In x) {
    return ops::relu(ops::conv2d_transpose(x[0], x[1], {1, 12, 7, 2}, {.strides = 4}) + x[2]);
  });
  cases.add("filter_gradient", {f32({2, 5, 4, 2}), f32({2, 3, 2, 3})}, [](In x) {
    return add_tensor("Conv2DBackpropFilter", {x[0], {3, 2, 2, 3}, x[1]},
                      window_attrs(2, kSame, DataFormat::kNHWC));
  });
}

// What the planner rewrites.
KILN_OP_CASES(cases) {
  const Input image = f32({1, 5, 6, 2});
  const Input filter = f32({3, 3, 2, 2}).constant();
  const Input vector = f32({2}).constant();
  cases.add("residual_block", {image, filter, vector, vector},
            [](In x) { return ops::relu(same_conv(x) * x[2] + x[3] + x[0]); });
  cases
      .add("winograd", {f32({1, 12, 12, 32}), f32({3, 3, 32, 32}, -0.1, 0.1).constant()},
           [](In x) { return ops::reduce_mean(ops::relu(same_conv(x)), 3); })
      .skip_gradient();
  cases.add("padded", {image, filter}, [](In x) {
    return ops::conv2d(ops::pad(x[0], {{0, 0}, {0, 1}, {2, 1}, {0, 0}}), x[1], {.strides = 2});
  });
  cases.add("padded_channels", {f32({1, 4, 4, 1}), filter}, [](In x) {
    return ops::conv2d(ops::pad(x[0], {{0, 0}, {1, 1}, {0, 0}, {1, 0}}), x[1]);
  });
  for (const int pad : {0, 2}) {  // With no padding, more is cropped than was added.
    cases.add("space_to_batch_" + std::to_string(pad), {image, filter}, [pad](In x) {
      const Output split =
          add_tensor("SpaceToBatchND", {x[0], {2, 2}, {{pad, pad + 1}, {pad, pad}}});
      return add_tensor("BatchToSpaceND", {ops::conv2d(split, x[1]), {2, 2}, {{0, 1}, {1, 0}}});
    });
  }
}

}  // namespace kiln::test
