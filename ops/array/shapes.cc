// Ops that describe a tensor or compute with shapes. Once the plan knows its shapes, all of their
// results are constants, so none has a kernel.
#include "kiln/ops/array/shapes.h"

#include <limits>

#include "kiln/ops/array/slicing.h"
#include "kiln/ops/math.h"
#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

std::optional<std::int64_t> as_element(std::int64_t size, DType dtype) {
  if (size == kAny) return std::nullopt;
  require(dtype == DType::kInt64 || size <= std::numeric_limits<std::int32_t>::max(), "the size ",
          size, " does not fit in int32; ask for int64");
  return size;
}

void add_shape_output(InferContext& context, const Shape& shape, DType dtype) {
  if (!shape.has_rank()) {
    context.add_output(dtype, {kAny});
    return;
  }
  PartialInts sizes;
  for (const std::int64_t size : shape) sizes.push_back(as_element(size, dtype));
  context.add_ints_output(dtype, {shape.rank()}, sizes);
}

void infer_shapes(InferContext& context) {
  const DType dtype = index_dtype_attr(context, "out_type");
  for (int i = 0; i < context.input_count(); ++i) {
    add_shape_output(context, context.shape(i), dtype);
  }
}

void infer_size(InferContext& context) {
  const DType dtype = index_dtype_attr(context, "out_type");
  context.add_ints_output(dtype, {}, {as_element(context.shape(0).num_elements(), dtype)});
}

void infer_rank(InferContext& context) {
  const Shape& shape = context.shape(0);
  context.add_ints_output(DType::kInt32, {},
                          {as_element(shape.has_rank() ? shape.rank() : kAny, DType::kInt32)});
}

void infer_broadcast_args(InferContext& context) {
  vector_length(context, 0, "the first shape");
  vector_length(context, 1, "the second shape");
  const Shape shape = broadcast_shapes(context.shape_from(0), context.shape_from(1));
  // Until both are known, a run may still find that they do not fit.
  if (context.value(0) != nullptr && context.value(1) != nullptr) {
    add_shape_output(context, shape, context.dtype(0));
  } else {
    context.add_output(context.dtype(0), {shape.has_rank() ? shape.rank() : kAny});
  }
}

// Where each input of a concatenation starts in the result.
void infer_concat_offset(InferContext& context) {
  const DType dtype = context.dtype(1);
  std::int64_t rank = kAny;
  bool known = context.int_scalar(0).has_value();
  for (int i = 1; i < context.input_count(); ++i) {
    rank = merge_dims(rank, vector_length(context, i, "a shape"), "the ranks");
    known = known && context.value(i) != nullptr;
  }
  if (!known) {
    for (int i = 1; i < context.input_count(); ++i) context.add_output(dtype, {rank});
    return;
  }
  Shape common = shape_of_rank(rank);
  const int axis = normalize_axis(planned_int(context, 0), common.rank());
  PartialInts offsets(rank, 0);
  std::int64_t offset = 0;
  for (int i = 1; i < context.input_count(); ++i) {
    offsets[axis] = as_element(offset, dtype);
    context.add_ints_output(dtype, {rank}, offsets);
    Shape shape = context.shape_from(i);
    offset = add_dims(offset, shape[axis]);
    shape.set(axis, kAny);
    common = merge_shapes(common, shape, "the shapes outside the axis");
  }
}

}  // namespace

void register_shape_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, const std::vector<Param>& inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults,
                       InferFn infer) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = attrs,
                  .defaults = defaults,
                  .infer = infer,
                  .gradient = kNoGradient});
  };
  const Attrs out_type = {{"out_type", DType::kInt32}};
  add("Shape", {input("T", kByteCopyable)}, {"out_type"}, out_type, infer_shapes);
  add("VariableShape", {input(nullptr, kByteCopyable)}, {"out_type"}, out_type, infer_shapes);
  add("ShapeN", {input_list("T", "N", kByteCopyable)}, {"out_type"}, out_type, infer_shapes);
  add("Size", {input("T", kByteCopyable)}, {"out_type"}, out_type, infer_size);
  add("Rank", {input("T", kByteCopyable)}, {}, {}, infer_rank);
  add("BroadcastArgs", {plan_ints("T"), plan_ints("T")}, {}, {}, infer_broadcast_args);
  // No type attribute, since TensorFlow 1.14 has none here.
  add("ConcatOffset", {kPlanInt32, input_list(nullptr, "N", kIndices).at_plan_time()}, {}, {},
      infer_concat_offset);
}

namespace ops {

Output shape(const Operand& input, const ShapeOptions& options, Location where) {
  return add_tensor("Shape", {input}, {{"out_type", options.out_type}}, options.name, where);
}

std::vector<Output> shape_n(const OperandList& inputs, const ShapeOptions& options,
                            Location where) {
  return add_op("ShapeN", inputs, {{"out_type", options.out_type}}, options.name, where).outputs();
}

Output size(const Operand& input, const ShapeOptions& options, Location where) {
  return add_tensor("Size", {input}, {{"out_type", options.out_type}}, options.name, where);
}

Output size_along(const Operand& input, int axis, const SizeAlongOptions& options, Location where) {
  const Composite composite("size_along", {input}, options.name, where);
  const DType dtype = options.out_type;
  check_call("size_along", where, [&] {
    require(dtype == DType::kInt32 || dtype == DType::kInt64 || is_floating(dtype),
            "out_type must be int32, int64 or a floating-point type, not ", dtype);
    if (const Shape known = shape_of(input); known.has_rank()) normalize_axis(axis, known.rank());
  });
  const DType counted_in = is_floating(dtype) ? DType::kInt64 : dtype;
  const Output size = shape(composite.tensor(input), {.out_type = counted_in})[axis];
  return composite.result(dtype == counted_in ? size : cast(size, dtype));
}

Output rank(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("Rank", {input}, {}, options.name, where);
}

Output broadcast_dynamic_shape(const Operand& shape_x, const Operand& shape_y,
                               const OpOptions& options, Location where) {
  return add_tensor("BroadcastArgs", {shape_x, shape_y}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
