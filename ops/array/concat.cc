// Joining tensors: ConcatV2, its older spelling Concat, and Pack.
#include <algorithm>

#include "kiln/ops/array.h"
#include "kiln/ops/state.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/concat_parts.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// The tensors to join are the inputs [begin, end). The axis is the first input of Concat, and the
// last of ConcatV2.
struct ConcatInputs {
  int begin;
  int end;
  int axis;
};

ConcatInputs concat_inputs(std::string_view type, int count) {
  if (type == "Concat") return {.begin = 1, .end = count, .axis = 0};
  return {.begin = 0, .end = count - 1, .axis = count - 1};
}

// The elements of the inputs, end to end, if all are parts of a shape.
std::optional<PartialInts> joined_ints(const OpContext& context, int begin, int end) {
  PartialInts joined;
  for (int i = begin; i < end; ++i) {
    const std::optional<PartialInts> part = shape_ints(context, i);
    if (!part) return std::nullopt;
    joined.insert(joined.end(), part->begin(), part->end());
  }
  return joined;
}

Shape common_rank(const OpContext& context, const ConcatInputs& inputs) {
  Shape first = Shape::unknown();
  for (int i = inputs.begin; i < inputs.end; ++i) {
    const Shape& shape = context.shape(i);
    if (!first.has_rank()) first = shape;
    require(!shape.has_rank() || shape.rank() == first.rank(),
            "the inputs must have one rank, but have the shapes ", first, " and ", shape);
  }
  require(first.rank() != 0, "Can't concatenate scalars; use stack instead");
  return first.has_rank() ? Shape::of_rank(first.rank()) : first;
}

void infer_concat(InferContext& context) {
  const ConcatInputs inputs = concat_inputs(context.op().name, context.input_count());
  const DType dtype = context.dtype(inputs.begin);
  Shape shape = common_rank(context, inputs);
  const std::optional<std::int64_t> given_axis = context.int_scalar(inputs.axis);
  if (!given_axis || !shape.has_rank()) {
    context.add_output(dtype, shape);
    return;
  }
  const int axis = normalize_axis(*given_axis, shape.rank());
  std::int64_t total = 0;
  for (int i = inputs.begin; i < inputs.end; ++i) {
    Shape part = context.shape(i);
    total = add_dims(total, part[axis]);
    if (!part.has_rank()) continue;
    part.set(axis, kAny);
    require(part.is_compatible_with(shape), "the inputs must have equal sizes outside axis ", axis,
            ", but input ", i - inputs.begin, " has shape ", context.shape(i),
            " and those before it have ", shape);
    shape = merge_shapes(shape, part, "the shapes");
  }
  shape.set(axis, total);
  add_output_with_ints(context, dtype, shape, joined_ints(context, inputs.begin, inputs.end));
}

// Lays the inputs end to end along an axis of the output.
Kernel prepare_join(PrepareContext& context, int begin, int end, std::int64_t given_axis) {
  const Shape& output = context.output_shape(0);
  if (output.num_elements() == 0) return {};
  const int axis = normalize_axis(given_axis, output.rank());
  const Shape whole = around_axis(output, axis);
  CopyList copies(context);
  std::int64_t start = 0;
  for (int i = begin; i < end; ++i) {
    const std::int64_t size = context.shape(i).num_elements() / (whole[0] * whole[2]);
    const Grid place = Grid(whole).narrow(1, start, size);
    copies.copy(i, place.dense(), place);
    start += size;
  }
  return copies.kernel();
}

Kernel prepare_concat(PrepareContext& context) {
  const ConcatInputs inputs = concat_inputs(context.op().name, context.input_count());
  return prepare_join(context, inputs.begin, inputs.end, planned_int(context, inputs.axis));
}

// A concatenation of concatenations, which nothing else reads, copies each part only once.
void flatten_concat(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const std::optional<int> axis = concat_axis(rewriter, *instr.outputs[0]);
  if (!axis) return;
  std::vector<Value*> inputs = concat_parts(rewriter, instr, Nested::kUnshared);
  inputs.push_back(instr.inputs.back());
  if (!std::ranges::equal(inputs, instr.inputs)) {
    rewriter.replace(instr.outputs[0], rewriter.add("ConcatV2", inputs));
  }
}

// The size of each input along the axis.
Operand joined_sizes(const GradientContext& context, const ConcatInputs& inputs,
                     const Operand& axis) {
  const auto known_axis = constant_ints(axis);
  std::vector<std::int64_t> known;
  OperandList sizes = {};
  for (int i = inputs.begin; i < inputs.end; ++i) {
    const Output& input = context.input(i);
    known.push_back(known_axis ? input.shape()[static_cast<int>(known_axis->at(0))] : kAny);
    if (known.back() != kAny) {
      sizes.push_back(known.back());
    } else {
      sizes.push_back(ops::strided_slice(ops::shape(input), as_vector(axis), as_vector(axis),
                                         std::nullopt, {.shrink_axis_mask = 1}));
    }
  }
  if (std::ranges::count(known, kAny) == 0) return known;
  return ops::stack(sizes);
}

void concat_gradient(GradientContext& context) {
  const ConcatInputs inputs = concat_inputs(context.op().type(), context.input_count());
  const Operand axis = as_dtype(as_scalar(context.input(inputs.axis)), DType::kInt32);
  const std::vector<Output> pieces =
      ops::split(context.grad(), joined_sizes(context, inputs, axis), {.axis = axis});
  for (int i = inputs.begin; i < inputs.end; ++i) {
    if (context.needs(i)) context.set(i, pieces[i - inputs.begin]);
  }
}

void infer_pack(InferContext& context) {
  Shape shape = Shape::unknown();
  for (int i = 0; i < context.input_count(); ++i) {
    shape = merge_shapes(shape, context.shape(i), "the shapes of all inputs");
  }
  if (shape.has_rank()) {
    const int axis = normalize_axis(context.attrs().get_int("axis"), shape.rank() + 1);
    shape = with_dim_inserted(shape, axis, context.input_count());
  }
  add_output_with_ints(context, context.dtype(0), shape,
                       joined_ints(context, 0, context.input_count()));
}

Kernel prepare_pack(PrepareContext& context) {
  return prepare_join(context, 0, context.input_count(), context.attrs().get_int("axis"));
}

void pack_gradient(GradientContext& context) {
  const std::vector<Output> pieces = ops::unstack(
      context.grad(), {.num = context.input_count(), .axis = context.attrs().get_int("axis")});
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i)) context.set(i, pieces[i]);
  }
}

}  // namespace

void register_concat_ops(OpRegistry& registry) {
  registry.add({.name = "ConcatV2",
                .inputs = {input_list("T", "N", kByteCopyable), plan_ints("Tidx")},
                .infer = infer_concat,
                .prepare = prepare_concat,
                .gradient = concat_gradient,
                .rewrites = {.fuse_chains = flatten_concat}});
  registry.add({.name = "Concat",
                .inputs = {kPlanInt32, input_list("T", "N", kByteCopyable)},
                .infer = infer_concat,
                .prepare = prepare_concat,
                .gradient = concat_gradient});
  registry.add({.name = "Pack",
                .inputs = {input_list("T", "N", kByteCopyable)},
                .attrs = {"axis"},
                .defaults = {{"axis", 0}},
                .infer = infer_pack,
                .prepare = prepare_pack,
                .gradient = pack_gradient});
}

namespace ops {

Output concat(const OperandList& values, const Operand& axis, const OpOptions& options,
              Location where) {
  const std::string name = name_or(options.name, "concat");
  // TensorFlow would not load a ConcatV2 of one tensor.
  if (values.size() == 1) return identity(values[0], {.name = name}, where);
  OperandList inputs = values;
  inputs.push_back(axis);
  return add_tensor("ConcatV2", inputs, {}, name, where);
}

Output stack(const OperandList& values, const StackOptions& options, Location where) {
  return add_tensor("Pack", values, {{"axis", options.axis}}, name_or(options.name, "stack"),
                    where);
}

}  // namespace ops
}  // namespace kiln
