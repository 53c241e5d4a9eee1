// Conv3D and its gradient ops. The first versions of those take a tensor where V2 takes its shape.
#include <string>
#include <utility>

#include "kiln/ops/volumes.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/expansion.h"
#include "ops/extended/volumes/conv3d_kernel.h"
#include "ops/extended/volumes/volume_window.h"

namespace kiln {
namespace {

ConvRole conv3d_role(std::string_view type) {
  if (type == "Conv3D") return ConvRole::kForward;
  return type.starts_with("Conv3DBackpropInput") ? ConvRole::kInputGradient
                                                 : ConvRole::kFilterGradient;
}

// The three tensors' shapes, with the volumes in NDHWC, as far as they are known.
struct Conv3DShapes {
  Shape volume;
  Shape filter;
  Shape output;
  VolumeWindow window;
};

Conv3DShapes conv3d_shapes(const OpContext& context) {
  const ConvRole role = conv3d_role(context.op().name);
  const VolumeFormat format = volume_format_of(context.attrs());
  const auto described_by = [&](int index) {
    const bool is_sizes = context.op().inputs[index].use == Param::Use::kPlanTime;
    return is_sizes ? context.shape_from(index) : context.shape(index);
  };
  Shape volume = to_ndhwc(described_by(0), format, "the input");
  const Shape filter = with_rank(described_by(1), 5, "the filter");
  const VolumeWindow window =
      volume_window_of(context.attrs(), volume, {filter[0], filter[1], filter[2]});
  check_conv_groups(volume[4], filter);
  Shape output = window.output(volume[0], filter[4]);
  if (role != ConvRole::kForward) {
    output = merge_shapes(output, to_ndhwc(context.shape(2), format, "out_backprop"),
                          "the shapes of the convolution's output and of out_backprop");
    volume.set(0, output[0]);
  }
  return {volume, filter, output, window};
}

Conv3DShapes conv3d_shapes(const Instr& instr) {
  std::vector<const TensorInfo*> inputs;
  for (const Value* input : instr.inputs) inputs.push_back(&input->info());
  return conv3d_shapes(OpContext(*instr.op, *instr.attrs, inputs));
}

VolumeConv kernel_conv(const Conv3DShapes& shapes) {
  const std::int64_t channels = shapes.volume[4];
  return {.batch = shapes.volume[0],
          .z = conv_axis(shapes.window.planes),
          .plane = {.y = conv_axis(shapes.window.rows),
                    .x = conv_axis(shapes.window.columns),
                    .in_channels = channels,
                    .out_channels = shapes.output[4],
                    .groups = channels > 0 ? channels / shapes.filter[3] : 1}};
}

void infer_conv3d(InferContext& context) {
  const Conv3DShapes shapes = conv3d_shapes(context);
  const VolumeFormat format = volume_format_of(context.attrs());
  switch (conv3d_role(context.op().name)) {
    case ConvRole::kForward:
      return context.add_output(context.dtype(0), from_ndhwc(shapes.output, format));
    case ConvRole::kInputGradient:
      return context.add_output(context.dtype(1), from_ndhwc(shapes.volume, format));
    case ConvRole::kFilterGradient:
      return context.add_output(context.dtype(0), shapes.filter);
  }
}

Kernel prepare_conv3d(PrepareContext& context) {
  return prepare_volume_convolution(context, kernel_conv(conv3d_shapes(context)),
                                    conv3d_role(context.op().name));
}

double conv3d_cost(const SizedContext& context) {
  return volume_convolution_cost(kernel_conv(conv3d_shapes(context)));
}

void expand_conv3d(Rewriter& rewriter, Instr& instr) {
  switch (conv3d_role(instr.op->name)) {
    case ConvRole::kForward:
      expand_ncdhw(rewriter, instr, {.images = {0}});
      return;
    case ConvRole::kInputGradient:
      expand_ncdhw(rewriter, instr, {.images = {2}, .lists = {0}});
      return;
    case ConvRole::kFilterGradient:
      expand_ncdhw(rewriter, instr, {.images = {0, 2}, .image_output = false});
  }
}

// A filter that spans only the planes, or only the depth, makes a 2-D convolution of the volume as
// it lies. Video networks often alternate the two.
void simplify_conv3d(Rewriter& rewriter, Instr& instr) {
  const Conv3DShapes shapes = conv3d_shapes(instr);
  const Shape& volume = shapes.volume;
  if (volume.num_elements() == 0) return;
  const auto is_trivial = [](const WindowAxis& axis) { return axis.size == 1 && axis.stride == 1; };
  Window window = {shapes.window.rows, shapes.window.columns};
  Shape images = {volume[0] * volume[1], volume[2], volume[3], volume[4]};
  if (!is_trivial(shapes.window.planes)) {
    if (!is_trivial(window.rows) || !is_trivial(window.columns)) return;
    window.rows = shapes.window.planes;
    images = {volume[0], volume[1], volume[2] * volume[3], volume[4]};
  }
  const Attrs attrs = {
      {"strides", window_list({window.rows.stride, window.columns.stride}, DataFormat::kNHWC)},
      {"dilations",
       window_list({window.rows.dilation, window.columns.dilation}, DataFormat::kNHWC)},
      {"padding", instr.attrs->get_string("padding")}};
  const Shape filter = {window.rows.size, window.columns.size, shapes.filter[3], shapes.filter[4]};
  Value* left = reshaped(rewriter, instr.inputs[0], images);
  Value* right = reshaped(rewriter, instr.inputs[1], filter);
  replace_outputs(rewriter, instr, {rewriter.add("Conv2D", {left, right}, attrs)});
}

void fuse_conv3d(Rewriter& rewriter, Instr& instr) {
  fuse_volume_convolution(rewriter, instr, kernel_conv(conv3d_shapes(instr)),
                          conv3d_role(instr.op->name));
}

// As for Conv2D, the gradients of any one of the three ops are the other two, with the incoming
// gradient in place of the tensor that the op computes.
void conv3d_gradient(GradientContext& context) {
  const ConvRole role = conv3d_role(context.op().type());
  Attrs attrs;
  for (const char* name : {"strides", "padding", "data_format", "dilations"}) {
    if (const AttrValue* value = context.attrs().find(name)) attrs.set(name, *value);
  }
  const Output volume = role == ConvRole::kInputGradient ? context.grad() : context.input(0);
  const Output filter = role == ConvRole::kFilterGradient ? context.grad() : context.input(1);
  const Output output = role == ConvRole::kForward ? context.grad() : context.input(2);
  if (role != ConvRole::kInputGradient && context.needs(0)) {
    context.set(0,
                add_tensor("Conv3DBackpropInputV2", {shape_tensor(volume), filter, output}, attrs));
  }
  if (role != ConvRole::kFilterGradient && context.needs(1)) {
    context.set(
        1, add_tensor("Conv3DBackpropFilterV2", {volume, shape_tensor(filter), output}, attrs));
  }
  if (role != ConvRole::kForward && context.needs(2)) {
    context.set(2, add_tensor("Conv3D", {volume, filter}, attrs));
  }
}

OpDef conv3d_def(const char* name, std::vector<Param> inputs, bool has_format) {
  OpDef op = {.name = name,
              .inputs = std::move(inputs),
              .attrs = {"strides", "padding", "dilations"},
              .defaults = {{"dilations", volume_list(1)}},
              .infer = infer_conv3d,
              .prepare = prepare_conv3d,
              .cost = conv3d_cost,
              .gradient = conv3d_gradient,
              .rewrites = {.fuse = fuse_conv3d}};
  if (has_format) {
    op.attrs.push_back("data_format");
    op.defaults.set("data_format", "NDHWC");
    op.rewrites.expand = expand_conv3d;
  }
  return op;
}

Attrs conv3d_attrs(const ops::Conv3DOptions& options) {
  Attrs attrs = volume_window_attrs(options.strides, options.padding, options.data_format);
  attrs.set("dilations", volume_list(options.dilations, options.data_format));
  return attrs;
}

}  // namespace

void register_conv3d_ops(OpRegistry& registry) {
  const Param tensor = input("T", kFloats);
  OpDef forward = conv3d_def("Conv3D", {tensor, tensor}, true);
  forward.rewrites.simplify = simplify_conv3d;
  registry.add(std::move(forward));
  registry.add(conv3d_def("Conv3DBackpropInput", {tensor, tensor, tensor}, false));
  registry.add(conv3d_def("Conv3DBackpropFilter", {tensor, tensor, tensor}, false));
  registry.add(conv3d_def("Conv3DBackpropInputV2",
                          {input("Tshape", kIndices).at_plan_time(), tensor, tensor}, true));
  registry.add(conv3d_def("Conv3DBackpropFilterV2",
                          {tensor, input(DType::kInt32).at_plan_time(), tensor}, true));
}

namespace ops {

Output conv3d(const Operand& input, const Operand& filter, const Conv3DOptions& options,
              Location where) {
  return add_tensor("Conv3D", {input, filter}, conv3d_attrs(options), options.name, where);
}

Output conv3d_transpose(const Operand& input, const Operand& filter, const Operand& output_shape,
                        const Conv3DOptions& options, Location where) {
  return add_tensor("Conv3DBackpropInputV2", {output_shape, filter, input}, conv3d_attrs(options),
                    name_or(options.name, "conv3d_transpose"), where);
}

}  // namespace ops
}  // namespace kiln
