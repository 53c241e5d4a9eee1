// Sum, Mean, Prod, Max, Min, All, Any, EuclideanNorm and L2Loss.
#include "kiln/ops/reductions.h"

#include <bit>
#include <numeric>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/complex.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/math/elementwise.h"
#include "ops/math/reducer.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// A bit for each of `axes`.
std::uint32_t axis_bits(const std::vector<std::int64_t>& axes, int rank) {
  std::uint32_t bits = 0;
  for (const std::int64_t axis : axes) {
    const std::uint32_t bit = 1U << normalize_axis(axis, rank);
    require((bits & bit) == 0, "axis ", axis, " is listed twice");
    bits |= bit;
  }
  return bits;
}

Shape reduced_shape(const Shape& shape, std::uint32_t axes, bool keep_dims) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool reduced = (axes >> axis & 1U) != 0;
    if (!reduced || keep_dims) result.push_back(reduced ? 1 : shape[axis]);
  }
  return result;
}

// What is known of the result's shape while the axes are not known.
Shape reduced_shape_for_any_axes(const Shape& shape, std::int64_t axis_count, bool keep_dims) {
  if (keep_dims) {
    Shape result = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) result.set(axis, kAny);
    }
    return result;
  }
  if (axis_count == kAny) return Shape::unknown();
  require(axis_count <= shape.rank(), "cannot reduce ", axis_count, " axes of shape ", shape);
  return Shape::of_rank(shape.rank() - static_cast<int>(axis_count));
}

void infer_reduction(InferContext& context) {
  const bool keep_dims = context.attrs().get_bool("keep_dims");
  Shape shape = context.shape(0);
  if (shape.has_rank()) {
    const auto axes = context.ints(1);
    shape = axes ? reduced_shape(shape, axis_bits(*axes, shape.rank()), keep_dims)
                 : reduced_shape_for_any_axes(shape, context.shape(1).num_elements(), keep_dims);
  }
  context.add_output(context.dtype(0), shape);
}

template <Reduction kReduction>
Kernel prepare_reduction(PrepareContext& context) {
  return prepare_reducer(context, kReduction, axis_bits(*context.ints(1), context.shape(0).rank()));
}

// Reducing axes of size 1 is a reshape, which other rewrites can see through.
void simplify_reduction(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* input = instr.inputs[0];
  const Shape& shape = instr.outputs[0]->shape();
  if (shape.num_elements() != input->shape().num_elements() || shape.num_elements() == 0) return;
  if (replace_result(rewriter, instr, input)) return;
  rewriter.replace(instr.outputs[0],
                   rewriter.add("Reshape", {input, rewriter.sizes(shape.dims())}));
}

// Integers are summed in 64 bits, so that the mean of large ones is right.
void expand_mean(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* input = instr.inputs[0];
  if (!kAllIntegers.contains(input->dtype())) return;
  rewriter.depends_on_sizes();
  const DType dtype = input->dtype() == DType::kUInt64 ? DType::kUInt64 : DType::kInt64;
  Value* wide = rewriter.add("Cast", {input}, {{"DstT", dtype}});
  Value* sum = rewriter.add("Sum", {wide, instr.inputs[1]},
                            {{"keep_dims", instr.attrs->get_bool("keep_dims")}});
  const std::int64_t elements = input->shape().num_elements();
  const std::int64_t count = elements == 0 ? 1 : elements / sum->shape().num_elements();
  Value* mean =
      rewriter.add("Div", {sum, rewriter.constant(Tensor::scalar(count).converted(dtype))});
  rewriter.replace(instr.outputs[0], rewriter.add("Cast", {mean}, {{"DstT", input->dtype()}}));
}

// `tensor` has the shape of the reduction's result; this makes it broadcast against the input.
Output with_kept_dims(const GradientContext& context, const Output& tensor) {
  if (context.attrs().get_bool("keep_dims") || context.output().shape().rank() == 0) return tensor;
  const int rank = context.input(0).shape().rank();
  const auto axes = constant_ints(context.input(1));
  if (!axes || rank < 0) {
    // Only this sum's shape is used, so a plan folds that and never computes the sum.
    const Output kept = ops::reduce_sum(context.input(0), context.input(1), {.keepdims = true});
    return ops::reshape(tensor, ops::shape(kept));
  }
  Output result = tensor;
  for (std::uint32_t bits = axis_bits(*axes, rank); bits != 0; bits &= bits - 1) {
    result = ops::expand_dims(result, std::countr_zero(bits));
  }
  return result;
}

// Repeats the gradient of the result along the reduced axes.
Output spread(const GradientContext& context, const Output& gradient) {
  return ops::broadcast_to(with_kept_dims(context, gradient), shape_tensor(context.input(0)));
}

void differentiate_sum(GradientContext& context) {
  context.set(0, spread(context, context.grad()));
}

void differentiate_mean(GradientContext& context) {
  const auto size = [](const Output& x) { return ops::size(x, {.out_type = DType::kInt64}); };
  const Output count =
      ops::floordiv(size(context.input(0)), ops::maximum(size(context.output()), 1));
  context.set(0, spread(context, context.grad() / ops::cast(count, context.grad().dtype())));
}

// Equal extremes share the gradient.
void differentiate_extreme(GradientContext& context) {
  const Output& x = context.input(0);
  const Output chosen =
      ops::cast(ops::equal(x, with_kept_dims(context, context.output())), x.dtype());
  const Output ties = ops::reduce_sum(chosen, context.input(1), {.keepdims = true});
  context.set(0, chosen / ties * with_kept_dims(context, context.grad()));
}

// For each element, the product of the others in its reduction, without dividing. Along one axis
// that is the product of those before it times the product of those after it. Several axes are
// taken in turn.
Output product_of_others(const Output& x, const Output& axes, std::int64_t axis_count) {
  const Output list = ops::reshape(axes, {axis_count});
  Output others = ops::ones_like(x);
  Output rest = x;
  for (std::int64_t i = 0; i < axis_count; ++i) {
    const Output axis = ops::gather(list, i);
    if (i > 0) rest = ops::reduce_prod(rest, ops::gather(list, i - 1), {.keepdims = true});
    others *= ops::cumprod(rest, axis, {.exclusive = true}) *
              ops::cumprod(rest, axis, {.exclusive = true, .reverse = true});
  }
  return others;
}

// The same where not even the number of axes is known. It divides the whole product by the element,
// so zeros are replaced with ones and counted separately.
Output product_of_others(const Output& x, const Output& axes) {
  const Output is_zero = ops::equal(x, 0);
  const Output zeros = ops::cast(is_zero, DType::kInt64);
  const Output other_zeros = ops::reduce_sum(zeros, axes, {.keepdims = true}) - zeros;
  const Output nonzero = ops::where(is_zero, 1, x);
  const Output product = ops::reduce_prod(nonzero, axes, {.keepdims = true});
  return ops::where(other_zeros > 0, 0, product / nonzero);
}

void differentiate_product(GradientContext& context) {
  const Output& x = context.input(0);
  const Output& axes = context.input(1);
  const std::int64_t count = axes.shape().num_elements();
  const Output others = count == kAny || count > kMaxRank ? product_of_others(x, axes)
                                                          : product_of_others(x, axes, count);
  context.set(0, conjugate(others) * with_kept_dims(context, context.grad()));
}

// The norm of integers is rounded down.
void expand_euclidean_norm(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* x = instr.inputs[0];
  const DType dtype = x->dtype();
  const bool is_integer = kAllIntegers.contains(dtype);
  if (is_integer) x = rewriter.add("Cast", {x}, {{"DstT", DType::kFloat64}});
  Value* squares = is_complex(dtype) ? rewriter.add("Mul", {x, rewriter.add("Conj", {x})})
                                     : rewriter.add("Square", {x});
  Value* sum = rewriter.add("Sum", {squares, instr.inputs[1]},
                            {{"keep_dims", instr.attrs->get_bool("keep_dims")}});
  Value* norm = rewriter.add("Sqrt", {sum});
  rewriter.replace(instr.outputs[0],
                   is_integer ? rewriter.add("Cast", {norm}, {{"DstT", dtype}}) : norm);
}

void differentiate_euclidean_norm(GradientContext& context) {
  const Output& x = context.input(0);
  Output grad = context.grad();
  if (is_complex(x.dtype())) grad = ops::cast(ops::real(grad), x.dtype());
  context.set(0, x * with_kept_dims(context, grad / context.output()));
}

void infer_l2_loss(InferContext& context) { context.add_output(context.dtype(0), {}); }

Kernel prepare_l2_loss(PrepareContext& context) {
  constexpr std::uint32_t kEveryAxis = ~0U;
  return prepare_reducer(context, Reduction::kHalfSumOfSquares, kEveryAxis);
}

double l2_loss_cost(const SizedContext& context) {
  return kMultiplyAddCost * known_elements(context.shape(0));
}

void differentiate_l2_loss(GradientContext& context) {
  context.set(0, context.input(0) * context.grad());
}

template <Reduction kReduction>
void register_reduction(OpRegistry& registry, const char* name, Param data, GradientRule gradient) {
  registry.add(
      {.name = name,
       .inputs = {data, input("Tidx", kIndices).at_plan_time()},
       .attrs = {"keep_dims"},
       .defaults = {{"keep_dims", false}},
       .traits = {.gives_limits = kReduction == Reduction::kMax || kReduction == Reduction::kMin},
       .infer = infer_reduction,
       .prepare = prepare_reduction<kReduction>,
       .gradient = gradient,
       .rewrites = {.expand = kReduction == Reduction::kMean ? expand_mean : nullptr,
                    .simplify = simplify_reduction}});
}

Output add_reduction(std::string_view type, const Operand& x, const Operand& axis,
                     const ops::ReduceOptions& options, Location where) {
  const Attrs attrs = {{"keep_dims", options.keepdims}};
  if (axis.has_value()) return add_tensor(type, {x, axis}, attrs, options.name, where);
  if (const Shape shape = shape_of(x); shape.has_rank()) {
    std::vector<std::int32_t> all(shape.rank());
    std::iota(all.begin(), all.end(), 0);
    return add_tensor(type, {x, all}, attrs, options.name, where);
  }
  const Composite composite(type, {x}, where);
  const Output input = composite.tensor(x);
  if (options.keepdims) {
    return add_tensor(type, {input, ops::range(ops::rank(input))}, attrs, options.name, where);
  }
  // The input's rank is unknown. Flattening it first lets the shape rule see a scalar result.
  return add_tensor(type, {ops::reshape(input, {-1}), 0}, attrs, options.name, where);
}

}  // namespace

void register_reduction_ops(OpRegistry& registry) {
  const Param numbers = input("T", kNumbers | kComplexes);
  const Param ordered = input("T", kNumbers);
  register_reduction<Reduction::kSum>(registry, "Sum", numbers, differentiate_sum);
  register_reduction<Reduction::kMean>(registry, "Mean", numbers, differentiate_mean);
  register_reduction<Reduction::kProduct>(registry, "Prod", numbers, differentiate_product);
  register_reduction<Reduction::kMax>(registry, "Max", ordered, differentiate_extreme);
  register_reduction<Reduction::kMin>(registry, "Min", ordered, differentiate_extreme);
  register_reduction<Reduction::kMax>(registry, "Any", input(DType::kBool), kNoGradient);
  register_reduction<Reduction::kMin>(registry, "All", input(DType::kBool), kNoGradient);
  registry.add({.name = "EuclideanNorm",
                .inputs = {numbers, input("Tidx", kIndices).at_plan_time()},
                .attrs = {"keep_dims"},
                .defaults = {{"keep_dims", false}},
                .infer = infer_reduction,
                .gradient = differentiate_euclidean_norm,
                .rewrites = {.expand = expand_euclidean_norm}});
  registry.add({.name = "L2Loss",
                .inputs = {input("T", kFloats)},
                .infer = infer_l2_loss,
                .prepare = prepare_l2_loss,
                .cost = l2_loss_cost,
                .gradient = differentiate_l2_loss});
}

namespace ops {

Output reduce_sum(const Operand& x, const Operand& axis, const ReduceOptions& options,
                  Location where) {
  return add_reduction("Sum", x, axis, options, where);
}

Output reduce_mean(const Operand& x, const Operand& axis, const ReduceOptions& options,
                   Location where) {
  return add_reduction("Mean", x, axis, options, where);
}

Output reduce_prod(const Operand& x, const Operand& axis, const ReduceOptions& options,
                   Location where) {
  return add_reduction("Prod", x, axis, options, where);
}

Output reduce_max(const Operand& x, const Operand& axis, const ReduceOptions& options,
                  Location where) {
  return add_reduction("Max", x, axis, options, where);
}

Output reduce_min(const Operand& x, const Operand& axis, const ReduceOptions& options,
                  Location where) {
  return add_reduction("Min", x, axis, options, where);
}

Output reduce_all(const Operand& x, const Operand& axis, const ReduceOptions& options,
                  Location where) {
  return add_reduction("All", x, axis, options, where);
}

Output reduce_any(const Operand& x, const Operand& axis, const ReduceOptions& options,
                  Location where) {
  return add_reduction("Any", x, axis, options, where);
}

Output l2_loss(const Operand& t, const OpOptions& options, Location where) {
  return add_tensor("L2Loss", {t}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
