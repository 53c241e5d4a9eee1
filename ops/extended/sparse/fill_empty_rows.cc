// Giving each empty row one entry: SparseFillEmptyRows, RaggedFillEmptyRows and their gradients.
//
// The ragged op takes a vector with each value's row, and the number of rows. That is a sparse
// vector in all but the ranks of its inputs, so the two share a kernel.
#include <algorithm>
#include <cstring>
#include <string>

#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

// The outputs after the indices.
void add_filled_outputs(InferContext& context, std::int64_t count) {
  with_rank(context.shape(3), 0, "default_value");
  const auto sizes = context.partial_ints(2);
  const std::int64_t rows = sizes && !sizes->empty() ? sizes->front().value_or(kAny) : kAny;
  context.add_output(context.dtype(1), {kAny});
  context.add_output(DType::kBool, {std::max(rows, kAny)});
  context.add_output(DType::kInt64, {count});
}

void infer_sparse_fill(InferContext& context) {
  const SparseSizes sizes = sparse_sizes(context, 0);
  require(sizes.rank != 0, "Dense shape cannot be empty.");
  context.add_output(DType::kInt64, {kAny, sizes.rank});
  add_filled_outputs(context, sizes.count);
}

void infer_ragged_fill(InferContext& context) {
  const std::int64_t count =
      merge_dims(vector_length(context, 0, "value_rowids"), vector_length(context, 1, "values"),
                 "the numbers of row ids and of values");
  with_rank(context.shape(2), 0, "nrows");
  context.add_output(DType::kInt64, {kAny});
  add_filled_outputs(context, count);
}

void run_fill(const KernelArgs& args) {
  const bool is_ragged = args.shape(0).rank() == 1;
  const Coordinates indices = {args.ints(0).data(), args.shape(0)[0], args.size(2)};
  const std::int64_t rows = args.ints(2)[0];
  require(rows >= 0, "the number of rows must not be negative, but is ", rows);

  // First the number of entries in each row, then the place of the row's next entry.
  const std::span<std::int64_t> places = args.temporary(rows);
  std::ranges::fill(places, 0);
  for (std::int64_t entry = 0; entry < indices.count; ++entry) {
    const std::int64_t row = indices[entry][0];
    require(row >= 0 && row < rows, "indices(", entry, ", 0) is invalid: ", row, " is not in [0, ",
            rows, ")");
    ++places[row];
  }
  bool* is_empty = args.output<bool>(2, {rows});
  std::int64_t total = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    is_empty[row] = places[row] == 0;
    total += is_empty[row] ? 1 : places[row];
    places[row] = total - (is_empty[row] ? 1 : places[row]);
  }

  const std::size_t size = size_of(args.dtype(1));
  auto* new_indices =
      args.zeroed_output<std::int64_t>(0, is_ragged ? Shape{total} : Shape{total, indices.rank});
  std::byte* new_values = args.output(1, {total});
  auto* place_of_entry = args.output<std::int64_t>(3, {indices.count});
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!is_empty[row]) continue;
    new_indices[places[row] * indices.rank] = row;
    std::memcpy(new_values + (places[row] * size), args.input(3), size);
  }
  for (std::int64_t entry = 0; entry < indices.count; ++entry) {
    const std::int64_t place = places[indices[entry][0]]++;
    std::ranges::copy(indices[entry], new_indices + (place * indices.rank));
    std::memcpy(new_values + (place * size), args.input(1) + (entry * size), size);
    place_of_entry[entry] = place;
  }
}

void differentiate_fill(GradientContext& context) {
  const Operation node =
      add_tensor(context.op().type() + "Grad", {context.output(3), context.grad(1)}).op();
  if (context.needs(1)) context.set(1, node.output(0));
  if (context.needs(3)) context.set(3, node.output(1));
}

void infer_fill_gradient(InferContext& context) {
  vector_length(context, 1, "grad_values");
  context.add_output(context.dtype(1), {vector_length(context, 0, "reverse_index_map")});
  context.add_output(context.dtype(1), Shape());
}

// The default value gets the gradient of every place that no entry went to.
void run_fill_gradient(const KernelArgs& args) {
  const ElementMath& math = ElementMath::of(args.dtype(1));
  const std::int64_t total = args.size(1);
  const std::span<bool> is_taken = args.temporary<bool>(total);
  std::ranges::fill(is_taken, false);
  std::byte* next = args.output(0, args.shape(0));
  for (const std::int64_t place : args.ints(0)) {
    require(place >= 0 && place < total, "Elements in reverse index must be in [0, ", total,
            ") but got ", place);
    next = std::copy_n(args.input(1) + (place * math.size), math.size, next);
    is_taken[place] = true;
  }
  std::byte* rest = args.zeroed_output(1, Shape());
  for (std::int64_t place = 0; place < total; ++place) {
    if (!is_taken[place]) math.add(rest, args.input(1) + (place * math.size));
  }
}

void add_fill_ops(OpRegistry& registry, const std::string& name, InferFn infer) {
  constexpr Param kValues = input("T", kByteCopyable);
  registry.add({.name = name,
                .inputs = {kInt64Input, kValues, kInt64Input, kValues},
                .infer = infer,
                .prepare = prepare_with_args<run_fill>,
                .gradient = differentiate_fill});
  registry.add({.name = name + "Grad",
                .inputs = {kInt64Input, input("T", kRealAndComplex)},
                .infer = infer_fill_gradient,
                .prepare = prepare_with_args<run_fill_gradient>,
                .gradient = refuse_gradient});
}

}  // namespace

void register_fill_empty_rows_ops(OpRegistry& registry) {
  add_fill_ops(registry, "SparseFillEmptyRows", infer_sparse_fill);
  add_fill_ops(registry, "RaggedFillEmptyRows", infer_ragged_fill);
}

namespace ops {

SparseFillEmptyRowsResult sparse_fill_empty_rows(const SparseTensor& sp_input,
                                                 const Operand& default_value,
                                                 const OpOptions& options, Location where) {
  const Operation node = add_op("SparseFillEmptyRows", sparse_operands(sp_input, {default_value}),
                                {}, options.name, where);
  return {{node.output(0), node.output(1), sp_input.dense_shape}, node.output(2)};
}

}  // namespace ops
}  // namespace kiln
