// Limiting a tensor's elements, or its norm.
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

void infer_clip_by_value(InferContext& context) {
  Shape shape = context.shape(0);
  for (const int limit : {1, 2}) {
    if (context.shape(limit).rank() > 0) {
      shape = merge_shapes(shape, context.shape(limit),
                           "the shapes of the tensor and of a limit that is no scalar");
    }
  }
  context.add_output(context.dtype(0), shape);
}

// The two parts of a complex number are limited separately.
void expand_clip_by_value(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (is_complex(instr.inputs[0]->dtype())) {
    const auto clip_part = [&](const char* part) {
      std::vector<Value*> inputs = instr.inputs;
      for (Value*& value : inputs) value = rewriter.add(part, {value});
      return rewriter.add("ClipByValue", inputs);
    };
    return rewriter.replace(instr.outputs[0],
                            rewriter.add("Complex", {clip_part("Real"), clip_part("Imag")}));
  }
  Value* capped = rewriter.add("Minimum", {instr.inputs[0], instr.inputs[2]});
  rewriter.replace(instr.outputs[0], rewriter.add("Maximum", {capped, instr.inputs[1]}));
}

void differentiate_clip_by_value(GradientContext& context) {
  const Output below = ops::minimum(context.input(0), context.input(2)) < context.input(1);
  const Output above = context.input(0) > context.input(2);
  const auto send_to = [&](int input, const Output& mask) {
    context.set(input, unbroadcast(ops::where(mask, context.grad(), 0), context.input(input)));
  };
  if (context.needs(0)) context.set(0, ops::where(below | above, 0, context.grad()));
  if (context.needs(1)) send_to(1, below);
  if (context.needs(2)) send_to(2, above & ~below);
}

void require_same_shape(const Output& result, const Output& input, Location where) {
  require(result.shape().is_compatible_with(input.shape()), where.to_string(),
          ": the limits would broadcast ", input.name(), " from ", input.shape(), " to ",
          result.shape());
}

}  // namespace

void register_clip_op(OpRegistry& registry) {
  registry.add({.name = "ClipByValue",
                .inputs = std::vector(3, input("T", kNumbers | kComplexes)),
                .traits = {.elementwise = true},
                .infer = infer_clip_by_value,
                .gradient = differentiate_clip_by_value,
                .rewrites = {.expand = expand_clip_by_value}});
}

namespace ops {

// This does not add a ClipByValue, because that op cannot broadcast its limits.
Output clip_by_value(const Operand& t, const Operand& clip_value_min, const Operand& clip_value_max,
                     const OpOptions& options, Location where) {
  const Composite composite("clip_by_value", {t, clip_value_min, clip_value_max}, options.name,
                            where);
  const Output input = composite.tensor(t);
  const Output clipped = maximum(minimum(input, clip_value_max), clip_value_min);
  require_same_shape(clipped, input, where);
  return composite.result(clipped);
}

Output clip_by_norm(const Operand& t, const Operand& clip_norm, const Operand& axes,
                    const OpOptions& options, Location where) {
  const Composite composite("clip_by_norm", {t, clip_norm, axes}, options.name, where);
  const Output input = composite.tensor(t);
  const Output limit = composite.tensor(clip_norm, input.dtype());
  const Output squares = reduce_sum(square(input), axes, {.keepdims = true});
  // The root is kept away from zero, where its gradient is infinite.
  const Output is_positive = squares > 0;
  const Output norm = ops::where(is_positive, sqrt(ops::where(is_positive, squares, 1)), squares);
  const Output clipped = input * limit / maximum(norm, limit);
  require_same_shape(clipped, input, where);
  return composite.result(clipped);
}

}  // namespace ops
}  // namespace kiln
