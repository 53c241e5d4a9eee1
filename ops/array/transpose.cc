// Transpose, ConjugateTranspose and InvertPermutation.
#include <algorithm>
#include <numeric>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "ops/array/copy_list.h"
#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/index_view.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// The permutation with its negative axes counted from the front. Refuses any other list.
std::vector<std::int64_t> checked_permutation(const std::vector<std::int64_t>& given) {
  std::vector<std::int64_t> order;
  for (const std::int64_t axis : given) {
    const int normal = normalize_axis(axis, static_cast<int>(given.size()));
    require(std::ranges::find(order, normal) == order.end(), "the permutation ", given,
            " names axis ", normal, " twice");
    order.push_back(normal);
  }
  return order;
}

void infer_transpose(InferContext& context) {
  const Shape& given = context.shape(0);
  const std::int64_t length = vector_length(context, 1, "the permutation");
  require(!given.has_rank() || length == kAny || length == given.rank(), "a permutation of ",
          length, " axes does not fit the shape ", given);
  const Shape input = given.has_rank() ? given : shape_of_rank(length);
  Shape shape = input.has_rank() ? Shape::of_rank(input.rank()) : input;
  if (const auto order = context.ints(1)) {
    shape = Shape();
    for (const std::int64_t axis : checked_permutation(*order)) {
      shape.push_back(input[static_cast<int>(axis)]);
    }
  }
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_transpose(PrepareContext& context) {
  const std::vector<std::int64_t> order = checked_permutation(planned_ints(context, 1));
  return CopyList(context).extract(0, Grid(context.shape(0)).permute(order)).kernel();
}

// Empty unless `instr` is a Transpose, of rank 1 or more, whose permutation is known.
std::vector<std::int64_t> known_permutation(Rewriter& rewriter, const Instr* instr) {
  const Tensor* order = instr == nullptr ? nullptr : rewriter.fixed_constant(instr->inputs[1]);
  if (order == nullptr) return {};
  return checked_permutation(to_ints(*order));
}

void simplify_transpose(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  std::vector<std::int64_t> order = known_permutation(rewriter, &instr);
  if (order.empty()) return;
  Value* source = instr.inputs[0];
  const Instr* earlier = source->made_by("Transpose");
  if (const std::vector<std::int64_t> first = known_permutation(rewriter, earlier);
      !first.empty()) {
    for (std::int64_t& axis : order) axis = first[axis];
    source = earlier->inputs[0];
  }
  if (std::ranges::is_sorted(order)) {
    rewriter.replace(instr.outputs[0], source);
  } else if (source != instr.inputs[0]) {
    rewriter.replace(instr.outputs[0], rewriter.add("Transpose", {source, rewriter.ints(order)}));
  }
}

Operand inverse_of(const Output& permutation) {
  const auto known = constant_ints(permutation);
  if (!known) {
    return ops::invert_permutation(permutation %
                                   ops::size(permutation, {.out_type = permutation.dtype()}));
  }
  const std::vector<std::int64_t> order = checked_permutation(*known);
  std::vector<std::int64_t> inverse(order.size());
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

void transpose_gradient(GradientContext& context) {
  context.set(0, ops::transpose(context.grad(), inverse_of(context.input(1))));
}

void expand_conjugate_transpose(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  Value* result = rewriter.add("Transpose", instr.inputs);
  rewriter.replace(instr.outputs[0],
                   is_complex(result->dtype()) ? rewriter.add("Conj", {result}) : result);
}

void conjugate_transpose_gradient(GradientContext& context) {
  context.set(0, ops::transpose(conjugate(context.grad()), inverse_of(context.input(1))));
}

void infer_invert_permutation(InferContext& context) {
  context.add_output(context.dtype(0), {vector_length(context, 0, "the permutation")});
}

Kernel prepare_invert_permutation(PrepareContext& context) {
  return [dtype = context.dtype(0), count = context.shape(0)[0]](RunContext& run) {
    const IndexView order(dtype, run.input(0));
    const MutableIndexView inverse(dtype, run.output(0));
    for (std::int64_t i = 0; i < count; ++i) inverse.set(i, -1);
    for (std::int64_t i = 0; i < count; ++i) {
      require(order[i] >= 0 && order[i] < count, order[i], " is not in [0, ", count, ")");
      require(inverse[order[i]] == -1, order[i], " is duplicated in the input");
      inverse.set(order[i], i);
    }
  };
}

std::vector<std::int64_t> axes_in_order(int rank) {
  std::vector<std::int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Operand reversing_permutation(const Operand& tensor) {
  const Shape shape = shape_of(tensor);
  if (!shape.has_rank()) return ops::range(ops::rank(tensor) - 1, -1, -1);
  std::vector<std::int64_t> axes = axes_in_order(shape.rank());
  std::ranges::reverse(axes);
  return axes;
}

Operand last_two_swapped(const Operand& tensor) {
  const Shape shape = shape_of(tensor);
  if (!shape.has_rank()) {
    const Output rank = ops::rank(tensor);
    return ops::concat({ops::range(rank - 2), {rank - 1, rank - 2}}, 0);
  }
  std::vector<std::int64_t> axes = axes_in_order(shape.rank());
  std::swap(axes[axes.size() - 2], axes.back());
  return axes;
}

}  // namespace

void register_transpose_ops(OpRegistry& registry) {
  registry.add({.name = "Transpose",
                .inputs = {input("T", kByteCopyable), plan_ints("Tperm")},
                .infer = infer_transpose,
                .prepare = prepare_transpose,
                .gradient = transpose_gradient,
                .rewrites = {.simplify = simplify_transpose}});
  registry.add({.name = "ConjugateTranspose",
                .inputs = {input("T", kByteCopyable), plan_ints("Tperm")},
                .infer = infer_transpose,
                .gradient = conjugate_transpose_gradient,
                .rewrites = {.expand = expand_conjugate_transpose}});
  registry.add({.name = "InvertPermutation",
                .inputs = {input("T", kIndices)},
                .infer = infer_invert_permutation,
                .prepare = prepare_invert_permutation,
                .gradient = kNoGradient});
}

namespace ops {

Output transpose(const Operand& a, const Operand& perm, const OpOptions& options, Location where) {
  const std::string name = name_or(options.name, "transpose");
  if (perm.has_value()) return add_tensor("Transpose", {a, perm}, {}, name, where);
  const Composite composite("transpose", {a}, where);
  return add_tensor("Transpose", {a, reversing_permutation(a)}, {}, name);
}

Output matrix_transpose(const Operand& a, const OpOptions& options, Location where) {
  const Composite composite("matrix_transpose", {a}, where);
  check_call("matrix_transpose", where, [&] { require_min_rank(shape_of(a), 2, "the matrix"); });
  return transpose(a, last_two_swapped(a), {.name = name_or(options.name, "matrix_transpose")});
}

Output invert_permutation(const Operand& x, const OpOptions& options, Location where) {
  return add_tensor("InvertPermutation", {x}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
