// Between sparse and dense tensors: SparseToDense, and SparseTensorDenseAdd.
#include <algorithm>
#include <cstring>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

// SparseToDense takes a vector or a scalar for the indices into a vector.
SparseSizes sizes_of_indices(const Shape& indices) {
  if (!indices.has_rank()) return {};
  return {indices.rank() > 0 ? indices[0] : 1, indices.rank() > 1 ? indices[1] : 1};
}

void infer_to_dense(InferContext& context) {
  require(context.shape(0).rank() <= 2,
          "sparse_indices should be a scalar, vector, or matrix, but has shape ", context.shape(0));
  const SparseSizes sizes = sizes_of_indices(context.shape(0));
  merge_dims(sizes.rank, vector_length(context, 1, "output_shape"),
             "the ranks of the indices and of output_shape");
  if (context.shape(2).rank() > 0) {
    merge_dims(sizes.count, vector_length(context, 2, "sparse_values"),
               "the numbers of indices and of values");
  }
  with_rank(context.shape(3), 0, "default_value");
  context.add_output(context.dtype(2), context.shape_from(1));
}

void run_to_dense(const KernelArgs& args) {
  const SparseSizes sizes = sizes_of_indices(args.shape(0));
  const Coordinates indices = {args.ints(0).data(), sizes.count, sizes.rank};
  const Shape shape = checked_dense_shape(args.ints(1));
  require(shape.rank() > 0 || indices.count <= 1, "a scalar cannot have ", indices.count,
          " entries");
  indices.check_bounds(shape.dims());
  if (args.attrs().get_bool("validate_indices")) indices.check_order();

  const std::size_t size = size_of(args.dtype(2));
  const std::size_t step = args.shape(2).rank() == 0 ? 0 : size;
  std::byte* dense = args.output(0, shape);
  fill_with_copies(dense, shape.num_elements(), args.input(3), size);
  for (std::int64_t entry = 0; entry < indices.count; ++entry) {
    std::memcpy(dense + (dense_position(indices[entry], shape.dims()) * size),
                args.input(2) + (entry * step), size);
  }
}

void differentiate_to_dense(GradientContext& context) {
  Output indices = context.input(0);
  if (indices.shape().rank() != 2)
    indices = ops::reshape(indices, {-1, ops::size(context.input(1))});
  const Output picked = ops::gather_nd(context.grad(), indices);
  if (context.needs(2)) context.set(2, unbroadcast(picked, context.input(2)));
  if (context.needs(3)) context.set(3, ops::reduce_sum(context.grad()) - ops::reduce_sum(picked));
}

void infer_dense_add(InferContext& context) {
  const SparseSizes sizes = sparse_sizes(context, 0);
  const Shape& dense = context.shape(3);
  merge_dims(sizes.rank, dense.has_rank() ? dense.rank() : kAny, "the ranks of the two operands");
  context.add_output(context.dtype(3), dense);
}

void run_dense_add(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  const Shape& shape = args.shape(3);
  merge_shapes(Shape(sparse.dense_shape), shape, "the shapes of the two operands");
  sparse.indices.check_bounds(sparse.dense_shape);
  const ElementMath& math = ElementMath::of(args.dtype(3));
  std::byte* sum = args.output(0, shape);
  std::copy_n(args.input(3), byte_size(args.dtype(3), shape), sum);
  for (std::int64_t entry = 0; entry < sparse.count(); ++entry) {
    math.add(sum + (dense_position(sparse.indices[entry], sparse.dense_shape) * math.size),
             sparse.value(entry));
  }
}

void differentiate_dense_add(GradientContext& context) {
  if (context.needs(1)) context.set(1, ops::gather_nd(context.grad(), context.input(0)));
  if (context.needs(3)) context.set(3, context.grad());
}

}  // namespace

void register_sparse_to_dense_ops(OpRegistry& registry) {
  constexpr Param kInts = input("Tindices", kIndices);
  registry.add({.name = "SparseToDense",
                .inputs = {kInts, kInts, input("T", kByteCopyable), input("T", kByteCopyable)},
                .attrs = {"validate_indices"},
                .defaults = {{"validate_indices", true}},
                .infer = infer_to_dense,
                .prepare = prepare_with_args<run_to_dense>,
                .gradient = differentiate_to_dense});
  registry.add({.name = "SparseTensorDenseAdd",
                .inputs = {kInts, input("T", kRealAndComplex), kInts, input("T", kRealAndComplex)},
                .infer = infer_dense_add,
                .prepare = prepare_with_args<run_dense_add>,
                .gradient = differentiate_dense_add});
}

namespace ops {

Output sparse_to_dense(const Operand& sparse_indices, const Operand& output_shape,
                       const Operand& sparse_values, const SparseToDenseOptions& options,
                       Location where) {
  const Operand fill = given_or_zero(options.default_value, sparse_values);
  return add_tensor("SparseToDense", {sparse_indices, output_shape, sparse_values, fill},
                    {{"validate_indices", options.validate_indices}}, options.name, where);
}

Output sparse_tensor_to_dense(const SparseTensor& sp_input, const SparseToDenseOptions& options,
                              Location where) {
  const Composite composite("sparse_tensor_to_dense", sparse_operands(sp_input), where);
  return sparse_to_dense(sp_input.indices, sp_input.dense_shape, sp_input.values, options);
}

SparseTensor sparse_from_dense(const Operand& tensor, const OpOptions& options, Location where) {
  const Composite composite("dense_to_sparse", {tensor}, options.name, where);
  const Output dense = composite.tensor(tensor);
  const Output indices = ops::where(not_equal(dense, Tensor(dense.dtype(), {})));
  return {indices, gather_nd(dense, indices), shape_as(dense, DType::kInt64)};
}

Output sparse_tensor_dense_add(const SparseTensor& a, const Operand& b, const OpOptions& options,
                               Location where) {
  return add_tensor("SparseTensorDenseAdd", sparse_operands(a, {b}), {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
