// Ops whose inputs are a ragged tensor's row splits, outermost first, and then its values:
// RaggedTensorToSparse and RaggedGather.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/ragged.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"
#include "ops/extended/ragged/uniform_splits.h"

namespace kiln {
namespace {

// The values are the input after the `levels` row splits.
void check_ragged_inputs(const OpContext& context, int levels) {
  for (int level = 0; level < levels; ++level) {
    require(vector_length(context, level, "row splits") != 0, "row splits may not be empty");
  }
  require_min_rank(context.shape(levels), 1, "the values");
}

// What the row splits at `level` divide: the rows of the next level, or else the values.
std::int64_t items_at(const KernelArgs& args, int level, int levels) {
  return args.shape(level + 1)[0] - (level + 1 < levels ? 1 : 0);
}

void infer_to_sparse(InferContext& context) {
  const int levels = context.input_count() - 1;
  check_ragged_inputs(context, levels);
  const Shape& values = context.shape(levels);
  add_sparse_outputs(context, context.dtype(levels),
                     {values.num_elements(), values.has_rank() ? levels + values.rank() : kAny});
}

void run_to_sparse(const KernelArgs& args) {
  const int levels = args.input_count() - 1;
  const Shape& values = args.shape(levels);
  const std::int64_t rank = levels + values.rank();
  const std::span<IntSpan> splits = args.temporary<IntSpan>(levels);
  auto* dense_shape = args.output<std::int64_t>(2, {rank});
  dense_shape[0] = args.size(0) - 1;
  for (int level = 0; level < levels; ++level) {
    splits[level] = checked_row_splits(args, level, items_at(args, level, levels));
    dense_shape[level + 1] = longest_row(splits[level]);
  }
  std::copy(values.begin() + 1, values.end(), dense_shape + levels + 1);

  const std::int64_t count = values.num_elements();
  args.set_output(1, {count}, args.input(levels));
  auto* index = args.output<std::int64_t>(0, {count, rank});
  // The row at each level that holds the element. It only moves forward.
  const std::span<std::int64_t> rows = args.temporary(levels);
  std::ranges::fill(rows, 0);
  for (std::int64_t element = 0; element < count; ++element, index += rank) {
    std::int64_t item = element;
    for (int axis = values.rank() - 1; axis > 0; --axis) {
      index[levels + axis] = item % values[axis];
      item /= values[axis];
    }
    for (int level = levels - 1; level >= 0; --level) {
      while (splits[level][rows[level] + 1] <= item) ++rows[level];
      index[level + 1] = item - splits[level][rows[level]];
      item = rows[level];
    }
    index[0] = item;
  }
}

void differentiate_to_sparse(GradientContext& context) {
  const int values = context.input_count() - 1;
  context.set(values, reshape_like(context.grad(1), context.input(values)));
}

void infer_ragged_gather(InferContext& context) {
  const int levels = context.input_count() - 2;
  check_ragged_inputs(context, levels);
  const int output_levels = output_count_attr(context, "OUTPUT_RAGGED_RANK", 0);
  require(output_levels >= levels - 1, "OUTPUT_RAGGED_RANK must be at least ", levels - 1,
          ", but is ", output_levels);
  const Shape& indices = context.shape(levels + 1);
  if (indices.has_rank()) with_rank(indices, output_levels + 1 - levels, "the indices");
  for (int level = 0; level < output_levels; ++level) context.add_output(context.dtype(0), {kAny});
  Shape values = context.shape(levels);
  if (values.has_rank()) values.set(0, kAny);
  context.add_output(context.dtype(levels), values);
}

// The rows or items that one index picks.
struct PickedRange {
  std::int64_t first;
  std::int64_t end;
};

std::int64_t total_length(std::span<const PickedRange> picks) {
  std::int64_t total = 0;
  for (const PickedRange& pick : picks) total = add_dims(total, pick.end - pick.first);
  return total;
}

void write_picked_splits(const KernelArgs& args, int output, IntSpan splits,
                         std::span<const PickedRange> picks) {
  const std::span<std::int64_t> result = args.temporary(add_dims(total_length(picks), 1));
  result[0] = 0;
  std::int64_t done = 0;
  for (const PickedRange& pick : picks) {
    for (std::int64_t row = pick.first; row < pick.end; ++row, ++done) {
      result[done + 1] = add_dims(result[done], splits[row + 1] - splits[row]);
    }
  }
  args.set_ints_output(output, result);
}

void run_ragged_gather(const KernelArgs& args) {
  const int levels = args.input_count() - 2;
  const IntSpan indices = args.ints(levels + 1);
  const std::span<PickedRange> picks = args.temporary<PickedRange>(std::ssize(indices));
  const std::int64_t rows = args.size(0) - 1;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    require(indices[i] >= 0 && indices[i] < rows, "indices[", i, "] = ", indices[i],
            " is not in [0, ", rows, ")");
    picks[i] = {indices[i], indices[i] + 1};
  }
  write_uniform_splits(args, args.shape(levels + 1));

  for (int level = 0; level < levels; ++level) {
    // Unlike other ops, this one accepts splits that cover only some of the items.
    const IntSpan splits = args.ints(level);
    require(splits.front() >= 0, "Ragged splits must be non-negative");
    require(std::ranges::is_sorted(splits), "Ragged splits must be sorted");
    require(splits.back() <= items_at(args, level, levels),
            "Ragged splits must not point past values");
    // A scalar index drops the first dimension.
    const int output = args.shape(levels + 1).rank() - 1 + level;
    if (output >= 0) write_picked_splits(args, output, splits, picks);
    for (PickedRange& pick : picks) pick = {splits[pick.first], splits[pick.end]};
  }

  Shape shape = args.shape(levels);
  const std::size_t bytes = byte_size(args.dtype(levels), trailing_dims(shape, 1));
  shape.set(0, total_length(picks));
  std::byte* next = args.output(args.output_count() - 1, shape);
  for (const PickedRange& pick : picks) {
    next = std::copy_n(args.input(levels) + (pick.first * bytes), (pick.end - pick.first) * bytes,
                       next);
  }
}

void differentiate_ragged_gather(GradientContext& context) {
  const int levels = context.input_count() - 2;
  Output first = ops::reshape(context.input(levels + 1), {-1});
  Output end = first + 1;
  for (int level = 0; level < levels; ++level) {
    first = ops::gather(context.input(level), first);
    end = ops::gather(context.input(level), end);
  }
  context.set_sparse(levels, {.values = context.grad(context.output_count() - 1),
                              .indices = ops::ragged_range(first, end).flat_values,
                              .dense_shape = shape_tensor(context.input(levels))});
}

OperandList ragged_operands(const ops::RaggedTensor& tensor) {
  OperandList operands = tensor.nested_row_splits;
  operands.push_back(tensor.flat_values);
  return operands;
}

}  // namespace

void register_nested_row_ops(OpRegistry& registry) {
  registry.add(
      {.name = "RaggedTensorToSparse",
       .inputs = {input_list("Tsplits", "RAGGED_RANK", kIndices), input("T", kByteCopyable)},
       .infer = infer_to_sparse,
       .prepare = prepare_with_args<run_to_sparse>,
       .gradient = differentiate_to_sparse});
  registry.add({.name = "RaggedGather",
                .inputs = {input_list("Tsplits", "PARAMS_RAGGED_RANK", kIndices),
                           input("Tvalues", kByteCopyable), input("Tindices", kIndices)},
                .attrs = {"OUTPUT_RAGGED_RANK"},
                .infer = infer_ragged_gather,
                .prepare = prepare_with_args<run_ragged_gather>,
                .gradient = differentiate_ragged_gather});
}

namespace ops {

SparseTensor ragged_to_sparse(const RaggedTensor& rt_input, const OpOptions& options,
                              Location where) {
  return sparse_result(
      add_op("RaggedTensorToSparse", ragged_operands(rt_input), {}, options.name, where));
}

RaggedTensor ragged_gather(const RaggedTensor& params, const Operand& indices,
                           const OpOptions& options, Location where) {
  const Shape shape = shape_of(indices);
  check_call("ragged_gather", where,
             [&] { require(shape.has_rank(), "the rank of the indices must be known"); });
  OperandList inputs = ragged_operands(params);
  inputs.push_back(indices);
  const std::int64_t levels = shape.rank() - 1 + std::ssize(params.nested_row_splits);
  std::vector<Output> outputs =
      add_op("RaggedGather", inputs, {{"OUTPUT_RAGGED_RANK", levels}}, options.name, where)
          .outputs();
  const Output values = outputs.back();
  outputs.pop_back();
  return {values, outputs};
}

}  // namespace ops
}  // namespace kiln
