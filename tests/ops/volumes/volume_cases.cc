#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/conv.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/volumes.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using List = std::vector<std::int64_t>;
constexpr auto kSame = ops::Padding::kSame;
constexpr auto kValid = ops::Padding::kValid;
constexpr auto kNCDHW = ops::VolumeFormat::kNCDHW;

// TensorFlow's CPU kernels take no NCDHW, dilations or groups, so cases spell those out for it.
Output channels_last(const Output& x) { return ops::transpose(x, {0, 2, 3, 4, 1}); }
Output channels_first(const Output& x) { return ops::transpose(x, {0, 4, 1, 2, 3}); }

// The [3, 3, 3, ...] filter that does what a [2, 2, 2, ...] one does with a dilation of 2.
Output with_holes(Output filter) {
  for (const int axis : {0, 1, 2}) {
    const std::vector<Output> taps = ops::split(filter, 2, {.axis = axis});
    filter = ops::concat({taps[0], ops::zeros_like(taps[0]), taps[1]}, axis);
  }
  return filter;
}

Output group_by_group(const Output& x, const Output& filter, int groups,
                      const ops::Conv3DOptions& options) {
  const std::vector<Output> inputs = ops::split(x, groups, {.axis = 4});
  const std::vector<Output> filters = ops::split(filter, groups, {.axis = 4});
  std::vector<Output> outputs;
  for (int i = 0; i < groups; ++i) outputs.push_back(ops::conv3d(inputs[i], filters[i], options));
  return ops::concat(outputs, 4);
}

Attrs moving(const List& strides, const char* padding = "VALID") {
  return {{"strides", strides}, {"padding", padding}};
}

// Without ties, so that finite differences see one largest value.
Input untied(const Shape& shape) { return f32(shape, -8, 8).distinct(); }

}  // namespace

KILN_OP_CASES(cases) {
  cases
      .add("conv3d_valid", {f32({2, 3, 4, 4, 2}), f32({2, 3, 2, 2, 3})},
           [](In x) { return ops::conv3d(x[0], x[1]); })
      .second_order();
  cases.add("conv3d_strided", {f32({2, 5, 4, 7, 3}), f32({3, 2, 3, 3, 5})},
            [](In x) { return ops::conv3d(x[0], x[1], {.strides = {2, 1, 3}, .padding = kSame}); });
  cases.add("conv3d_skips_planes", {f64({1, 7, 3, 3, 2}), f64({2, 2, 2, 2, 2})},
            [](In x) { return ops::conv3d(x[0], x[1], {.strides = {3, 2, 1}}); });
  cases.add("conv3d_within_planes", {f32({2, 3, 4, 5, 2}), f32({1, 3, 2, 2, 3})},
            [](In x) { return ops::conv3d(x[0], x[1], {.strides = {1, 2, 1}, .padding = kSame}); });
  cases.add("conv3d_along_depth", {f32({2, 6, 2, 3, 2}), f32({3, 1, 1, 2, 3})},
            [](In x) { return ops::conv3d(x[0], x[1], {.strides = {2, 1, 1}, .padding = kSame}); });
  cases.add("conv3d_empty", {f32({0, 3, 3, 3, 2}), f32({2, 2, 2, 2, 3})},
            [](In x) { return ops::conv3d(x[0], x[1]); });
  cases
      .add("conv3d_dilated", {f32({1, 4, 5, 4, 2}), f32({2, 2, 2, 2, 3})},
           [](In x) { return ops::conv3d(x[0], x[1], {.padding = kSame, .dilations = 2}); })
      .same_as([](In x) { return ops::conv3d(x[0], with_holes(x[1]), {.padding = kSame}); });
  cases
      .add("conv3d_ncdhw", {f32({1, 2, 3, 4, 5}), f32({2, 2, 3, 2, 3})},
           [](In x) {
             return ops::conv3d(x[0], x[1], {.strides = {1, 2, 1}, .data_format = kNCDHW});
           })
      .same_as([](In x) {
        return channels_first(ops::conv3d(channels_last(x[0]), x[1], {.strides = {1, 2, 1}}));
      });
  cases
      .add("conv3d_groups", {f32({1, 3, 3, 4, 4}), f32({2, 2, 2, 2, 6})},
           [](In x) { return ops::conv3d(x[0], x[1], {.padding = kSame}); })
      .same_as([](In x) { return group_by_group(x[0], x[1], 2, {.padding = kSame}); });
  cases
      .add("conv3d_depthwise", {f32({2, 4, 4, 3, 3}), f32({3, 2, 2, 1, 3}), f32({3})},
           [](In x) {
             return ops::conv3d(x[0], x[1], {.strides = {1, 2, 1}, .padding = kSame}) + x[2];
           })
      .same_as([](In x) {
        return group_by_group(x[0], x[1], 3, {.strides = {1, 2, 1}, .padding = kSame}) + x[2];
      });
  cases.add("conv3d_transpose", {f32({1, 2, 2, 3, 3}), f32({3, 2, 3, 2, 3})}, [](In x) {
    return ops::conv3d_transpose(x[0], x[1], {1, 4, 3, 6, 2}, {.strides = 2, .padding = kSame});
  });
  cases
      .add("conv3d_winograd",
           {f32({1, 3, 12, 12, 16}, -1, 1), f32({3, 3, 3, 16, 16}, -0.1, 0.1).constant()},
           [](In x) {
             const Output y = ops::relu(ops::conv3d(x[0], x[1], {.padding = kSame}) + x[0]);
             return Results{y,
                            ops::conv3d_transpose(y, x[1], ops::shape(x[0]), {.padding = kSame})};
           })
      .tolerance(1e-4)
      .skip_gradient();
  // The stacks of its 11 output planes take two chunks of unequal size.
  cases
      .add("conv3d_in_chunks",
           {f32({1, 11, 34, 34, 32}, -1, 1), f32({3, 2, 2, 32, 2}, -0.2, 0.2),
            f32({1, 11, 5, 5, 2})},
           [](In x) {
             const Attrs attrs = moving({1, 1, 8, 8, 1}, "SAME");
             const Output back =
                 add_tensor("Conv3DBackpropInputV2", {ops::shape(x[0]), x[1], x[2]}, attrs);
             return Results{
                 add_tensor("Conv3D", {x[0], x[1]}, attrs) + x[2],
                 ops::reduce_sum(back * x[0], {2, 3, 4}),
                 add_tensor("Conv3DBackpropFilterV2", {x[0], ops::shape(x[1]), x[2]}, attrs)};
           })
      .tolerance(1e-4)
      .skip_gradient();

  const Input volume = f32({1, 4, 4, 4, 2});
  const Input filter = f32({2, 2, 2, 2, 3});
  const Input gradient = f32({1, 2, 2, 2, 3});
  const Attrs plain = moving({1, 1, 1, 1, 1});
  const Attrs dilated = Attrs(plain).set("dilations", List{1, 2, 2, 2, 1});
  cases
      .add("conv3d_input_gradient_v1", {volume, filter, gradient},
           [=](In x) { return add_tensor("Conv3DBackpropInput", x.all(), dilated); })
      .same_as([](In x) { return ops::conv3d_transpose(x[2], with_holes(x[1]), {1, 4, 4, 4, 2}); });
  cases
      .add("conv3d_filter_gradient_v1", {volume, filter, gradient},
           [=](In x) { return add_tensor("Conv3DBackpropFilter", x.all(), dilated); })
      .same_as([=](In x) {
        const Output all =
            add_tensor("Conv3DBackpropFilterV2", {x[0], {3, 3, 3, 2, 3}, x[2]}, plain);
        return ops::strided_slice(all, {0, 0, 0}, {3, 3, 3}, {2, 2, 2});
      });
  cases.add("conv3d_filter_gradient", {volume, ints({3, 3, 3, 2, 3}), gradient},
            [=](In x) { return add_tensor("Conv3DBackpropFilterV2", x.all(), plain); });

  cases
      .add("conv3d_bad_channels", {f32({1, 3, 3, 3, 3}), filter},
           [](In x) { return ops::conv3d(x[0], x[1]); })
      .fails("no multiple");
  cases
      .add("conv3d_zero_stride", {volume, filter},
           [](In x) { return ops::conv3d(x[0], x[1], {.strides = {1, 0, 1}}); })
      .fails("strides must be positive");
  cases
      .add("conv3d_transpose_bad_shape", {gradient, filter},
           [](In x) { return ops::conv3d_transpose(x[0], x[1], {1, 9, 3, 3, 2}); })
      .fails("out_backprop");
}

KILN_OP_CASES(cases) {
  cases
      .add("conv_of_two_batch_dims", {f32({2, 2, 4, 4, 2}), f32({2, 3, 2, 3})},
           [](In x) {
             return add_tensor("Conv", x.all(),
                               moving({1, 2, 1, 1}, "EXPLICIT")
                                   .set("batch_dims", 2)
                                   .set("explicit_paddings", List{0, 0, 1, 2, 0, 1, 0, 0}));
           })
      .skip_gradient();
  cases
      .add("conv_of_a_volume", {f32({3, 4, 4, 2}), f32({2, 2, 3, 2, 3})},
           [](In x) {
             return add_tensor("Conv", x.all(),
                               moving({1, 1, 2, 1, 1}, "SAME").set("batch_dims", 0));
           })
      .skip_gradient();
  cases
      .add("conv_with_channels_first", {f32({1, 4, 5, 5}), f32({2, 2, 2, 4})},
           [](In x) {
             return add_tensor("Conv", x.all(),
                               moving({1, 1, 1, 1})
                                   .set("data_format", "CHANNELS_FIRST")
                                   .set("dilations", List{1, 1, 2, 1})
                                   .set("groups", 2));
           })
      .same_as([](In x) {
        const std::vector<Output> images =
            ops::split(ops::transpose(x[0], {0, 2, 3, 1}), 2, {.axis = 3});
        const std::vector<Output> filters = ops::split(x[1], 2, {.axis = 3});
        const Output both = ops::concat({ops::conv2d(images[0], filters[0], {.dilations = {2, 1}}),
                                         ops::conv2d(images[1], filters[1], {.dilations = {2, 1}})},
                                        3);
        return ops::transpose(both, {0, 3, 1, 2});
      })
      .skip_gradient();
  cases
      .add("conv_of_a_signal", {f32({1, 5, 2}), f32({2, 2, 3})},
           [](In x) { return add_tensor("Conv", x.all(), moving({1, 1, 1})); })
      .fails("2 or 3 spatial dimensions");
}

KILN_OP_CASES(cases) {
  cases
      .add("max_pool3d", {untied({2, 3, 4, 3, 2})},
           [](In x) { return ops::max_pool3d(x[0], {2, 3, 2}, {1, 2, 2}, kSame); })
      .second_order();
  cases.add("max_pool3d_within_planes", {untied({1, 2, 4, 5, 2})},
            [](In x) { return ops::max_pool3d(x[0], {1, 2, 2}, {1, 2, 2}, kValid); });
  cases.add("max_pool3d_empty", {f32({0, 2, 2, 2, 2})},
            [](In x) { return ops::max_pool3d(x[0], 2, 2, kValid); });
  cases
      .add("max_pool3d_ncdhw", {untied({1, 2, 3, 2, 4})},
           [](In x) { return ops::max_pool3d(x[0], {2, 1, 2}, 2, kSame, {.data_format = kNCDHW}); })
      .same_as([](In x) {
        return channels_first(ops::max_pool3d(channels_last(x[0]), {2, 1, 2}, 2, kSame));
      })
      .second_order();
  const Tensor tied = Tensor::of<float>({1, 2, 2, 1, 1}, {1, 0, 1, 1});
  const Tensor one = Tensor::of<float>({1, 1, 1, 1, 1}, {1});
  const Attrs whole = moving({1, 1, 1, 1, 1}).set("ksize", List{1, 2, 2, 1, 1});
  cases
      .add("max_pool3d_gradient_of_ties", {tied, one, f32({1, 1, 1, 1, 1})},
           [=](In x) { return add_tensor("MaxPool3DGrad", x.all(), whole); })
      .skip_gradient();
  cases.add("max_pool3d_second_gradient",
            {Tensor::of<float>({1, 2, 2, 1, 1}, {0, -2, 1, 0}), one, f32({1, 2, 2, 1, 1})},
            [=](In x) { return add_tensor("MaxPool3DGradGrad", x.all(), whole); });
  cases
      .add("avg_pool3d", {f32({2, 4, 3, 5, 2})},
           [](In x) { return ops::avg_pool3d(x[0], {3, 2, 3}, {2, 1, 2}, kSame); })
      .second_order();
  cases
      .add("avg_pool3d_ncdhw", {f32({1, 2, 5, 2, 3})},
           [](In x) {
             return ops::avg_pool3d(x[0], {2, 1, 1}, {3, 1, 1}, kValid, {.data_format = kNCDHW});
           })
      .same_as([](In x) {
        return channels_first(ops::avg_pool3d(channels_last(x[0]), {2, 1, 1}, {3, 1, 1}, kValid));
      });
  cases.add("avg_pool3d_gradient", {ints({1, 3, 2, 2, 2}), f32({1, 2, 1, 2, 2})},
            [=](In x) { return add_tensor("AvgPool3DGrad", x.all(), whole); });
  cases
      .add("pool3d_window_too_large", {f32({1, 2, 2, 2, 1})},
           [](In x) { return ops::avg_pool3d(x[0], 5, 1, kValid); })
      .fails("negative");
  cases
      .add("max_pool3d_bad_gradient", {tied, one, f32({1, 2, 1, 1, 1})},
           [=](In x) { return add_tensor("MaxPool3DGrad", x.all(), whole); })
      .fails("the gradient");
}

KILN_OP_CASES(cases) {
  cases
      .add("argmax_pool", {untied({2, 4, 5, 2})},
           [](In x) {
             const auto pooled = ops::max_pool_with_argmax(x[0], {3, 2}, 2, kSame);
             return Results{pooled.output, pooled.argmax};
           })
      .second_order();
  cases
      .add("argmax_pool_with_batch", {untied({2, 3, 3, 2})},
           [](In x) {
             const auto pooled = ops::max_pool_with_argmax(
                 x[0], 2, 1, kValid,
                 {.output_dtype = DType::kInt32, .include_batch_in_index = true});
             return Results{pooled.output, pooled.argmax};
           })
      .second_order();
  cases.add("argmax_pool_of_ties", {i32({1, 4, 4, 3}, 0, 2)},
            [](In x) { return ops::max_pool_with_argmax(x[0], 2, 2, kValid).argmax; });
  const Attrs pairs = moving({1, 1, 1, 1}).set("ksize", List{1, 1, 2, 1});
  const Input image = f32({2, 1, 3, 1}).differentiated(false);
  const Tensor argmax = Tensor::of<std::int64_t>({2, 1, 2, 1}, {1, 1, 0, 2});
  cases.add("argmax_pool_gradient", {image, f32({2, 1, 2, 1}), argmax},
            [=](In x) { return add_tensor("MaxPoolGradWithArgmax", x.all(), pairs); });
  cases
      .add("argmax_pool_second_gradient",
           {image, Input(Tensor::of<float>({2, 1, 3, 1}, {1, 2, 3, 4, 5, 6})).differentiated(),
            argmax},
           [=](In x) { return add_tensor("MaxPoolGradGradWithArgmax", x.all(), pairs); })
      .expect({Tensor::of<float>({2, 1, 2, 1}, {2, 2, 4, 6})});
  cases
      .add("argmax_out_of_range",
           {image, f32({2, 1, 2, 1}), Tensor::of<std::int64_t>({2, 1, 2, 1}, {1, 1, 0, 3})},
           [=](In x) { return add_tensor("MaxPoolGradWithArgmax", x.all(), pairs); })
      .fails("argmax has the index 3");
}

KILN_OP_CASES(cases) {
  for (const auto pool : {ops::fractional_max_pool, ops::fractional_avg_pool}) {
    const std::string name = pool == ops::fractional_max_pool ? "fractional_max" : "fractional_avg";
    for (const bool variant : {false, true}) {
      cases.add(
          name + (variant ? "_even_and_overlapping" : "_shuffled"), {untied({2, 11, 7, 1})},
          [=](In x) {
            const auto pooled =
                pool(x[0], 1.6, 2.3, {.pseudo_random = variant, .overlapping = variant, .seed = 5},
                     Location::here());
            return Results{pooled.output, pooled.row_pooling_sequence, pooled.col_pooling_sequence};
          });
    }
    // Whole ratios leave nothing to chance.
    cases.add(name + "_unseeded", {i32({1, 4, 6, 2})},
              [=](In x) { return pool(x[0], 2, 3, {}, Location::here()).output; });
    cases
        .add(name + "_ratio_too_large", {f32({1, 2, 2, 1})},
             [=](In x) { return pool(x[0], 3, 1, {}, Location::here()).output; })
        .fails("pooling ratio");
  }
  const auto longs = [](std::initializer_list<std::int64_t> values) {
    return Tensor::of<std::int64_t>({static_cast<std::int64_t>(values.size())}, values);
  };
  const Tensor image = Tensor::of<float>({1, 2, 3, 1}, {1, 5, 2, 0, 3, 4});
  const Tensor largest = Tensor::of<float>({1, 1, 2, 1}, {1, 5});
  const Tensor gradient = Tensor::of<float>({1, 1, 2, 1}, {3, 8});
  cases.add("fractional_max_gradient", {image, largest, gradient, longs({0, 2}), longs({0, 1, 3})},
            [](In x) { return add_tensor("FractionalMaxPoolGrad", x.all()); });
  cases.add("fractional_avg_gradient",
            {longs({1, 2, 3, 1}), gradient, longs({0, 2}), longs({0, 1, 3})},
            [](In x) { return add_tensor("FractionalAvgPoolGrad", x.all()); });
  cases
      .add("fractional_bad_cuts", {image, largest, gradient, longs({0, 2}), longs({0, 1, 9})},
           [](In x) { return add_tensor("FractionalMaxPoolGrad", x.all()); })
      .fails("pooling sequence must rise");
}

}  // namespace kiln::test
