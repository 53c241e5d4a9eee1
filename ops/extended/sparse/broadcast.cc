// Elementwise ops on a sparse tensor's entries and a dense tensor that is broadcast to its shape:
// SparseDenseCwiseAdd, Mul and Div. The result is the entries' new values.
#include <algorithm>
#include <any>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/complex.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

using CwiseOperation = ElementMath::Update ElementMath::*;

void infer_cwise(InferContext& context) {
  context.add_output(context.dtype(1), {sparse_sizes(context, 0).count});
}

void run_cwise(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  const Shape& shape = args.shape(3);
  bool fits = shape.rank() <= sparse.rank();
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    fits = shape[axis] == 1 || shape[axis] == sparse.dense_shape.last(shape.rank())[axis];
  }
  require(fits, "the dense shape ", shape, " cannot be broadcast to the sparse shape ",
          sparse.dense_shape);
  sparse.indices.check_bounds(sparse.dense_shape);

  const ElementMath& math = ElementMath::of(args.dtype(1));
  const ElementMath::Update update = math.*std::any_cast<CwiseOperation>(args.op().data);
  std::byte* result = args.output(0, {sparse.count()});
  std::copy_n(sparse.values, sparse.count() * math.size, result);
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    const IntSpan index = sparse.indices[entry].last(shape.rank());
    std::int64_t position = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) position = (position * shape[axis]) + index[axis];
    }
    update(result + (entry * math.size), args.input(3) + (position * math.size));
  }
}

// For each entry, the element of `dense` that is broadcast to it.
Output at_entries(const GradientContext& context, const Output& dense) {
  const Output ones = ops::ones_like(context.input(1), {.dtype = dense.dtype()});
  return ops::sparse_multiply({context.input(0), ones, context.input(2)}, dense).values;
}

// Gives each element of the dense operand the sum of `by_entry` over the entries that used it.
void set_dense_gradient(GradientContext& context, const Output& by_entry) {
  const Output& dense = context.input(3);
  const Output size = ops::size(dense);
  const Output positions = at_entries(context, reshape_like(ops::range(size), dense));
  context.set(3, reshape_like(ops::unsorted_segment_sum(by_entry, positions, size), dense));
}

void differentiate_cwise_add(GradientContext& context) {
  if (context.needs(1)) context.set(1, context.grad());
  if (context.needs(3)) set_dense_gradient(context, context.grad());
}

void differentiate_cwise_mul(GradientContext& context) {
  if (context.needs(1))
    context.set(1, context.grad() * conjugate(at_entries(context, context.input(3))));
  if (context.needs(3)) set_dense_gradient(context, context.grad() * conjugate(context.input(1)));
}

void differentiate_cwise_div(GradientContext& context) {
  const Output scaled = context.grad() / conjugate(at_entries(context, context.input(3)));
  if (context.needs(1)) context.set(1, scaled);
  if (context.needs(3)) set_dense_gradient(context, -scaled * conjugate(context.output()));
}

}  // namespace

void register_sparse_cwise_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, CwiseOperation operation, GradientFn gradient) {
    constexpr Param kValues = input("T", kRealAndComplex);
    registry.add({.name = name,
                  .inputs = {kInt64Input, kValues, kInt64Input, kValues},
                  .infer = infer_cwise,
                  .prepare = prepare_with_args<run_cwise>,
                  .gradient = gradient,
                  .data = operation});
  };
  add("SparseDenseCwiseAdd", &ElementMath::add, differentiate_cwise_add);
  add("SparseDenseCwiseMul", &ElementMath::multiply, differentiate_cwise_mul);
  add("SparseDenseCwiseDiv", &ElementMath::divide, differentiate_cwise_div);
}

namespace ops {

SparseTensor sparse_multiply(const SparseTensor& a, const Operand& b, const OpOptions& options,
                             Location where) {
  return {a.indices,
          add_tensor("SparseDenseCwiseMul", sparse_operands(a, {b}), {}, options.name, where),
          a.dense_shape};
}

SparseTensor sparse_divide(const SparseTensor& a, const Operand& b, const OpOptions& options,
                           Location where) {
  return {a.indices,
          add_tensor("SparseDenseCwiseDiv", sparse_operands(a, {b}), {}, options.name, where),
          a.dense_shape};
}

}  // namespace ops
}  // namespace kiln
