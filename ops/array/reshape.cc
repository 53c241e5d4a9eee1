// Ops whose output is their input, perhaps under another shape. None of them copies.
#include <algorithm>

#include "kiln/ops/array/shapes.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

void add_view_output(InferContext& context, const Shape& shape) {
  add_output_with_ints(context, context.dtype(0), shape, shape_ints(context, 0));
}

// The product of the sizes that are known and not 0.
std::int64_t positive_product(const Shape& shape) {
  std::int64_t product = 1;
  for (const std::int64_t size : shape) product = size > 0 ? multiply_dims(product, size) : product;
  return product;
}

bool has_zero(const Shape& shape) { return std::ranges::find(shape, 0) != shape.end(); }

// Works out the size that `target` gives as -1. If `target` also has a 0, any size would fit, and
// TensorFlow takes the one that makes the products of the nonzero sizes equal.
std::int64_t remaining_size(const Shape& input, const Shape& target) {
  if (has_zero(input) && !has_zero(target)) return 0;
  return positive_product(input) / positive_product(target);
}

void infer_reshape(InferContext& context) {
  const Shape& sizes_shape = context.shape(1);
  require(sizes_shape.rank() <= 1, "the new shape must be a vector, but has shape ", sizes_shape);
  Shape target = shape_of_rank(sizes_shape.num_elements());
  const PartialInts sizes = context.partial_ints(1).value_or(PartialInts());
  int wildcards = 0;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    const std::optional<std::int64_t> size = sizes[axis];
    if (!size) continue;
    require(*size >= -1, "size ", axis, " of the new shape must not be negative, but is ", *size);
    require(*size != -1 || ++wildcards == 1, "only one size of the new shape may be -1");
    target.set(axis, *size);
  }

  // A size that is computed during the run stays unknown here, even if only one value would fit. If
  // the shape were fully known, the planner might drop the node, and a wrong size go unreported.
  const Shape& input = context.shape(0);
  if (input.is_fully_defined() && target.has_rank() &&
      std::ranges::count(target, kAny) == wildcards) {
    const Shape asked = target;
    const auto open = static_cast<int>(std::ranges::find(target, kAny) - target.begin());
    if (wildcards == 1) target.set(open, remaining_size(input, asked));
    require(target.num_elements() == input.num_elements(), "Cannot reshape a tensor with ",
            input.num_elements(), " elements, of shape ", input, ", to shape ", asked);
  }
  add_view_output(context, target);
}

void infer_expand_dims(InferContext& context) {
  const Shape& input = context.shape(0);
  const std::optional<std::int64_t> axis = context.int_scalar(1);
  if (!input.has_rank()) {
    context.add_output(context.dtype(0), input);
  } else if (!axis) {
    context.add_output(context.dtype(0), shape_of_rank(input.rank() + 1));
  } else {
    add_view_output(context, with_dim_inserted(input, normalize_axis(*axis, input.rank() + 1), 1));
  }
}

Shape squeezed(const Shape& input, const std::vector<std::int64_t>& axes) {
  if (!input.has_rank() || (axes.empty() && !input.is_fully_defined())) return Shape::unknown();
  std::uint32_t named = 0;
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis(given, input.rank());
    require(input[axis] == 1 || input[axis] == kAny, "cannot squeeze axis ", given, " of shape ",
            input, ", since its size is not 1");
    named |= 1U << axis;
  }
  Shape result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool removed = axes.empty() ? input[axis] == 1 : (named >> axis & 1U) != 0;
    if (!removed) result.push_back(input[axis]);
  }
  return result;
}

void infer_squeeze(InferContext& context) {
  add_view_output(context, squeezed(context.shape(0), context.attrs().get_ints("squeeze_dims")));
}

void infer_ensure_shape(InferContext& context) {
  const Shape& expected = context.attrs().get_shape("shape");
  require(context.shape(0).is_compatible_with(expected), "the shape ", context.shape(0),
          " is not compatible with the expected shape ", expected);
  add_view_output(context, merge_shapes(context.shape(0), expected, "the shapes"));
}

void infer_unchanged(InferContext& context) { add_view_output(context, context.shape(0)); }

void infer_identity_n(InferContext& context) {
  for (int i = 0; i < context.input_count(); ++i) context.add_output(context.input(i));
}

// Collapses a chain of these ops into one Reshape, or into nothing if the chain keeps the shape.
void simplify_view(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* output = instr.outputs[0];
  if (!output->shape().is_fully_defined() || !instr.inputs[0]->shape().is_fully_defined()) return;
  if (instr.inputs.size() > 1 && instr.inputs[1]->constant() == nullptr) return;
  Value* source = instr.inputs[0];
  const Instr* earlier = source->made_by("Reshape");
  if (earlier != nullptr && earlier->inputs[1]->constant() != nullptr) source = earlier->inputs[0];

  if (source->shape() == output->shape()) {
    rewriter.replace(output, source);
  } else if (source != instr.inputs[0] || !instr.is("Reshape")) {
    Value* sizes = rewriter.sizes(output->shape().dims());
    rewriter.replace(output, rewriter.add("Reshape", {source, sizes}));
  }
}

void reshape_gradient(GradientContext& context) {
  context.set(0, reshape_like(context.grad(), context.input(0)));
}

void identity_gradient(GradientContext& context) {
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i) && context.has_grad(i)) context.set(i, context.grad(i));
  }
}

void refuse_gradient(GradientContext& context) {
  fail("Gradient explicitly disabled. Reason: ", printable(context.attrs().get_string("message")));
}

}  // namespace

void register_reshape_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::vector<Param>& inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults, InferFn infer,
                       GradientRule gradient) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = attrs,
                  .defaults = defaults,
                  .traits = {.only_reshapes = true},
                  .infer = infer,
                  .prepare = prepare_view,
                  .cost = cost_of_view,
                  .gradient = gradient,
                  .rewrites = {.simplify = simplify_view}});
  };
  const Param tensor = input("T", kByteCopyable);
  add("Reshape", {tensor, plan_ints("Tshape")}, {}, {}, infer_reshape, reshape_gradient);
  add("ExpandDims", {tensor, plan_ints("Tdim")}, {}, {}, infer_expand_dims, reshape_gradient);
  add("Squeeze", {tensor}, {"squeeze_dims"}, {{"squeeze_dims", std::vector<std::int64_t>()}},
      infer_squeeze, reshape_gradient);
  add("EnsureShape", {tensor}, {"shape"}, {}, infer_ensure_shape, identity_gradient);
  // These three give a variable's value, whereas Identity gives an alias of the variable.
  add("Snapshot", {tensor}, {}, {}, infer_unchanged, identity_gradient);
  add("StopGradient", {tensor}, {}, {}, infer_unchanged, kNoGradient);
  add("PreventGradient", {tensor}, {"message"}, {{"message", ""}}, infer_unchanged,
      refuse_gradient);
  // IdentityN has no kernel, and takes even dtypes that no tensor holds: an imported call may
  // return strings beside the results that Kiln can compute.
  registry.add({.name = "IdentityN",
                .inputs = {mixed_list("T", kAnyDType).or_tensor_list()},
                .traits = {.forwards_inputs = true},
                .infer = infer_identity_n,
                .gradient = identity_gradient});
}

namespace ops {

Output reshape(const Operand& tensor, const Operand& shape, const OpOptions& options,
               Location where) {
  return add_tensor("Reshape", {tensor, shape}, {}, options.name, where);
}

Output expand_dims(const Operand& input, const Operand& axis, const OpOptions& options,
                   Location where) {
  return add_tensor("ExpandDims", {input, axis}, {}, options.name, where);
}

Output squeeze(const Operand& input, const Operand& axis, const OpOptions& options,
               Location where) {
  const Composite composite("squeeze", {input}, where);
  std::vector<std::int64_t> axes;
  check_call("squeeze", where, [&] {
    const auto known = axis.has_value() ? constant_ints(axis) : axes;
    if (!known) fail("the axes must be constant integers");
    axes = *known;
  });
  return add_tensor("Squeeze", {input}, {{"squeeze_dims", axes}}, options.name);
}

Output ensure_shape(const Operand& x, const Shape& shape, const OpOptions& options,
                    Location where) {
  return add_tensor("EnsureShape", {x}, {{"shape", shape}}, options.name, where);
}

std::vector<Output> identity_n(const OperandList& inputs, const OpOptions& options,
                               Location where) {
  return add_op("IdentityN", inputs, {}, options.name, where).outputs();
}

Output snapshot(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("Snapshot", {input}, {}, options.name, where);
}

Output stop_gradient(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("StopGradient", {input}, {}, options.name, where);
}

Output prevent_gradient(const Operand& input, const PreventGradientOptions& options,
                        Location where) {
  return add_tensor("PreventGradient", {input}, {{"message", options.message}}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
