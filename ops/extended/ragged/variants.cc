// RaggedTensorToVariant and RaggedTensorFromVariant, with which map_fn takes a ragged tensor apart
// and puts one together. Their variants are strings here; see encoding.h.
//
// Neither has a gradient written, so asking for one through them is an error.
#include <algorithm>

#include "ops/array/dims.h"
#include "ops/array/shape_rules.h"
#include "ops/extended/ragged/encoding.h"
#include "ops/extended/ragged/uniform_splits.h"

namespace kiln {
namespace {

// The inputs are any number of row splits, even none, and then the values.
void infer_to_variant(InferContext& context) {
  const Attrs& attrs = context.attrs();
  const int levels = context.input_count() - 1;
  require(levels >= 0 && attrs.get_int("RAGGED_RANK") == levels,
          "RAGGED_RANK must be one less than the number of inputs");
  for (int i = 0; i <= levels; ++i) {
    const DType dtype =
        i < levels ? index_dtype_attr(context, "Tsplits") : attrs.get_dtype("Tvalues");
    require(context.dtype(i) == dtype, "input ", i, " must be ", dtype, ", but is ",
            context.dtype(i));
    if (i < levels)
      require(vector_length(context, i, "row splits") != 0, "row splits may not be empty");
  }
  const bool is_batched = attrs.get_bool("batched_input");
  if (levels > 0 || is_batched) require_min_rank(context.shape(levels), 1, "the values");
  if (!is_batched) return context.add_output(DType::kString, Shape());
  const std::int64_t length = context.shape(0)[0];
  context.add_output(DType::kString, {levels > 0 && length != kAny ? length - 1 : length});
}

// Row `row` of `whole`, with its splits in `splits`.
RaggedView row_of_ragged(const RaggedView& whole, std::int64_t row, std::span<IntSpan> splits) {
  RaggedView part = {splits, whole.dtype, trailing_dims(whole.shape, 1), whole.values};
  const std::size_t item_bytes = byte_size(whole.dtype, part.shape);
  std::int64_t first = row;
  std::int64_t end = row + 1;
  for (std::size_t level = 0; level < whole.splits.size(); ++level) {
    if (level > 0) splits[level - 1] = whole.splits[level].subspan(first, end - first + 1);
    first = whole.splits[level][first];
    end = whole.splits[level][end];
  }
  if (!whole.splits.empty()) part.shape = with_dim_inserted(part.shape, 0, end - first);
  part.values += first * item_bytes;
  return part;
}

void run_to_variant(const KernelArgs& args) {
  const int levels = args.input_count() - 1;
  const std::span<IntSpan> splits = args.temporary<IntSpan>(levels);
  for (int level = 0; level < levels; ++level) {
    splits[level] =
        checked_row_splits(args, level, args.shape(level + 1)[0] - (level + 1 < levels ? 1 : 0));
  }
  const RaggedView whole = {splits, args.dtype(levels), args.shape(levels), args.input(levels)};
  if (!args.attrs().get_bool("batched_input")) {
    *args.output<std::string_view>(0, Shape()) = encode_ragged(args, whole);
    return;
  }
  const std::int64_t rows = args.shape(0)[0] - (levels > 0 ? 1 : 0);
  auto* encoded = args.output<std::string_view>(0, {rows});
  const std::span<IntSpan> row_splits = args.temporary<IntSpan>(std::max(levels - 1, 0));
  for (std::int64_t row = 0; row < rows; ++row) {
    encoded[row] = encode_ragged(args, row_of_ragged(whole, row, row_splits));
  }
}

// The ragged rank of each encoded tensor. Every dimension of the input adds one to it, unless the
// result is dense.
int encoded_ragged_rank(const Attrs& attrs, int input_rank) {
  const std::int64_t result = attrs.get_int("output_ragged_rank");
  const std::int64_t implied = result == 0 ? 0 : result - input_rank;
  const std::int64_t given = attrs.get_int("input_ragged_rank");
  require(implied >= 0 && (given == -1 || given == implied), "output_ragged_rank, ", result,
          ", must be input_ragged_rank, ", given, ", plus the input's rank, ", input_rank);
  return static_cast<int>(implied);
}

void infer_from_variant(InferContext& context) {
  const int levels = output_count_attr(context, "output_ragged_rank", 0);
  if (context.shape(0).has_rank()) encoded_ragged_rank(context.attrs(), context.shape(0).rank());
  const DType splits_dtype = index_dtype_attr(context, "Tsplits");
  for (int level = 0; level < levels; ++level) context.add_output(splits_dtype, {kAny});
  const DType dtype = context.attrs().get_dtype("Tvalues");
  require_dtype(dtype, kByteCopyable);
  context.add_output(dtype, Shape::unknown());
}

// The splits that give each of the tensors one row.
void write_part_splits(const KernelArgs& args, int output, std::span<const RaggedView> parts) {
  const std::span<std::int64_t> splits = args.temporary(std::ssize(parts) + 1);
  splits[0] = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const RaggedView& part = parts[i];
    require_min_rank(part.shape, 1, "the encoded values");
    splits[i + 1] =
        add_dims(splits[i], part.splits.empty() ? part.shape[0] : std::ssize(part.splits[0]) - 1);
  }
  args.set_ints_output(output, splits);
}

void write_joined_splits(const KernelArgs& args, int output, std::span<const RaggedView> parts,
                         int level) {
  std::int64_t rows = 0;
  for (const RaggedView& part : parts) rows += std::ssize(part.splits[level]) - 1;
  const std::span<std::int64_t> joined = args.temporary(rows + 1);
  joined[0] = 0;
  std::int64_t done = 0;
  for (const RaggedView& part : parts) {
    const std::int64_t start = joined[done];
    for (const std::int64_t split : part.splits[level].subspan(1))
      joined[++done] = add_dims(start, split);
  }
  args.set_ints_output(output, joined);
}

// The shape of all the parts' values, stacked or else concatenated.
Shape joined_values_shape(std::span<const RaggedView> parts, bool stacks) {
  if (parts.empty()) return {0};
  const int skipped = stacks ? 0 : 1;
  const Shape item = trailing_dims(parts[0].shape, skipped);
  std::int64_t items = 0;
  for (const RaggedView& part : parts) {
    merge_shapes(item, trailing_dims(part.shape, skipped),
                 "the shapes of the encoded tensors' items");
    items = add_dims(items, stacks ? 1 : part.shape[0]);
  }
  return with_dim_inserted(item, 0, items);
}

void run_from_variant(const KernelArgs& args) {
  const int rank = args.shape(0).rank();
  const int levels = encoded_ragged_rank(args.attrs(), rank);
  const int values_output = args.output_count() - 1;
  const DType dtype = args.output_dtype(values_output);
  const std::span<RaggedView> parts = args.temporary<RaggedView>(args.size(0));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = decode_ragged(args, args.input<std::string_view>(0)[i], dtype, levels);
  }
  const bool is_dense = values_output == 0;
  if (!is_dense && rank > 0) {
    write_uniform_splits(args, args.shape(0));
    write_part_splits(args, rank - 1, parts);
  }
  for (int level = 0; level < levels; ++level)
    write_joined_splits(args, rank + level, parts, level);
  std::byte* next =
      args.output(values_output, rank == 0 ? parts[0].shape : joined_values_shape(parts, is_dense));
  for (const RaggedView& part : parts)
    next = std::copy_n(part.values, byte_size(dtype, part.shape), next);
}

}  // namespace

void register_ragged_variant_ops(OpRegistry& registry) {
  const Attrs defaults = {{"Tsplits", DType::kInt64}};
  registry.add({.name = "RaggedTensorToVariant",
                .inputs = {inputs_counted_by_attrs(kByteCopyable)},
                .attrs = {"RAGGED_RANK", "Tvalues", "Tsplits", "batched_input"},
                .defaults = defaults,
                .infer = infer_to_variant,
                .prepare = prepare_with_args<run_to_variant>});
  registry.add({.name = "RaggedTensorFromVariant",
                .inputs = {input(DType::kString)},
                .attrs = {"input_ragged_rank", "output_ragged_rank", "Tvalues", "Tsplits"},
                .defaults = defaults,
                .infer = infer_from_variant,
                .prepare = prepare_with_args<run_from_variant>});
}

}  // namespace kiln
