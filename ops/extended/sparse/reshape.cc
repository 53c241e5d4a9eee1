// Giving a sparse tensor's entries other coordinates or another order: SparseReshape and
// SparseReorder, and the builders that are made of them.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

void infer_sparse_reshape(InferContext& context) {
  const Shape indices = with_rank(context.shape(0), 2, "the indices");
  merge_dims(indices[1], vector_length(context, 1, "the input shape"),
             "the ranks of the indices and of the dense shape");
  const std::int64_t rank = vector_length(context, 2, "the new shape");
  context.add_output(DType::kInt64, {indices[0], rank});
  context.add_output(DType::kInt64, {rank});
}

// `wanted`, with its -1 replaced by the size that gives `elements` elements.
Shape resolve_new_shape(IntSpan wanted, std::int64_t elements) {
  Shape shape;
  int open_axis = -1;
  for (const std::int64_t size : wanted) {
    require(size >= -1, "size ", shape.rank(), " must be non-negative, not ", size);
    if (size == -1) {
      require(open_axis < 0, "only one output dimension may be -1, not both ", open_axis, " and ",
              shape.rank());
      open_axis = shape.rank();
    }
    shape.push_back(size == -1 ? 1 : size);
  }
  const std::int64_t known = shape.num_elements();
  if (open_axis < 0) {
    require(known == elements, "Input to reshape is a tensor with ", elements,
            " dense values, but the requested shape has ", known);
    return shape;
  }
  require(known > 0, "reshape cannot infer the missing size of ", wanted, ", as another is 0");
  require(elements % known == 0, "Input to reshape is a SparseTensor with ", elements,
          " dense values, but the requested shape requires a multiple of ", known);
  shape.set(open_axis, elements / known);
  return shape;
}

void run_sparse_reshape(const KernelArgs& args) {
  const Coordinates indices = Coordinates::of(args, 0);
  const Shape from = checked_dense_shape(args.ints(1));
  const Shape to = resolve_new_shape(args.ints(2), from.num_elements());
  args.set_ints_output(1, to.dims());
  if (from == to) return args.set_output(0, args.shape(0), indices.data);

  auto* next = args.output<std::int64_t>(0, {indices.count, to.rank()});
  if (to.rank() == 0) return;
  indices.check_bounds(from.dims());
  for (std::int64_t entry = 0; entry < indices.count; ++entry, next += to.rank()) {
    std::int64_t position = dense_position(indices[entry], from.dims());
    for (int axis = to.rank() - 1; axis > 0; --axis) {
      next[axis] = position % to[axis];
      position /= to[axis];
    }
    next[0] = position;
  }
}

void infer_reorder(InferContext& context) {
  const SparseSizes sizes = sparse_sizes(context, 0);
  context.add_output(DType::kInt64, {sizes.count, sizes.rank});
  context.add_output(context.dtype(1), {sizes.count});
}

void run_reorder(const KernelArgs& args) {
  const SparseInput sparse(args, 0);
  SparseWriter writer(args, 0, 1, {sparse.count(), sparse.rank()});
  for (const std::int64_t entry : sparse.indices.sorted_order(args)) {
    writer.append(sparse.indices[entry], sparse.value(entry));
  }
}

// Sorting the entries' numbers in place of their values shows where each went.
void differentiate_reorder(GradientContext& context) {
  const Output numbers = ops::range(ops::size(context.input(1)));
  const Output order = ops::sparse_reorder({context.input(0), numbers, context.input(2)}).values;
  context.set(1, ops::gather(context.grad(1), ops::invert_permutation(order)));
}

}  // namespace

void register_sparse_reshape_ops(OpRegistry& registry) {
  registry.add({.name = "SparseReshape",
                .inputs = {kInt64Input, kInt64Input, kInt64Input},
                .infer = infer_sparse_reshape,
                .prepare = prepare_with_args<run_sparse_reshape>,
                .gradient = kNoGradient});
  registry.add({.name = "SparseReorder",
                .inputs = {kInt64Input, input("T", kByteCopyable), kInt64Input},
                .infer = infer_reorder,
                .prepare = prepare_with_args<run_reorder>,
                .gradient = differentiate_reorder});
}

namespace ops {

SparseTensor sparse_reorder(const SparseTensor& sp_input, const OpOptions& options,
                            Location where) {
  const Operation node =
      add_op("SparseReorder", sparse_operands(sp_input), {}, options.name, where);
  return {node.output(0), node.output(1), sp_input.dense_shape};
}

SparseTensor sparse_reshape(const SparseTensor& sp_input, const Operand& shape,
                            const OpOptions& options, Location where) {
  const Composite composite("sparse_reshape", sparse_operands(sp_input, {shape}), where);
  Output sizes = composite.tensor(shape, DType::kInt64);
  if (sizes.dtype() == DType::kInt32) sizes = cast(sizes, DType::kInt64);
  const Operation node = add_op("SparseReshape", {sp_input.indices, sp_input.dense_shape, sizes},
                                {}, options.name, where);
  return {node.output(0), sp_input.values, node.output(1)};
}

SparseTensor sparse_transpose(const SparseTensor& sp_input, const Operand& perm,
                              const OpOptions& options, Location where) {
  const Composite composite("SparseTranspose", sparse_operands(sp_input), options.name, where);
  if (!perm.has_value()) {
    return sparse_reorder(
        {reverse(sp_input.indices, {1}), sp_input.values, reverse(sp_input.dense_shape, {0})});
  }
  // Inverting twice refuses anything but a permutation, and the reshape one of another length.
  const Output axes = reshape(invert_permutation(invert_permutation(composite.tensor(perm))),
                              shape(sp_input.dense_shape));
  return sparse_reorder({gather(sp_input.indices, axes, {.axis = 1}), sp_input.values,
                         gather(sp_input.dense_shape, axes)});
}

SparseTensor sparse_retain(const SparseTensor& sp_input, const Operand& to_retain,
                           const OpOptions& options, Location where) {
  const Composite composite("sparse_retain", sparse_operands(sp_input, {to_retain}), options.name,
                            where);
  const Output mask = ensure_shape(composite.tensor(to_retain, DType::kBool), {kAny});
  return {boolean_mask(sp_input.indices, mask), boolean_mask(sp_input.values, mask),
          sp_input.dense_shape};
}

}  // namespace ops
}  // namespace kiln
