// Conv2D, DepthwiseConv2dNative, and the two gradient ops of each.
#include "kiln/ops/conv.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kiln/ops/array.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/common/window.h"
#include "ops/nn/conv_kernel.h"
#include "ops/nn/conv_rewrites.h"
#include "ops/nn/conv_strides.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr std::array kConvAttrs = {"strides", "padding", "explicit_paddings", "data_format",
                                   "dilations"};

// Which of the six ops a node is. Each computes one of a convolution's three tensors.
struct ConvKind {
  bool depthwise;
  ConvRole role;

  static ConvKind of(std::string_view type) {
    const ConvRole gradient =
        type.ends_with("Input") ? ConvRole::kInputGradient : ConvRole::kFilterGradient;
    return {type.starts_with("Depthwise"),
            type.find("Backprop") == std::string_view::npos ? ConvRole::kForward : gradient};
  }
  std::string type() const {
    constexpr std::array kSuffixes = {"", "BackpropInput", "BackpropFilter"};
    return cat(depthwise ? "DepthwiseConv2dNative" : "Conv2D", kSuffixes[static_cast<int>(role)]);
  }
};

// The three tensors' shapes, with the images in NHWC, as far as they are known.
struct ConvShapes {
  Shape image;
  Shape filter;
  Shape output;
  Window window;
};

// Conv2DBackpropInput may be given only the height and the width.
Shape image_from_sizes(const OpContext& context, DataFormat format) {
  const Shape sizes = context.shape_from(0);
  if (sizes.rank() != 2) return to_nhwc(sizes, format, "the shape in input_sizes");
  return {kAny, sizes[0], sizes[1], context.shape(1).rank() == 4 ? context.shape(1)[2] : kAny};
}

std::int64_t output_channels(ConvShapes& shapes, bool depthwise) {
  const std::int64_t channels = shapes.image[3];
  const std::int64_t filter_in = shapes.filter[2];
  const std::int64_t filter_out = shapes.filter[3];
  if (depthwise) {
    shapes.image.set(3,
                     merge_dims(channels, filter_in, "the channels of the input and the filter"));
    return multiply_dims(shapes.image[3], filter_out);
  }
  check_conv_groups(channels, shapes.filter);
  return filter_out;
}

ConvShapes shapes_of(const OpContext& context) {
  const auto [depthwise, role] = ConvKind::of(context.op().name);
  const DataFormat format = data_format_of(context.attrs());
  ConvShapes shapes;
  shapes.image = role == ConvRole::kInputGradient ? image_from_sizes(context, format)
                                                  : to_nhwc(context.shape(0), format, "the input");
  shapes.filter =
      with_rank(role == ConvRole::kFilterGradient ? context.shape_from(1) : context.shape(1), 4,
                "the filter");
  shapes.window = window_of(context.attrs(), shapes.image, {shapes.filter[0], shapes.filter[1]});
  shapes.output = {shapes.image[0], shapes.window.rows.output, shapes.window.columns.output,
                   output_channels(shapes, depthwise)};
  if (role != ConvRole::kForward) {
    shapes.output = merge_shapes(shapes.output, to_nhwc(context.shape(2), format, "out_backprop"),
                                 "the shapes of the convolution's output and of out_backprop");
    shapes.image.set(0, shapes.output[0]);
  }
  return shapes;
}

kernels::ConvShape kernel_shape(const OpContext& context) {
  const ConvShapes shapes = shapes_of(context);
  // A depthwise filter lies in memory like one for groups of one channel.
  const std::int64_t group_in = ConvKind::of(context.op().name).depthwise ? 1 : shapes.filter[2];
  return {.batch = shapes.image[0],
          .y = conv_axis(shapes.window.rows),
          .x = conv_axis(shapes.window.columns),
          .in_channels = shapes.image[3],
          .out_channels = shapes.output[3],
          .groups = shapes.image[3] > 0 ? shapes.image[3] / group_in : 1};
}

void infer_conv(InferContext& context) {
  const ConvShapes shapes = shapes_of(context);
  const DataFormat format = data_format_of(context.attrs());
  switch (ConvKind::of(context.op().name).role) {
    case ConvRole::kForward:
      return context.add_output(context.dtype(0), from_nhwc(shapes.output, format));
    case ConvRole::kInputGradient:
      return context.add_output(context.dtype(1), from_nhwc(shapes.image, format));
    case ConvRole::kFilterGradient:
      return context.add_output(context.dtype(0), shapes.filter);
  }
}

Kernel prepare_conv(PrepareContext& context) {
  return prepare_convolution(context, kernel_shape(context), ConvKind::of(context.op().name).role);
}

double conv_cost(const SizedContext& context) {
  const ConvShapes shapes = shapes_of(context);
  return convolution_cost(shapes.output, shapes.filter);
}

// The kernels take only NHWC, so an NCHW op goes between transposes.
void expand_conv(Rewriter& rewriter, Instr& instr) {
  const ConvRole role = ConvKind::of(instr.op->name).role;
  if (role == ConvRole::kForward) {
    expand_nchw(rewriter, instr, {.images = {0}});
  } else if (role == ConvRole::kFilterGradient) {
    expand_nchw(rewriter, instr, {.images = {0, 2}, .image_output = false});
  } else if (instr.inputs[0]->shape().num_elements() == 4) {
    expand_nchw(rewriter, instr, {.images = {2}, .lists = {0}});
  } else {
    expand_nchw(rewriter, instr, {.images = {2}});
  }
}

void fuse_conv(Rewriter& rewriter, Instr& instr) {
  std::vector<const TensorInfo*> inputs;
  for (const Value* input : instr.inputs) inputs.push_back(&input->info());
  fuse_convolution(rewriter, instr, kernel_shape(OpContext(*instr.op, *instr.attrs, inputs)),
                   ConvKind::of(instr.op->name).role);
}

// The scalar sum(conv(image, filter) * output) is linear in each of its three tensors, and each of
// the three ops is its derivative by one of them. So the gradients of any one op are the other two,
// with the incoming gradient in place of the tensor that the op computes.
void conv_gradient(GradientContext& context) {
  const auto [depthwise, role] = ConvKind::of(context.op().type());
  Attrs attrs;
  for (const char* name : kConvAttrs) {
    if (const AttrValue* value = context.attrs().find(name)) attrs.set(name, *value);
  }
  const auto add = [&, depthwise = depthwise](ConvRole wanted, const OperandList& inputs) {
    return add_tensor(ConvKind{depthwise, wanted}.type(), inputs, attrs);
  };
  const Output image = role == ConvRole::kInputGradient ? context.grad() : context.input(0);
  const Output filter = role == ConvRole::kFilterGradient ? context.grad() : context.input(1);
  const Output output = role == ConvRole::kForward ? context.grad() : context.input(2);
  if (role != ConvRole::kInputGradient && context.needs(0)) {
    context.set(0, add(ConvRole::kInputGradient, {shape_tensor(image), filter, output}));
  }
  if (role != ConvRole::kFilterGradient && context.needs(1)) {
    context.set(1, add(ConvRole::kFilterGradient, {image, shape_tensor(filter), output}));
  }
  if (role != ConvRole::kForward && context.needs(2)) {
    context.set(2, add(ConvRole::kForward, {image, filter}));
  }
}

OpDef conv_op(ConvKind kind) {
  const bool takes_ints = !kind.depthwise && kind.role != ConvRole::kFilterGradient;
  const Param tensor = input("T", takes_ints ? kConvolvedDTypes : kFloats);
  OpDef op = {
      .name = kind.type(),
      .inputs = {tensor, tensor},
      .attrs = {kConvAttrs.begin(), kConvAttrs.end()},
      .defaults = {{"data_format", "NHWC"}, {"dilations", window_list(1, DataFormat::kNHWC)}},
      .infer = infer_conv,
      .prepare = prepare_conv,
      .cost = conv_cost,
      .gradient = conv_gradient,
      .rewrites = {.expand = expand_conv, .fuse = fuse_conv}};
  if (kind.role == ConvRole::kForward) {
    op.rewrites.simplify = simplify_convolution;
    op.rewrites.recognize = move_strides_earlier;
  } else {
    op.inputs.push_back(tensor);
    op.inputs[kind.role == ConvRole::kInputGradient ? 0 : 1] = input(DType::kInt32).at_plan_time();
  }
  return op;
}

Attrs conv_attrs(const ops::Conv2DOptions& options) {
  Attrs attrs = window_attrs(options.strides, options.padding, options.data_format,
                             options.explicit_paddings);
  attrs.set("dilations", window_list(options.dilations, options.data_format));
  return attrs;
}

}  // namespace

void register_conv_ops(OpRegistry& registry) {
  for (const bool depthwise : {false, true}) {
    for (const ConvRole role :
         {ConvRole::kForward, ConvRole::kInputGradient, ConvRole::kFilterGradient}) {
      registry.add(conv_op({depthwise, role}));
    }
  }
}

namespace ops {

Output conv2d(const Operand& input, const Operand& filter, const Conv2DOptions& options,
              Location where) {
  return add_tensor("Conv2D", {input, filter}, conv_attrs(options), options.name, where);
}

Output conv1d(const Operand& input, const Operand& filter, const Conv1DOptions& options,
              Location where) {
  const Composite composite("conv1d", {input, filter}, options.name, where);
  with_rank(shape_of(input), 3, "conv1d's input");
  with_rank(shape_of(filter), 3, "conv1d's filter");
  const Output signal = composite.tensor(input);
  const int height_axis = options.data_format == DataFormat::kNHWC ? 1 : 2;
  const Output image = conv2d(expand_dims(signal, height_axis),
                              expand_dims(composite.tensor(filter, signal.dtype()), 0),
                              {.strides = {1, options.stride},
                               .padding = options.padding,
                               .data_format = options.data_format,
                               .dilations = {1, options.dilation}});
  return composite.result(squeeze(image, {height_axis}));
}

Output atrous_conv2d(const Operand& input, const Operand& filter, std::int64_t rate,
                     const AtrousConv2DOptions& options, Location where) {
  return conv2d(input, filter,
                {.padding = options.padding, .dilations = rate, .name = options.name}, where);
}

Output conv2d_transpose(const Operand& input, const Operand& filter, const Operand& output_shape,
                        const Conv2DOptions& options, Location where) {
  return add_tensor("Conv2DBackpropInput", {output_shape, filter, input}, conv_attrs(options),
                    options.name.empty() ? "conv2d_transpose" : options.name, where);
}

Output depthwise_conv2d(const Operand& input, const Operand& filter, const Conv2DOptions& options,
                        Location where) {
  return add_tensor("DepthwiseConv2dNative", {input, filter}, conv_attrs(options),
                    options.name.empty() ? "depthwise" : options.name, where);
}

Output separable_conv2d(const Operand& input, const Operand& depthwise_filter,
                        const Operand& pointwise_filter, const Conv2DOptions& options,
                        Location where) {
  const Composite composite("separable_conv2d", {input, depthwise_filter, pointwise_filter},
                            options.name, where);
  const Shape pointwise = shape_of(pointwise_filter);
  require(pointwise.is_compatible_with({1, 1, kAny, kAny}),
          "the pointwise filter must be [1, 1, in, out], but is ", pointwise);
  Conv2DOptions unnamed = options;
  unnamed.name.clear();
  return composite.result(conv2d(depthwise_conv2d(input, depthwise_filter, unnamed),
                                 pointwise_filter, {.data_format = options.data_format}));
}

}  // namespace ops
}  // namespace kiln
