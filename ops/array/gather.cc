// GatherV2 with its relatives Gather and ResourceGather, and GatherNd.
//
// Each becomes a copy of rows; see Lookup. Gathering indices of shape [5] along axis 1 of a tensor
// [2, 7, 3] picks 5 rows of 3 elements from each of 2 tables of 7 rows, which gives [2, 5, 3].
#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/rows.h"

namespace kiln {
namespace {

// The source is `batches * tables` tables of `rows` rows. Each batch has `picks` row numbers, which
// it applies to each of its tables.
struct Lookup {
  std::int64_t batches = 1;
  std::int64_t tables = 1;
  std::int64_t rows = 0;
  std::int64_t picks = 0;
  std::int64_t row_bytes = 0;
};

// `kBytes` is the size of a row, or 0 for any size.
template <std::int64_t kBytes>
void pick_rows(const std::byte* table, const std::int64_t* rows, std::int64_t count,
               std::int64_t row_bytes, std::byte* to) {
  const std::int64_t bytes = kBytes != 0 ? kBytes : row_bytes;
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + (i * bytes), table + (rows[i] * bytes), bytes);
  }
}

void pick_rows_or_zeros(const std::byte* table, const std::int64_t* rows, std::int64_t count,
                        std::int64_t row_bytes, std::byte* to) {
  for (std::int64_t i = 0; i < count; ++i, to += row_bytes) {
    if (rows[i] == RowFinder::kNoRow) {
      std::memset(to, 0, row_bytes);
    } else {
      std::memcpy(to, table + (rows[i] * row_bytes), row_bytes);
    }
  }
}

Kernel lookup_kernel(const RowFinder& find_rows, const Lookup& lookup) {
  auto* pick = pick_rows<0>;
  if (lookup.row_bytes == 1) pick = pick_rows<1>;
  if (lookup.row_bytes == 4) pick = pick_rows<4>;
  if (lookup.row_bytes == 8) pick = pick_rows<8>;
  if (find_rows.may_find_no_row()) pick = pick_rows_or_zeros;
  return [find_rows, lookup, pick](RunContext& run) {
    const std::int64_t* rows = find_rows(run);
    const auto copy = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::int64_t first = begin % lookup.picks;
      for (std::int64_t table = begin / lookup.picks; begin < end; ++table, first = 0) {
        const std::int64_t count = std::min(lookup.picks - first, end - begin);
        pick(run.input(0) + (table * lookup.rows * lookup.row_bytes),
             rows + (table / lookup.tables * lookup.picks) + first, count, lookup.row_bytes,
             run.output(0) + (begin * lookup.row_bytes));
        begin += count;
      }
    };
    run.parallel_ranges(lookup.batches * lookup.tables * lookup.picks,
                        2 + (static_cast<double>(lookup.row_bytes) / 8), copy);
  };
}

std::int64_t batch_dims_attr(const Attrs& attrs) {
  return attrs.has("batch_dims") ? attrs.get_int("batch_dims") : 0;
}

struct GatherAxes {
  int batch_dims;
  int axis;
};

// Nothing until both ranks and the axis are known. Only GatherV2 has an input for the axis.
std::optional<GatherAxes> gather_axes(const OpContext& context) {
  const Shape& params = context.shape(0);
  const Shape& indices = context.shape(1);
  require_min_rank(params, 1, "params");
  if (!params.has_rank() || !indices.has_rank()) return std::nullopt;
  std::int64_t batch_dims = batch_dims_attr(context.attrs());
  require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims is ",
          batch_dims, ", but the indices have shape ", indices);
  if (batch_dims < 0) batch_dims += indices.rank();
  const std::optional<std::int64_t> given =
      context.input_count() == 3 ? context.int_scalar(2) : batch_dims;
  if (!given) return std::nullopt;
  const int axis = normalize_axis(*given, params.rank());
  require(batch_dims <= axis, "axis ", axis, " must not be among the ", batch_dims,
          " batch dimensions");
  return GatherAxes{.batch_dims = static_cast<int>(batch_dims), .axis = axis};
}

// The result's elements, if it picks known elements of a shape.
std::optional<PartialInts> gathered_ints(const OpContext& context) {
  const std::optional<PartialInts> source = shape_ints(context, 0);
  const std::optional<PartialInts> indices = shape_ints(context, 1);
  if (!source || !indices) return std::nullopt;
  PartialInts picked;
  for (const std::optional<std::int64_t>& index : *indices) {
    if (!index || *index < 0 || *index >= std::ssize(*source)) return std::nullopt;
    picked.push_back((*source)[*index]);
  }
  return picked;
}

void infer_gather(InferContext& context) {
  const Shape& params = context.shape(0);
  const Shape& indices = context.shape(1);
  const std::optional<GatherAxes> axes = gather_axes(context);
  if (!axes) {
    std::int64_t rank = kAny;
    if (params.has_rank() && indices.has_rank()) {
      const std::int64_t batch_dims = batch_dims_attr(context.attrs());
      rank = params.rank() - 1 + (batch_dims < 0 ? 0 : indices.rank()) - batch_dims;
    }
    context.add_output(context.dtype(0), shape_of_rank(rank));
    return;
  }
  Shape shape =
      merge_shapes(sub_shape(params, 0, axes->batch_dims), sub_shape(indices, 0, axes->batch_dims),
                   "the batch dimensions of params and indices");
  shape = concat_shapes(shape, sub_shape(params, axes->batch_dims, axes->axis));
  shape = concat_shapes(shape, trailing_dims(indices, axes->batch_dims));
  shape = concat_shapes(shape, trailing_dims(params, axes->axis + 1));
  add_output_with_ints(context, context.dtype(0), shape, gathered_ints(context));
}

std::int64_t bytes_of(DType dtype, const Shape& shape) {
  return static_cast<std::int64_t>(byte_size(dtype, shape));
}

Kernel prepare_gather(PrepareContext& context) {
  const std::optional<GatherAxes> axes = gather_axes(context);
  if (!axes || context.output_shape(0).num_elements() == 0) return {};
  const Shape& params = context.shape(0);
  const Shape& indices = context.shape(1);
  return lookup_kernel(
      RowFinder(context, 1, indices, {params[axes->axis]}),
      {.batches = product_of_dims(params, 0, axes->batch_dims),
       .tables = product_of_dims(params, axes->batch_dims, axes->axis),
       .rows = params[axes->axis],
       .picks = product_of_dims(indices, axes->batch_dims, indices.rank()),
       .row_bytes = bytes_of(context.dtype(0), trailing_dims(params, axes->axis + 1))});
}

bool picks_whole_rows(const GradientContext& context) {
  if (batch_dims_attr(context.attrs()) != 0) return false;
  if (context.input_count() == 2) return true;
  const auto axis = constant_ints(context.input(2));
  const Shape params = context.input(0).shape();
  return axis && (axis->at(0) == 0 || (params.has_rank() && axis->at(0) == -params.rank()));
}

SparseRows picked_rows_gradient(GradientContext& context) {
  const Output dense_shape = shape_as(context.input(0), DType::kInt32);
  const Output& indices = context.input(1);
  if (indices.shape().rank() == 1) {
    return {.values = context.grad(), .indices = indices, .dense_shape = dense_shape};
  }
  const Output values_shape =
      ops::concat({as_vector(ops::size(indices)), dense_shape[Slice(1, kOpen)]}, 0);
  return {.values = ops::reshape(context.grad(), values_shape),
          .indices = ops::reshape(indices, {-1}),
          .dense_shape = dense_shape};
}

// Numbers the rows of all tables (see Lookup) consecutively, and sums the gradient by those
// numbers. The arithmetic on shapes is done at plan time.
Output dense_gather_gradient(GradientContext& context) {
  constexpr DType kWide = DType::kInt64;
  const Output& params = context.input(0);
  const Output& indices = context.input(1);
  const std::int64_t attr = batch_dims_attr(context.attrs());
  const Operand batch_dims = attr < 0 ? Operand(ops::rank(indices) + attr) : Operand(attr);
  const Operand given_axis = context.input_count() == 3
                                 ? as_dtype(as_scalar(context.input(2)), DType::kInt32)
                                 : batch_dims;
  const Output axis = given_axis % ops::rank(params);

  const Output sizes = shape_as(params, kWide);
  const Output batches = ops::reduce_prod(sizes[Slice(kOpen, batch_dims)]);
  const Output tables = ops::reduce_prod(sizes[Slice(batch_dims, axis)]);
  const Output rows = sizes[axis];
  const Output picks = ops::reduce_prod(shape_as(indices, kWide)[Slice(batch_dims, kOpen)]);
  const Output width = ops::reduce_prod(sizes[Slice(axis + 1, kOpen)]);

  const Output first_rows = ops::reshape(ops::range(batches * tables) * rows, {batches, tables, 1});
  const Output numbers = first_rows + ops::reshape(as_dtype(indices, kWide), {batches, 1, picks});
  const Output sums =
      ops::unsorted_segment_sum(ops::reshape(context.grad(), {batches, tables, picks, width}),
                                numbers, batches * tables * rows);
  return reshape_like(sums, params);
}

void gather_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  if (picks_whole_rows(context)) {
    context.set_sparse(0, picked_rows_gradient(context));
  } else {
    context.set(0, dense_gather_gradient(context));
  }
}

void infer_gather_nd(InferContext& context) {
  ignores_bad_indices(context.attrs());
  require_min_rank(context.shape(0), 1, "params");
  const NdIndexing indexing(context.shape(0), context.shape(1));
  context.add_output(context.dtype(0), concat_shapes(indexing.positions, indexing.row));
}

Kernel prepare_gather_nd(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const NdIndexing indexing(context.shape(0), context.shape(1));
  const RowFinder find_rows(context, 1, indexing.positions, indexing.indexed);
  return lookup_kernel(find_rows, {.picks = find_rows.count(),
                                   .row_bytes = bytes_of(context.dtype(0), indexing.row)});
}

void gather_nd_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  const Output& indices = context.input(1);
  const Output shape = shape_as(context.input(0), indices.dtype());
  context.set(0, add_tensor("ScatterNd", {indices, context.grad(), shape},
                            bad_indices_attrs(context.attrs())));
}

}  // namespace

void register_gather_ops(OpRegistry& registry) {
  const Param indices = input("Tindices", kIndices);
  const auto gather_def = [&](const char* name, const char* type_attr) {
    return OpDef{.name = name,
                 .inputs = {input(type_attr, kByteCopyable), indices},
                 .infer = infer_gather,
                 .prepare = prepare_gather,
                 .cost = cost_per_output_element<1>,
                 .gradient = gather_gradient};
  };
  OpDef with_axis = gather_def("GatherV2", "Tparams");
  with_axis.inputs.push_back(plan_ints("Taxis"));
  with_axis.attrs = {"batch_dims"};
  with_axis.defaults = {{"batch_dims", 0}};
  registry.add(std::move(with_axis));

  // TensorFlow checks the indices whatever validate_indices says, and so does Kiln.
  OpDef plain = gather_def("Gather", "Tparams");
  plain.ignored_attrs = {"validate_indices"};
  plain.defaults = {{"validate_indices", true}};
  registry.add(std::move(plain));

  OpDef resource = gather_def("ResourceGather", "dtype");
  resource.attrs = {"batch_dims"};
  resource.ignored_attrs = {"validate_indices"};
  resource.defaults = {{"batch_dims", 0}, {"validate_indices", true}};
  registry.add(std::move(resource));

  const auto add_gather_nd = [&](const char* name, const char* type_attr,
                                 const std::vector<const char*>& attrs) {
    registry.add({.name = name,
                  .inputs = {input(type_attr, kByteCopyable), indices},
                  .attrs = attrs,
                  .infer = infer_gather_nd,
                  .prepare = prepare_gather_nd,
                  .cost = cost_per_output_element<1>,
                  .gradient = gather_nd_gradient});
  };
  add_gather_nd("GatherNd", "Tparams", {"bad_indices_policy"});
  add_gather_nd("ResourceGatherNd", "dtype", {});
}

namespace ops {

Output gather(const Operand& params, const Operand& indices, const GatherOptions& options,
              Location where) {
  const Attrs attrs = {{"batch_dims", options.batch_dims}};
  if (options.axis.has_value()) {
    return add_tensor("GatherV2", {params, indices, options.axis}, attrs, options.name, where);
  }
  const Composite composite("gather", {params, indices}, where);
  Operand axis = options.batch_dims;
  if (options.batch_dims < 0) {
    const Shape shape = shape_of(indices);
    axis = shape.has_rank() ? Operand(shape.rank() + options.batch_dims)
                            : Operand(rank(indices) + options.batch_dims);
  }
  return add_tensor("GatherV2", {params, indices, axis}, attrs, options.name);
}

Output gather_nd(const Operand& params, const Operand& indices, const OpOptions& options,
                 Location where) {
  return add_tensor("GatherNd", {params, indices}, {}, options.name, where);
}

Output embedding_lookup(const Operand& params, const Operand& ids,
                        const EmbeddingLookupOptions& options, Location where) {
  if (!options.max_norm) {
    return gather(params, ids, {.name = name_or(options.name, "embedding_lookup")}, where);
  }
  const Composite composite("embedding_lookup", {params, ids}, options.name, where);
  const Output indices = composite.tensor(ids);
  const Output rows = gather(params, indices);
  const Output clipped = clip_by_norm(rows, *options.max_norm, range(rank(indices), rank(rows)));
  return composite.result(reshape_like(clipped, rows));
}

}  // namespace ops
}  // namespace kiln
