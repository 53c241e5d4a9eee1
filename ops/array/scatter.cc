// ScatterNd and the TensorScatter ops, which make a new tensor. Those that write a variable are
// in ops/state/scatter.cc.
#include "ops/array/scatter.h"

#include <cstring>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "ops/array/row_loops.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/part_sum.h"
#include "ops/common/rows.h"

namespace kiln {
namespace {

// Inputs `indices` and `indices + 1` are the indices and the updates of a tensor of `shape`.
void add_scattered_output(InferContext& context, const Shape& shape, int indices) {
  ignores_bad_indices(context.attrs());
  require_min_rank(shape, 1, "the result");
  const NdIndexing indexing(shape, context.shape(indices));
  const Shape expected = concat_shapes(indexing.positions, indexing.row);
  const Shape& updates = context.shape(indices + 1);
  require(updates.is_compatible_with(expected), "indices of shape ", context.shape(indices),
          " into the shape ", shape, " need updates of shape ", expected, ", not ", updates);
  context.add_output(context.dtype(indices + 1), shape);
}

// Combines each row of updates into the result. They are applied in order, on one thread, so that
// the result is the same every time even if indices repeat.
auto row_scatterer(PrepareContext& context, int indices, RowFn apply) {
  const NdIndexing indexing(context.output_shape(0), context.shape(indices));
  const bool has_updates = context.shape(indices + 1).num_elements() > 0;
  const RowFinder find_rows(context, indices, has_updates ? indexing.positions : Shape({0}),
                            indexing.indexed);
  const std::int64_t width = has_updates ? indexing.row.num_elements() : 0;
  return [=, row_bytes = width * size_of(context.output_dtype(0))](RunContext& run,
                                                                   std::byte* result) {
    const std::int64_t* rows = find_rows(run);
    for (std::int64_t i = 0; i < find_rows.count(); ++i) {
      if (rows[i] == RowFinder::kNoRow) continue;
      apply(run.input(indices + 1) + (i * row_bytes), result + (rows[i] * row_bytes), width);
    }
  };
}

Kernel prepare_scatter(PrepareContext& context, int indices, RowFn apply) {
  const bool starts_from_input = indices == 1;
  if (starts_from_input) context.allow_in_place(0, 0);
  return [starts_from_input, scatter = row_scatterer(context, indices, apply),
          bytes = byte_size(context.output_dtype(0), context.output_shape(0))](RunContext& run) {
    std::byte* result = run.output(0);
    if (!starts_from_input) {
      std::memset(result, 0, bytes);
    } else if (result != run.input(0)) {
      std::memcpy(result, run.input(0), bytes);
    }
    scatter(run, result);
  };
}

Kernel prepare_add_to_rows(PrepareContext& context) {
  return prepare_part_sum(context, row_scatterer(context, 1, row_adder(context.dtype(0))));
}

void infer_scatter_nd(InferContext& context) {
  vector_length(context, 2, "the shape");
  add_scattered_output(context, context.shape_from(2), 0);
}

Kernel prepare_scatter_nd(PrepareContext& context) {
  return prepare_scatter(context, 0, row_adder(context.dtype(1)));
}

Output updates_gradient(GradientContext& context, const Output& indices) {
  return add_tensor("GatherNd", {context.grad(), indices}, bad_indices_attrs(context.attrs()));
}

void scatter_nd_gradient(GradientContext& context) {
  if (context.needs(1)) context.set(1, updates_gradient(context, context.input(0)));
}

template <RowFn (*kChoose)(DType)>
Kernel prepare_tensor_scatter(PrepareContext& context) {
  return prepare_tensor_scatter_with(context, kChoose(context.dtype(0)));
}

void tensor_scatter_gradient(GradientContext& context) {
  const std::string type = context.op().type();
  const Output& indices = context.input(1);
  if (context.needs(0)) {
    context.set(0,
                type != "TensorScatterUpdate"
                    ? context.grad()
                    : add_tensor(type, {context.grad(), indices, ops::zeros_like(context.input(2))},
                                 bad_indices_attrs(context.attrs())));
  }
  if (context.needs(2)) {
    const Output picked = updates_gradient(context, indices);
    context.set(2, type == "TensorScatterSub" ? -picked : picked);
  }
}

}  // namespace

void infer_tensor_scatter(InferContext& context) {
  add_scattered_output(context, context.shape(0), 1);
}

Kernel prepare_tensor_scatter_with(PrepareContext& context, RowFn apply) {
  return prepare_scatter(context, 1, apply);
}

void register_scatter_nd_ops(OpRegistry& registry) {
  const Param indices = input("Tindices", kIndices);
  registry.add(
      {.name = "ScatterNd",
       .inputs = {indices, input("T", kNumbersAndBool | kComplexes), indices.at_plan_time()},
       .attrs = {"bad_indices_policy"},
       .infer = infer_scatter_nd,
       .prepare = prepare_scatter_nd,
       .gradient = scatter_nd_gradient});
  const auto add = [&](const char* name, DTypeSet dtypes, PrepareFn prepare) {
    registry.add({.name = name,
                  .inputs = {input("T", dtypes), indices, input("T", dtypes)},
                  .attrs = {"bad_indices_policy"},
                  .infer = infer_tensor_scatter,
                  .prepare = prepare,
                  .gradient = tensor_scatter_gradient});
  };
  add("TensorScatterUpdate", kByteCopyable, prepare_tensor_scatter<row_copier>);
  add("TensorScatterAdd", kNumbersAndBool | kComplexes, prepare_tensor_scatter<row_adder>);
  add("TensorScatterSub", kNumbers | kComplexes, prepare_tensor_scatter<row_subtracter>);
  const Param term = input("T", kPartSumDTypes);
  add_part_sum_op(
      registry,
      {.name = "_AddToRows", .inputs = {term, indices, term}, .prepare = prepare_add_to_rows});
}

namespace ops {

Output scatter_nd(const Operand& indices, const Operand& updates, const Operand& shape,
                  const OpOptions& options, Location where) {
  return add_tensor("ScatterNd", {indices, updates, shape}, {}, options.name, where);
}

Output tensor_scatter_nd_update(const Operand& tensor, const Operand& indices,
                                const Operand& updates, const OpOptions& options, Location where) {
  return add_tensor("TensorScatterUpdate", {tensor, indices, updates}, {}, options.name, where);
}

Output tensor_scatter_nd_add(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options, Location where) {
  return add_tensor("TensorScatterAdd", {tensor, indices, updates}, {}, options.name, where);
}

Output tensor_scatter_nd_sub(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options, Location where) {
  return add_tensor("TensorScatterSub", {tensor, indices, updates}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
