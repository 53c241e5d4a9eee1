// QuantizedConv2D, QuantizedMatMul and QuantizedMul: products of 8-bit codes, as 32-bit codes.
//
// Each operand is *centred*: the code of zero is subtracted from it. The products of centred codes
// are then summed by the ordinary op in float64, which holds such integers exactly. The result's
// step is the product of the operands' steps.
#include "ops/common/window.h"
#include "ops/extended/quantization/codes.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

Kernel prepare_centre_codes(PrepareContext& context) {
  return [count = context.shape(0).num_elements()](RunContext& run) {
    const double zero = CodeScale(DType::kQUInt8, input_range(run, 1)).unbounded_code(0);
    const auto* codes = run.input<QUInt8>(0);
    auto* centred = run.output<double>(0);
    for (std::int64_t i = 0; i < count; ++i) centred[i] = codes[i].value - zero;
  };
}

// The inputs are the sums, and the ranges of both operands. A sum wraps around, as in TensorFlow.
Kernel prepare_product_codes(PrepareContext& context) {
  return [count = context.shape(0).num_elements()](RunContext& run) {
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<QInt32>(0)[i].value =
          static_cast<std::int32_t>(bounded_integer(run.input<double>(0)[i]));
    }
    const float step = CodeScale(DType::kQUInt8, input_range(run, 1)).step() *
                       CodeScale(DType::kQUInt8, input_range(run, 3)).step();
    set_output_range(run, 1, {step * -0x1p31F, step * 0x1p31F});
  };
}

// The inputs of all three ops are two operands, and then the range of each.
Value* centred_operand(Rewriter& rewriter, const Instr& instr, int operand) {
  const std::vector<Value*>& inputs = instr.inputs;
  return rewriter.add("_CentreCodes",
                      {inputs[operand], inputs[2 + (2 * operand)], inputs[3 + (2 * operand)]});
}

void replace_with_sums(Rewriter& rewriter, Instr& instr, Value* sums) {
  const std::vector<Value*> results = rewriter.add_outputs(
      "_ProductCodes", {sums, instr.inputs[2], instr.inputs[3], instr.inputs[4], instr.inputs[5]});
  for (std::size_t i = 0; i < results.size(); ++i) rewriter.replace(instr.outputs[i], results[i]);
}

// The attribute that names the result's dtype.
const char* result_attr(const FloatOp& product) {
  return product.op->name == "Conv2D" ? "out_type" : "Toutput";
}

void infer_quantized_product(InferContext& context) {
  check_range_inputs(context, 2, 4);
  const DType dtype = code_dtype_attr(context, result_attr(FloatOp::of(context.op())), kQInt32s);
  add_quantized_outputs(context, dtype, shape_of_float_op(context, {0, 1}));
}

// Where the windows leave some of the image over, Conv2D ignores its end. QuantizedConv2D ignores
// about half of that at the beginning instead.
std::int64_t skipped_pixels(const WindowAxis& axis, bool is_valid) {
  const std::int64_t covered =
      ((axis.output - 1) * axis.stride) + ((axis.size - 1) * axis.dilation) + 1;
  if (axis.output == 0 || covered >= axis.input) return 0;
  return (axis.input - covered - (is_valid ? 1 : 0)) / 2;
}

Value* crop_for_windows(Rewriter& rewriter, const Instr& instr, Value* image) {
  const Shape& filter = instr.inputs[1]->shape();
  const Window window = window_of(*instr.attrs, image->shape(), {filter[0], filter[1]});
  const bool is_valid = instr.attrs->get_string("padding") == "VALID";
  const std::int64_t top = skipped_pixels(window.rows, is_valid);
  const std::int64_t left = skipped_pixels(window.columns, is_valid);
  if (top == 0 && left == 0) return image;
  return rewriter.add("Slice",
                      {image, rewriter.ints({0, top, left, 0}), rewriter.ints({-1, -1, -1, -1})});
}

void expand_quantized_product(Rewriter& rewriter, Instr& instr) {
  const FloatOp& product = FloatOp::of(*instr.op);
  Value* first = centred_operand(rewriter, instr, 0);
  if (instr.is("QuantizedConv2D")) first = crop_for_windows(rewriter, instr, first);
  Value* second = centred_operand(rewriter, instr, 1);
  replace_with_sums(
      rewriter, instr,
      rewriter.add(product.op->name, {first, second}, product.attrs_from(*instr.attrs)));
}

OpDef quantized_product(const FloatOp& product, const char* first_type, const char* second_type,
                        Attrs defaults) {
  std::vector<const char*> attrs = product.attrs;
  attrs.push_back(result_attr(product));
  return {
      .name = cat("Quantized", product.op->name),
      .inputs = with_range_inputs({input(first_type, kQUInt8s), input(second_type, kQUInt8s)}, 4),
      .attrs = attrs,
      .defaults = defaults.set(result_attr(product), DType::kQInt32),
      .infer = infer_quantized_product,
      .gradient = kNoGradient,
      .rewrites = {.expand = expand_quantized_product},
      .data = product};
}

}  // namespace

void register_quantized_product_ops(OpRegistry& registry) {
  registry.add(quantized_product({&registry.get("Conv2D"), {"strides", "padding", "dilations"}},
                                 "Tinput", "Tfilter",
                                 {{"dilations", std::vector<std::int64_t>{1, 1, 1, 1}}}));
  OpDef matmul = quantized_product({&registry.get("MatMul"), {"transpose_a", "transpose_b"}}, "T1",
                                   "T2", {{"transpose_a", false}, {"transpose_b", false}});
  matmul.ignored_attrs = {"Tactivation"};
  registry.add(matmul);
  registry.add(quantized_product({&registry.get("Mul")}, "T1", "T2", {}));

  registry.add({.name = "_CentreCodes",
                .inputs = with_range_inputs({input(DType::kQUInt8)}, 2),
                .traits = {.internal = true},
                .infer = [](InferContext& c) { c.add_output(DType::kFloat64, c.shape(0)); },
                .prepare = prepare_centre_codes,
                .gradient = kNoGradient});
  registry.add(
      {.name = "_ProductCodes",
       .inputs = with_range_inputs({input(DType::kFloat64)}, 4),
       .traits = {.internal = true},
       .infer = [](InferContext& c) { add_quantized_outputs(c, DType::kQInt32, c.shape(0)); },
       .prepare = prepare_product_codes,
       .gradient = kNoGradient});
}

}  // namespace kiln
