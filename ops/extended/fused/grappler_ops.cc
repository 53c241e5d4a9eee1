// The fused ops that TensorFlow's graph optimizer, Grappler, leaves in a graph that is saved after
// it has run. Each expands into the ops that it was made of, which Kiln then fuses in its own way.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/attr_choice.h"
#include "ops/common/window.h"
#include "ops/extended/common/expansion.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// What may follow a product in "fused_ops", and how many further inputs it takes.
struct FusedStep {
  std::string_view name;
  int arguments = 0;
};
constexpr auto kFusedSteps = std::to_array<FusedStep>({{"BiasAdd", 1},
                                                       {"FusedBatchNorm", 4},
                                                       {"Add", 1},
                                                       {"Mul", 1},
                                                       {"Relu"},
                                                       {"Relu6"},
                                                       {"Elu"},
                                                       {"LeakyRelu"},
                                                       {"Tanh"},
                                                       {"Sigmoid"},
                                                       {"GeluApproximate"},
                                                       {"GeluExact"},
                                                       {"_MklSwish"},
                                                       {"_FusedHardSwish"}});

int arguments_of(const std::string& name) {
  const auto* step = std::ranges::find(kFusedSteps, name, &FusedStep::name);
  require_implemented(step != kFusedSteps.end(), "fused_ops has the unknown op '", name, "'");
  return step->arguments;
}

// Checks the inputs after the product's two, and adds the output.
void add_fused_output(InferContext& context, const Shape& shape, std::int64_t channels) {
  int next = 2;
  for (const std::string& name : context.attrs().get_strings("fused_ops")) {
    const int end = next + arguments_of(name);
    require(end <= context.input_count(), "too few arguments for the fused op ", name);
    for (; next < end; ++next) {
      if (name == "Add" || name == "Mul") continue;
      merge_shapes(context.shape(next), {channels},
                   cat("the shape of an argument of ", name, ", and [channels],"));
    }
  }
  require(next == context.input_count(), "fused_ops takes ", next - 2, " arguments, not ",
          context.input_count() - 2);
  context.add_output(context.dtype(0), shape);
}

void check_fused_inputs(const OpContext& context, int singles, const char* count_attr) {
  const std::int64_t count = context.attrs().get_int(count_attr);
  require(count >= 0 && context.input_count() - singles == count, "the op cannot have ",
          context.input_count(), " inputs if ", count_attr, " is ", count);
}

void check_product_inputs(const OpContext& context) {
  require_implemented(
      !context.attrs().has("num_host_args") || context.attrs().get_int("num_host_args") == 0,
      "num_host_args must be 0");
  check_fused_inputs(context, 2, "num_args");
  for (int i = 0; i < context.input_count(); ++i) {
    require(context.dtype(i) == context.attrs().get_dtype("T"), "input ", i, " must be ",
            context.attrs().get_dtype("T"), ", but is ", context.dtype(i));
  }
}

void infer_grappler_matmul(InferContext& context) {
  check_product_inputs(context);
  const Shape a = with_rank(context.shape(0), 2, "the first operand");
  const Shape b = with_rank(context.shape(1), 2, "the second operand");
  const int a_rows = context.attrs().get_bool("transpose_a") ? 1 : 0;
  const int b_rows = context.attrs().get_bool("transpose_b") ? 1 : 0;
  merge_dims(a[1 - a_rows], b[b_rows], "the inner dimensions");
  add_fused_output(context, {a[a_rows], b[1 - b_rows]}, b[1 - b_rows]);
}

// TensorFlow 1.14 lacks the attribute.
bool has_oihw_filter(const Attrs& attrs) {
  return attrs.has("filter_format") &&
         choice_attr(attrs, "filter_format", {"HWIO", "OIHW"}) == "OIHW";
}

void infer_grappler_conv(InferContext& context) {
  check_product_inputs(context);
  const DataFormat format = data_format_of(context.attrs());
  const Shape image = to_nhwc(context.shape(0), format, "the input");
  Shape filter = with_rank(context.shape(1), 4, "the filter");
  if (has_oihw_filter(context.attrs())) filter = {filter[2], filter[3], filter[1], filter[0]};
  const Window window = window_of(context.attrs(), image, {filter[0], filter[1]});
  const std::int64_t channels =
      context.op().name == "_FusedConv2D" ? filter[3] : multiply_dims(filter[2], filter[3]);
  add_fused_output(
      context, from_nhwc({image[0], window.rows.output, window.columns.output, channels}, format),
      channels);
}

// Those of `names` that `attrs` has.
Attrs picked_attrs(const Attrs& attrs, std::initializer_list<const char*> names) {
  Attrs picked;
  for (const char* name : names) {
    if (const AttrValue* value = attrs.find(name)) picked.set(name, *value);
  }
  return picked;
}

Value* add_activation(Rewriter& rewriter, const std::string& name, Value* x, const Attrs& attrs) {
  const auto number = [&](double value) { return scalar_constant(rewriter, value, x->dtype()); };
  const auto times = [&](Value* a, Value* b) { return rewriter.add("Mul", {a, b}); };
  const auto plus = [&](Value* a, Value* b) { return rewriter.add("AddV2", {a, b}); };
  const auto gelu = [&](const char* curve, Value* argument) {
    return times(times(x, number(0.5)), plus(rewriter.add(curve, {argument}), number(1)));
  };
  if (name == "GeluExact") return gelu("Erf", times(x, number(1 / std::numbers::sqrt2)));
  if (name == "GeluApproximate") {
    Value* cubic = plus(x, times(times(times(x, x), x), number(0.044715)));
    return gelu("Tanh", times(cubic, number(std::sqrt(2 / std::numbers::pi))));
  }
  if (name == "_MklSwish") return times(x, rewriter.add("Sigmoid", {x}));
  if (name == "_FusedHardSwish") {
    return times(times(x, number(1.0 / 6)), rewriter.add("Relu6", {plus(x, number(3))}));
  }
  if (name == "LeakyRelu" && attrs.has("leakyrelu_alpha")) {
    return rewriter.add(name, {x}, {{"alpha", attrs.get_float("leakyrelu_alpha")}});
  }
  return rewriter.add(name, {x});
}

void expand_grappler_product(Rewriter& rewriter, Instr& instr) {
  const Attrs& attrs = *instr.attrs;
  Value* right = instr.inputs[1];
  if (has_oihw_filter(attrs))
    right = rewriter.add("Transpose", {right, rewriter.ints({2, 3, 1, 0})});
  Value* x = rewriter.add(instr.op->name.substr(std::size("_Fused") - 1), {instr.inputs[0], right},
                          picked_attrs(attrs, {"transpose_a", "transpose_b", "strides", "padding",
                                               "explicit_paddings", "data_format", "dilations"}));
  auto next = instr.inputs.begin() + 2;
  for (const std::string& name : attrs.get_strings("fused_ops")) {
    std::vector<Value*> operands = {x};
    operands.insert(operands.end(), next, next + arguments_of(name));
    next += arguments_of(name);
    Attrs step_attrs;
    if (name == "BiasAdd") step_attrs = picked_attrs(attrs, {"data_format"});
    if (name == "FusedBatchNorm") {
      step_attrs = picked_attrs(attrs, {"data_format", "epsilon"}).set("is_training", false);
    }
    // FusedBatchNorm takes only images.
    const Shape shape = x->shape();
    const bool as_image = name == "FusedBatchNorm" && shape.rank() == 2;
    if (as_image) operands[0] = reshaped(rewriter, x, {shape[0], 1, 1, shape[1]});
    x = operands.size() == 1 ? add_activation(rewriter, name, x, attrs)
                             : rewriter.add(name, operands, step_attrs);
    if (as_image) x = reshaped(rewriter, x, shape);
  }
  merge_shapes(x->shape(), instr.outputs[0]->shape(), "the shapes after and before the fused ops");
  rewriter.replace(instr.outputs[0], x);
}

// FusedBatchNormV3, then the addition of a side input if there is one, then an activation.
constexpr int kBatchNormInputs = 5;

void infer_batch_norm_ex(InferContext& context) {
  const Attrs& attrs = context.attrs();
  check_fused_inputs(context, kBatchNormInputs, "num_side_inputs");
  require(context.input_count() <= kBatchNormInputs + 1, "there can be at most one side input");
  choice_attr(attrs, "activation_mode", {"Identity", "Relu"});
  const DataFormat format = data_format_of(attrs);
  Shape x = with_rank(context.shape(0), 4, "x");
  if (context.input_count() > kBatchNormInputs) {
    x = merge_shapes(x, context.shape(kBatchNormInputs), "the shapes of x and of the side input");
  }
  const Shape channels = merge_shapes({to_nhwc(x, format, "x")[3]}, context.shape(1),
                                      "the channels of x and the shape of the scale");
  context.add_output(context.dtype(0), x);
  for (int i = 0; i < 4; ++i) context.add_output(context.dtype(1), channels);
  context.add_output(context.dtype(1), {});
}

void expand_batch_norm_ex(Rewriter& rewriter, Instr& instr) {
  std::vector<Value*> results = rewriter.add_outputs(
      "FusedBatchNormV3", {instr.inputs.begin(), instr.inputs.begin() + kBatchNormInputs},
      picked_attrs(*instr.attrs,
                   {"epsilon", "exponential_avg_factor", "data_format", "is_training"}));
  Value*& y = results[0];
  if (std::ssize(instr.inputs) > kBatchNormInputs)
    y = rewriter.add("AddV2", {y, instr.inputs.back()});
  if (instr.attrs->get_string("activation_mode") == "Relu") y = rewriter.add("Relu", {y});
  replace_outputs(rewriter, instr, results);
}

void infer_unary_composition(InferContext& context) {
  constexpr auto kUnaryOps = std::to_array<std::string_view>(
      {"Abs",   "Acos",    "Acosh", "Asin",  "Asinh",      "Atan",   "Atanh", "Ceil",
       "Cos",   "Cosh",    "Elu",   "Exp",   "Expm1",      "Floor",  "Inv",   "Log",
       "Log1p", "Neg",     "Relu",  "Relu6", "Reciprocal", "Rint",   "Round", "Rsqrt",
       "Selu",  "Sigmoid", "Sin",   "Sinh",  "Sqrt",       "Square", "Tan",   "Tanh"});
  for (const std::string& name : context.attrs().get_strings("op_names")) {
    require_implemented(std::ranges::count(kUnaryOps, name) > 0, "op_names has the unknown op '",
                        name, "'");
  }
  infer_like_first_input(context);
}

void expand_unary_composition(Rewriter& rewriter, Instr& instr) {
  Value* x = instr.inputs[0];
  for (const std::string& name : instr.attrs->get_strings("op_names")) x = rewriter.add(name, {x});
  rewriter.replace(instr.outputs[0], x);
}

}  // namespace

void register_grappler_ops(OpRegistry& registry) {
  const Param tensors = inputs_counted_by_attrs(kFloats | kNarrowFloats);
  const auto product = [&](const char* name, InferFn infer, std::vector<const char*> attrs,
                           Attrs defaults) {
    attrs.insert(attrs.end(), {"T", "num_args", "fused_ops", "epsilon", "leakyrelu_alpha"});
    defaults.set("fused_ops", std::vector<std::string>()).set("epsilon", 1e-4);
    return OpDef{.name = name,
                 .inputs = {tensors},
                 .attrs = attrs,
                 .defaults = defaults,
                 .infer = infer,
                 .gradient = refuse_gradient,
                 .rewrites = {.expand = expand_grappler_product}};
  };
  registry.add(product("_FusedMatMul", infer_grappler_matmul, {"transpose_a", "transpose_b"},
                       {{"transpose_a", false}, {"transpose_b", false}}));
  OpDef conv = product("_FusedDepthwiseConv2dNative", infer_grappler_conv,
                       {"strides", "padding", "data_format", "dilations"},
                       {{"data_format", "NHWC"}, {"dilations", window_list(1, DataFormat::kNHWC)}});
  registry.add(conv);
  conv.name = "_FusedConv2D";
  conv.attrs.insert(conv.attrs.end(), {"explicit_paddings", "filter_format"});
  conv.ignored_attrs = {"use_cudnn_on_gpu"};
  registry.add(conv);
  registry.add({.name = "_FusedBatchNormEx",
                .inputs = {tensors},
                .attrs = {"T", "U", "num_side_inputs", "epsilon", "exponential_avg_factor",
                          "activation_mode", "data_format", "is_training"},
                .defaults = {{"num_side_inputs", 0},
                             {"epsilon", 1e-4},
                             {"activation_mode", "Identity"},
                             {"data_format", "NHWC"},
                             {"is_training", true}},
                .infer = infer_batch_norm_ex,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_batch_norm_ex}});
  registry.add({.name = "_UnaryOpsComposition",
                .inputs = {input("T", kFloats)},
                .attrs = {"op_names"},
                .infer = infer_unary_composition,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_unary_composition}});
}

}  // namespace kiln
