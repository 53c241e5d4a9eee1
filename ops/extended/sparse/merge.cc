// Elementwise ops on two sparse tensors, whose sorted entries are merged: SparseAdd,
// SparseSparseMaximum and SparseSparseMinimum.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/complex.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

std::int64_t merged_rank(const OpContext& context) {
  const std::int64_t rank = merge_dims(sparse_sizes(context, 0).rank, sparse_sizes(context, 3).rank,
                                       "the ranks of the two operands");
  require(rank != 0, "the operands must have at least rank 1");
  return rank;
}

void infer_sparse_add(InferContext& context) {
  with_rank(context.shape(6), 0, "the threshold");
  add_sparse_outputs(context, context.dtype(1), {kAny, merged_rank(context)});
}

void infer_sparse_extreme(InferContext& context) {
  context.add_output(DType::kInt64, {kAny, merged_rank(context)});
  context.add_output(context.dtype(1), {kAny});
}

// Writes outputs 0 and 1. Where both operands have an entry, drops a result whose magnitude is
// less than `threshold`.
void merge_entries(const KernelArgs& args, ElementMath::Update ElementMath::* operation,
                   std::optional<double> threshold) {
  const SparseInput a(args, 0);
  const SparseInput b(args, 3);
  require(std::ranges::equal(a.dense_shape, b.dense_shape),
          "Operands' shapes do not match: ", a.dense_shape, " and ", b.dense_shape);
  const ElementMath& math = ElementMath::of(args.dtype(1));
  const std::int64_t most = a.count() + b.count();
  const std::span<std::int64_t> indices = args.temporary(most * a.rank());
  std::byte* values = args.temporary_bytes(most, math.size);
  std::int64_t count = 0;
  for (std::int64_t i = 0, j = 0; i < a.count() || j < b.count();) {
    std::strong_ordering order =
        i < a.count() ? std::strong_ordering::less : std::strong_ordering::greater;
    if (i < a.count() && j < b.count()) order = compare_coordinates(a.indices[i], b.indices[j]);
    std::ranges::copy(std::is_lteq(order) ? a.indices[i] : b.indices[j],
                      &indices[count * a.rank()]);
    std::byte* value = values + (count * math.size);
    std::memcpy(value, std::is_lteq(order) ? a.value(i++) : math.zero, math.size);
    (math.*operation)(value, std::is_gteq(order) ? b.value(j++) : math.zero);
    if (!threshold || std::is_neq(order) || *threshold <= math.magnitude(value)) ++count;
  }
  args.set_output(0, {count, a.rank()}, indices.data());
  args.set_output(1, {count}, values);
}

void run_sparse_add(const KernelArgs& args) {
  merge_entries(args, &ElementMath::add, ElementMath::of(args.dtype(6)).real_part(args.input(6)));
  args.set_ints_output(2, args.ints(2));
}
void run_sparse_maximum(const KernelArgs& args) {
  merge_entries(args, &ElementMath::maximum, std::nullopt);
}
void run_sparse_minimum(const KernelArgs& args) {
  merge_entries(args, &ElementMath::minimum, std::nullopt);
}

void infer_add_gradient(InferContext& context) {
  const Shape a = with_rank(context.shape(1), 2, "a_indices");
  const Shape b = with_rank(context.shape(2), 2, "b_indices");
  const Shape sum = with_rank(context.shape(3), 2, "sum_indices");
  merge_dims(vector_length(context, 0, "the gradient"), sum[0],
             "the numbers of the sum's indices and of its gradients");
  merge_dims(merge_dims(a[1], b[1], "the ranks of the two operands"), sum[1],
             "the ranks of the operands and of their sum");
  context.add_output(context.dtype(0), {a[0]});
  context.add_output(context.dtype(0), {b[0]});
}

// Each operand's entry gets the gradient of the sum's entry at its coordinates, if there is one.
void run_add_gradient(const KernelArgs& args) {
  const Coordinates sum = Coordinates::of(args, 3);
  const std::size_t size = size_of(args.dtype(0));
  for (const int side : {0, 1}) {
    const Coordinates operand = Coordinates::of(args, 1 + side);
    std::byte* result = args.zeroed_output(side, {operand.count});
    for (std::int64_t i = 0, k = 0; i < operand.count && k < sum.count;) {
      const std::strong_ordering order = compare_coordinates(operand[i], sum[k]);
      if (std::is_eq(order)) std::memcpy(result + (i * size), args.input(0) + (k * size), size);
      if (std::is_lteq(order)) ++i;
      if (std::is_gteq(order)) ++k;
    }
  }
}

// Gives operand `side` (0 or 1) its entries' share of `gradient`, which is the result's.
void set_operand_gradient(GradientContext& context, int side, const Output& gradient) {
  const int values = 1 + (3 * side);
  if (!context.needs(values)) return;
  const OperandList inputs = {gradient, context.input(0), context.input(3), context.output(0)};
  context.set(values, add_tensor("SparseAddGrad", inputs).op().output(side));
}

void differentiate_sparse_add(GradientContext& context) {
  for (const int side : {0, 1}) set_operand_gradient(context, side, context.grad(1));
}

// The first operand wins a tie, as in Maximum.
void differentiate_sparse_extreme(GradientContext& context) {
  const ops::SparseTensor a = {context.input(0), context.input(1), context.input(2)};
  const ops::SparseTensor zeros = {context.input(3), ops::zeros_like(context.input(4)),
                                   context.input(5)};
  const Output is_a = ops::equal(ops::sparse_add(a, zeros).values, context.output(1));
  if (context.needs(1)) set_operand_gradient(context, 0, ops::where(is_a, context.grad(1), 0));
  if (context.needs(4)) set_operand_gradient(context, 1, ops::where(is_a, 0, context.grad(1)));
}

ops::SparseTensor add_extreme(std::string_view type, const ops::SparseTensor& a,
                              const ops::SparseTensor& b, const ops::OpOptions& options,
                              Location where) {
  const Operation node = add_op(type, sparse_pair(a, b), {}, options.name, where);
  return {node.output(0), node.output(1), a.dense_shape};
}

}  // namespace

void register_sparse_merge_ops(OpRegistry& registry) {
  constexpr Param kTerms = input("T", kRealAndComplex);
  registry.add({.name = "SparseAdd",
                .inputs = {kInt64Input, kTerms, kInt64Input, kInt64Input, kTerms, kInt64Input,
                           input("Treal", kNumbers)},
                .infer = infer_sparse_add,
                .prepare = prepare_with_args<run_sparse_add>,
                .gradient = differentiate_sparse_add});
  registry.add({.name = "SparseAddGrad",
                .inputs = {kTerms, kInt64Input, kInt64Input, kInt64Input},
                .infer = infer_add_gradient,
                .prepare = prepare_with_args<run_add_gradient>,
                .gradient = kNoGradient});
  const auto add = [&](const char* name, PrepareFn prepare) {
    constexpr Param kReals = input("T", kNumbers);
    registry.add({.name = name,
                  .inputs = {kInt64Input, kReals, kInt64Input, kInt64Input, kReals, kInt64Input},
                  .infer = infer_sparse_extreme,
                  .prepare = prepare,
                  .gradient = differentiate_sparse_extreme});
  };
  add("SparseSparseMaximum", prepare_with_args<run_sparse_maximum>);
  add("SparseSparseMinimum", prepare_with_args<run_sparse_minimum>);
}

namespace ops {

SparseTensor sparse_add(const SparseTensor& a, const SparseTensor& b,
                        const SparseAddOptions& options, Location where) {
  OperandList inputs = sparse_pair(a, b);
  const Composite composite("sparse_add", inputs, where);
  // TensorFlow wants the threshold in the values' real dtype.
  const DType dtype = real_dtype(a.values.dtype());
  const double threshold = is_floating(dtype) ? options.threshold : std::ceil(options.threshold);
  inputs.push_back(composite.tensor(threshold, dtype));
  return sparse_result(add_op("SparseAdd", inputs, {}, options.name, where));
}

SparseTensor sparse_maximum(const SparseTensor& a, const SparseTensor& b, const OpOptions& options,
                            Location where) {
  return add_extreme("SparseSparseMaximum", a, b, options, where);
}

SparseTensor sparse_minimum(const SparseTensor& a, const SparseTensor& b, const OpOptions& options,
                            Location where) {
  return add_extreme("SparseSparseMinimum", a, b, options, where);
}

}  // namespace ops
}  // namespace kiln
