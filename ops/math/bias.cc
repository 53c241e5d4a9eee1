// BiasAdd, and BiasAddGrad, which sums a gradient over all axes but the channels.
#include <utility>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/math/elementwise.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr int kChannelsFirst = 1;
constexpr int kChannelsLast = -1;

int channel_axis(const Attrs& attrs) {
  if (!attrs.has("data_format")) return kChannelsLast;  // BiasAddV1 has no data format.
  const bool first = choice_attr(attrs, "data_format", {"NHWC", "NCHW"}) == "NCHW";
  return first ? kChannelsFirst : kChannelsLast;
}

Attrs format_for(int axis) { return {{"data_format", axis == kChannelsFirst ? "NCHW" : "NHWC"}}; }

void infer_bias_add(InferContext& context) {
  const int axis = channel_axis(context.attrs());
  Shape shape = context.shape(0);
  require_min_rank(shape, 2, "the value");
  const Shape bias = with_rank(context.shape(1), 1, "the bias");
  if (shape.has_rank()) {
    shape.set(axis, merge_dims(shape[axis], bias[0], "the numbers of channels and of biases"));
  }
  context.add_output(context.dtype(0), shape);
}

// With the channels first, the bias is reshaped to [channels, 1, ...] and added. So every BiasAdd
// that is left has its channels last, and can use the kernel of an addition.
void expand_bias_add(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Shape& shape = instr.outputs[0]->shape();
  if (channel_axis(*instr.attrs) != kChannelsFirst) return;
  std::vector<std::int64_t> sizes(shape.rank() - 1, 1);
  sizes[0] = shape[1];
  Value* bias = rewriter.add("Reshape", {instr.inputs[1], rewriter.sizes(sizes)});
  rewriter.replace(instr.outputs[0], rewriter.add("AddV2", {instr.inputs[0], bias}));
}

void differentiate_bias_add(GradientContext& context) {
  if (context.needs(0)) context.set(0, context.grad());
  if (context.needs(1)) {
    context.set(
        1, add_tensor("BiasAddGrad", {context.grad()}, format_for(channel_axis(context.attrs()))));
  }
}

void infer_bias_add_grad(InferContext& context) {
  require_min_rank(context.shape(0), 2, "the gradient");
  context.add_output(context.dtype(0), {context.shape(0)[channel_axis(context.attrs())]});
}

void expand_bias_add_grad(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const int rank = instr.inputs[0]->shape().rank();
  const int channels = normalize_axis(channel_axis(*instr.attrs), rank);
  std::vector<std::int64_t> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != channels) axes.push_back(axis);
  }
  rewriter.replace(instr.outputs[0], rewriter.add("Sum", {instr.inputs[0], rewriter.ints(axes)}));
}

void differentiate_bias_add_grad(GradientContext& context) {
  context.set(0, add_tensor("BiasAdd", {ops::zeros_like(context.input(0)), context.grad()},
                            format_for(channel_axis(context.attrs()))));
}

}  // namespace

void register_bias_ops(OpRegistry& registry) {
  OpDef bias_add = define_elementwise(addition());
  bias_add.name = "BiasAddV1";
  bias_add.infer = infer_bias_add;
  bias_add.gradient = differentiate_bias_add;
  bias_add.rewrites.expand = expand_bias_add;
  registry.add(bias_add);
  bias_add.name = "BiasAdd";
  bias_add.attrs = {"data_format"};
  bias_add.defaults = format_for(kChannelsLast);
  registry.add(std::move(bias_add));
  registry.add({.name = "BiasAddGrad",
                .inputs = {input("T", kNumbers | kComplexes)},
                .attrs = {"data_format"},
                .defaults = format_for(kChannelsLast),
                .infer = infer_bias_add_grad,
                .gradient = differentiate_bias_add_grad,
                .rewrites = {.expand = expand_bias_add_grad}});
}

namespace ops {

Output bias_add(const Operand& value, const Operand& bias, const BiasAddOptions& options,
                Location where) {
  return add_tensor(
      "BiasAdd", {value, bias},
      format_for(options.data_format == DataFormat::kNCHW ? kChannelsFirst : kChannelsLast),
      options.name, where);
}

}  // namespace ops
}  // namespace kiln
