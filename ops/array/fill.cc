// Tensors of one or two values: Fill, ZerosLike, OnesLike and OneHot.
#include <cstring>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/array/strided_copy.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// The scalars 0 and 1, or false and true.
Tensor zero_of(DType dtype) { return {dtype, Shape()}; }
Tensor one_of(DType dtype) { return Tensor::scalar(true).converted(dtype); }

void infer_fill(InferContext& context) {
  require(context.shape(0).rank() <= 1, "the shape must be a vector, but has shape ",
          context.shape(0));
  // Old graphs give the value as a vector of one element.
  require(context.shape(1).rank() <= 0 || context.shape(1).is_compatible_with({1}),
          "the value must be a scalar, but has shape ", context.shape(1));
  const Shape shape = context.shape_from(0);
  if (shape.is_fully_defined()) byte_size(context.dtype(1), shape);
  context.add_output(context.dtype(1), shape);
}

Kernel prepare_fill(PrepareContext& context) {
  return CopyList(context).fill(1, Grid(context.output_shape(0))).kernel();
}

void fill_gradient(GradientContext& context) {
  if (!context.needs(1)) return;
  context.set(1, reshape_like(ops::reduce_sum(context.grad()), context.input(1)));
}

template <Tensor (*kValueOf)(DType)>
Kernel prepare_like(PrepareContext& context) {
  const Grid all(context.shape(0));
  return [value = kValueOf(context.dtype(0)),
          fill = StridedCopy(context.dtype(0), all.first_everywhere(), all)](RunContext& run) {
    fill(run, static_cast<const std::byte*>(value.data()), run.output(0));
  };
}

// Replaces the op with a Fill, so that the input is not computed, or kept, just for its shape.
template <Tensor (*kValueOf)(DType)>
void simplify_like(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* output = instr.outputs[0];
  if (!output->shape().is_fully_defined()) return;
  Value* sizes = rewriter.sizes(output->shape().dims());
  rewriter.replace(output,
                   rewriter.add("Fill", {sizes, rewriter.constant(kValueOf(output->dtype()))}));
}

int one_hot_axis(const OpContext& context) {
  return normalize_axis(context.attrs().get_int("axis"), context.shape(0).rank() + 1);
}

void infer_one_hot(InferContext& context) {
  with_rank(context.shape(1), 0, "the depth");
  with_rank(context.shape(2), 0, "on_value");
  with_rank(context.shape(3), 0, "off_value");
  const std::optional<std::int64_t> depth = context.int_scalar(1);
  require(depth.value_or(0) >= 0, "the depth must not be negative, but is ", depth.value_or(0));
  const Shape& indices = context.shape(0);
  context.add_output(context.dtype(2),
                     indices.has_rank()
                         ? with_dim_inserted(indices, one_hot_axis(context), depth.value_or(kAny))
                         : indices);
}

Kernel prepare_one_hot(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const Shape shape = around_axis(context.output_shape(0), one_hot_axis(context));
  const Grid all(shape);
  const StridedCopy fill(context.dtype(2), all.first_everywhere(), all);
  return dispatch<kIntegers>(context.dtype(0), [&]<class Index>() -> Kernel {
    return [fill, outer = shape[0], depth = shape[1], inner = shape[2],
            size = size_of(context.dtype(2))](RunContext& run) {
      fill(run, run.input(3), run.output(0));
      const auto* indices = run.input<Index>(0);
      for (std::int64_t i = 0; i < outer; ++i) {
        for (std::int64_t j = 0; j < inner; ++j) {
          const std::int64_t index = *indices++;
          if (index < 0 || index >= depth) continue;
          std::memcpy(run.output(0) + (((((i * depth) + index) * inner) + j) * size), run.input(2),
                      size);
        }
      }
    };
  });
}

Output filled_like(const char* type, const char* what, Tensor (*value_of)(DType),
                   const Operand& input, const ops::ZerosLikeOptions& options, Location where) {
  const Composite composite(what, {input}, where);
  const std::string name = name_or(options.name, what);
  if (options.dtype == DType::kInvalid || options.dtype == dtype_of(input)) {
    return add_tensor(type, {input}, {}, name);
  }
  return ops::fill(ops::shape(input), value_of(options.dtype), {.name = name});
}

DType one_hot_dtype(const ops::OneHotOptions& options) {
  if (options.dtype != DType::kInvalid) return options.dtype;
  DType dtype = DType::kInvalid;
  for (const Operand* value : {&options.on_value, &options.off_value}) {
    if (value->has_value() && dtype_of(*value) == DType::kString) return DType::kString;
    if (value->has_value()) dtype = promote(dtype, dtype_of(*value));
  }
  return dtype == DType::kInvalid ? DType::kFloat32 : dtype;
}

OperandList eye_inputs(const Operand& num_rows, const ops::EyeOptions& options) {
  OperandList inputs = {num_rows};
  if (options.num_columns.has_value()) inputs.push_back(options.num_columns);
  if (options.batch_shape.has_value()) inputs.push_back(options.batch_shape);
  return inputs;
}

Output eye_in(const Composite& composite, const Operand& num_rows, const ops::EyeOptions& options) {
  const auto as_int32 = [&](const Operand& sizes) {
    return as_dtype(composite.tensor(sizes), DType::kInt32);
  };
  const Operand rows = as_int32(num_rows);
  Output shape =
      ops::stack({rows, options.num_columns.has_value() ? as_int32(options.num_columns) : rows});
  if (options.batch_shape.has_value() && shape_of(options.batch_shape) != Shape({0})) {
    shape = ops::concat({as_int32(options.batch_shape), shape}, 0);
  }
  return composite.result(ops::matrix_band_part(ops::ones(shape, {.dtype = options.dtype}), 0, 0));
}

}  // namespace

void register_fill_ops(OpRegistry& registry) {
  registry.add({.name = "Fill",
                .inputs = {plan_ints("index_type"), input("T", kByteCopyable)},
                .infer = infer_fill,
                .prepare = prepare_fill,
                .gradient = fill_gradient});
  const auto add_like = [&](const char* name, DTypeSet dtypes, PrepareFn prepare,
                            RewriteFn simplify) {
    registry.add({.name = name,
                  .inputs = {input("T", dtypes)},
                  .infer = infer_like_first_input,
                  .prepare = prepare,
                  .gradient = kNoGradient,
                  .rewrites = {.simplify = simplify}});
  };
  add_like("ZerosLike", kByteCopyable, prepare_like<zero_of>, simplify_like<zero_of>);
  add_like("OnesLike", kPlainBytes, prepare_like<one_of>, simplify_like<one_of>);
  registry.add({.name = "OneHot",
                .inputs = {input("TI", kIntegers), kPlanInt32, input("T", kByteCopyable),
                           input("T", kByteCopyable)},
                .attrs = {"axis"},
                .defaults = {{"axis", -1}},
                .infer = infer_one_hot,
                .prepare = prepare_one_hot,
                .gradient = kNoGradient});
}

namespace ops {

Output fill(const Operand& dims, const Operand& value, const OpOptions& options, Location where) {
  return add_tensor("Fill", {dims, value}, {}, options.name, where);
}

Output fill(const Graph& graph, const Operand& dims, const Operand& value, const OpOptions& options,
            Location where) {
  return add_tensor(graph, "Fill", {dims, value}, {}, options.name, where);
}

Output zeros(const Operand& shape, const ZerosOptions& options, Location where) {
  return fill(shape, zero_of(options.dtype), {.name = name_or(options.name, "zeros")}, where);
}

Output zeros(const Graph& graph, const Operand& shape, const ZerosOptions& options,
             Location where) {
  return fill(graph, shape, zero_of(options.dtype), {.name = name_or(options.name, "zeros")},
              where);
}

Output ones(const Operand& shape, const ZerosOptions& options, Location where) {
  return fill(shape, one_of(options.dtype), {.name = name_or(options.name, "ones")}, where);
}

Output ones(const Graph& graph, const Operand& shape, const ZerosOptions& options, Location where) {
  return fill(graph, shape, one_of(options.dtype), {.name = name_or(options.name, "ones")}, where);
}

Output zeros_like(const Operand& input, const ZerosLikeOptions& options, Location where) {
  return filled_like("ZerosLike", "zeros_like", zero_of, input, options, where);
}

Output ones_like(const Operand& input, const ZerosLikeOptions& options, Location where) {
  return filled_like("OnesLike", "ones_like", one_of, input, options, where);
}

Output one_hot(const Operand& indices, const Operand& depth, const OneHotOptions& options,
               Location where) {
  const DType dtype = one_hot_dtype(options);
  const Operand on = options.on_value.has_value() ? options.on_value : one_of(dtype);
  const Operand off = options.off_value.has_value() ? options.off_value : zero_of(dtype);
  const Composite composite("one_hot", {indices, depth, on, off}, where);
  const Output on_value = composite.tensor(on, dtype);
  const Shape shape = shape_of(indices);
  std::int64_t axis = options.axis;
  check_call("one_hot", where, [&] {
    require(on_value.dtype() == dtype, "on_value must be ", dtype, ", but is ", on_value.dtype());
    // TensorFlow takes no negative axis but -1.
    if (axis < -1 && shape.has_rank()) axis = normalize_axis(axis, shape.rank() + 1);
  });
  return add_tensor("OneHot", {indices, depth, on_value, off}, {{"axis", axis}},
                    name_or(options.name, "one_hot"));
}

Output eye(const Operand& num_rows, const EyeOptions& options, Location where) {
  return eye_in(Composite("eye", eye_inputs(num_rows, options), options.name, where), num_rows,
                options);
}

Output eye(const Graph& graph, const Operand& num_rows, const EyeOptions& options, Location where) {
  return eye_in(Composite(graph, "eye", eye_inputs(num_rows, options), options.name, where),
                num_rows, options);
}

}  // namespace ops
}  // namespace kiln
