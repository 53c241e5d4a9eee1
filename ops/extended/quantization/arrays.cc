// Quantized ops that only move or clamp codes: QuantizedReshape, QuantizedConcat, QuantizedRelu and
// QuantizedRelu6.
#include <numeric>

#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

void infer_quantized_reshape(InferContext& context) {
  check_range_inputs(context, 2, 2);
  add_quantized_outputs(context, context.dtype(0), shape_of_float_op(context, {0, 1}));
}

Kernel prepare_quantized_reshape(PrepareContext& context) {
  context.view_of(/*output=*/0, /*input=*/0);
  return [](RunContext& run) { set_output_range(run, 1, input_range(run, 2)); };
}

// The inputs are the axis, N tensors, their N minima and their N maxima.
int concatenated_count(const OpContext& context) { return (context.input_count() - 1) / 3; }

void infer_quantized_concat(InferContext& context) {
  const int count = concatenated_count(context);
  check_range_inputs(context, 1 + count, 2 * count);
  std::vector<int> values_then_axis(count + 1, 0);
  std::iota(values_then_axis.begin(), values_then_axis.end() - 1, 1);
  add_quantized_outputs(context, context.dtype(1), shape_of_float_op(context, values_then_axis));
}

RealRange range_of_part(const RunContext& run, int part, int count) {
  return {*run.input<float>(1 + count + part), *run.input<float>(1 + (2 * count) + part)};
}

// It covers zero and all the parts. For signed codes it is symmetric.
RealRange range_of_whole(const RunContext& run, int count, DType dtype) {
  RealRange whole = {0, range_of_part(run, 0, count).max};
  for (int part = 0; part < count; ++part) {
    const RealRange range = range_of_part(run, part, count);
    whole = {std::min(whole.min, range.min), std::max(whole.max, range.max)};
  }
  if (CodeLimits(dtype).lowest == 0) return whole;
  const float bound = std::max(std::abs(whole.min), std::abs(whole.max));
  return {-bound, bound};
}

Kernel prepare_quantized_concat(PrepareContext& context) {
  const Shape& shape = context.output_shape(0);
  const int axis = normalize_axis(*context.int_scalar(0), shape.rank());
  const int count = concatenated_count(context);
  std::vector<std::int64_t> widths(count);
  for (int part = 0; part < count; ++part) {
    widths[part] = product_of_dims(context.shape(1 + part), axis, shape.rank());
  }
  return [=, dtype = context.dtype(1), rows = product_of_dims(shape, 0, axis),
          stride = product_of_dims(shape, axis, shape.rank())](RunContext& run) {
    const RealRange whole = range_of_whole(run, count, dtype);
    const CodeScale target(dtype, whole);
    std::int64_t offset = 0;
    for (int part = 0; part < count; offset += widths[part++]) {
      const RealRange range = range_of_part(run, part, count);
      const CodeScale source(dtype, range);
      const bool is_copied = range.min == whole.min && range.max == whole.max;
      const std::int64_t width = widths[part];
      for (std::int64_t i = 0; i < rows * width; ++i) {
        const std::int32_t code = load_code(dtype, run.input(1 + part), i);
        store_code(dtype, run.output(0), (i / width * stride) + offset + (i % width),
                   is_copied ? code : target.code(source.real(code)));
      }
    }
    set_output_range(run, 1, whole);
  };
}

void infer_quantized_relu(InferContext& context) {
  check_range_inputs(context, 1, 2);
  const DType dtype = code_dtype_attr(context, "out_type", DTypeSet::of({context.dtype(0)}));
  add_quantized_outputs(context, dtype, context.shape(0));
}

Kernel prepare_quantized_relu(PrepareContext& context) {
  return [count = context.shape(0).num_elements(), dtype = context.dtype(0),
          stops_at_six = context.op().name == "QuantizedRelu6"](RunContext& run) {
    const RealRange range = input_range(run, 1);
    const CodeScale scale(dtype, range);
    const std::int64_t low = scale.exact_code(0);
    const std::int64_t high = stops_at_six ? scale.exact_code(6) : CodeLimits(dtype).highest;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t code = load_code(dtype, run.input(0), i);
      store_code(dtype, run.output(0), i, std::min(std::max(code, low), high));
    }
    set_output_range(run, 1, range);
  };
}

}  // namespace

void register_quantized_array_ops(OpRegistry& registry) {
  const DTypeSet codes = kQUInt8s | kQInt32s;
  registry.add({.name = "QuantizedReshape",
                .inputs = with_range_inputs(
                    {input("T", codes), input("Tshape", kIndices).at_plan_time()}, 2),
                .infer = infer_quantized_reshape,
                .prepare = prepare_quantized_reshape,
                .gradient = kNoGradient,
                .data = FloatOp{&registry.get("Reshape")}});
  const Param bounds = input_list(nullptr, "N", DTypeSet::of({DType::kFloat32}));
  registry.add(
      {.name = "QuantizedConcat",
       .inputs = {input(DType::kInt32).at_plan_time(), input_list("T", "N", codes), bounds, bounds},
       .infer = infer_quantized_concat,
       .prepare = prepare_quantized_concat,
       .gradient = kNoGradient,
       .data = FloatOp{&registry.get("ConcatV2")}});
  for (const char* name : {"QuantizedRelu", "QuantizedRelu6"}) {
    registry.add({.name = name,
                  .inputs = with_range_inputs({input("Tinput", codes)}, 2),
                  .attrs = {"out_type"},
                  .defaults = {{"out_type", DType::kQUInt8}},
                  .infer = infer_quantized_relu,
                  .prepare = prepare_quantized_relu,
                  .gradient = kNoGradient});
  }
}

}  // namespace kiln
