// The ops that cross features; see crosser.h. SparseCross and RaggedCross give strings or hashes,
// as their attributes say. SparseCrossV2 and SparseCrossHashed take their settings as inputs. The
// two SparseFeatureCross ops are SparseCross's forerunners in tf.contrib.
#include <algorithm>
#include <string>
#include <vector>

#include "ops/array/shape_rules.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/crosses/crosser.h"

namespace kiln {
namespace {

constexpr DTypeSet kFeatureDTypes = DTypeSet::of({DType::kInt64, DType::kString});
constexpr std::string_view kCrossSeparator = "_X_";

// Where the columns are among the inputs. First come the ragged columns' values and their splits,
// then the sparse ones' indices, values and shapes, then the dense ones.
struct CrossInputs {
  static CrossInputs of_sparse_op(const Attrs& attrs) {
    return {0, length(attrs, "sparse_types"), length(attrs, "dense_types")};
  }
  static CrossInputs of_ragged_op(const Attrs& attrs) {
    return {length(attrs, "ragged_values_types"), length(attrs, "sparse_values_types"),
            length(attrs, "dense_types")};
  }
  static int length(const Attrs& attrs, std::string_view name) {
    return static_cast<int>(attrs.get_dtypes(name).size());
  }

  int splits_input(int i) const { return ragged + i; }
  SparseParts sparse_parts(int i) const {
    const int first = (2 * ragged) + i;
    return {first, first + sparse, first + (2 * sparse)};
  }
  int dense_input(int i) const { return (2 * ragged) + (3 * sparse) + i; }
  // The first input after the columns.
  int end() const { return dense_input(dense); }

  int ragged = 0;
  int sparse = 0;
  int dense = 0;
};

void require_input_dtype(const OpContext& context, int index, DType dtype) {
  require(context.dtype(index) == dtype, "input ", index, " must be ", dtype, ", but is ",
          context.dtype(index));
}

// The inputs from `first` on must have the dtypes that the attribute lists.
void check_listed_dtypes(const OpContext& context, std::string_view name, int first,
                         DTypeSet allowed) {
  for (const DType dtype : context.attrs().get_dtypes(name)) {
    require_dtype(dtype, allowed);
    require_input_dtype(context, first++, dtype);
  }
}

// `settings` inputs follow the columns.
void check_columns(const OpContext& context, const CrossInputs& inputs, int settings,
                   std::string_view sparse_count_attr, std::string_view sparse_types_attr) {
  require(context.attrs().get_int(sparse_count_attr) == inputs.sparse, sparse_count_attr,
          " must be the length of ", sparse_types_attr);
  require(context.input_count() == inputs.end() + settings, "the attributes describe ",
          inputs.end() + settings, " inputs, but there are ", context.input_count());
  check_listed_dtypes(context, sparse_types_attr, inputs.sparse_parts(0).values, kFeatureDTypes);
  check_listed_dtypes(context, "dense_types", inputs.dense_input(0), kFeatureDTypes);
  for (int i = 0; i < inputs.sparse; ++i) {
    const SparseParts parts = inputs.sparse_parts(i);
    require_input_dtype(context, parts.indices, DType::kInt64);
    require_input_dtype(context, parts.dense_shape, DType::kInt64);
    merge_dims(sparse_sizes(context, parts).rank, 2, "the ranks of a sparse input and of a matrix");
  }
  for (int i = 0; i < inputs.dense; ++i) {
    with_rank(context.shape(inputs.dense_input(i)), 2, "a dense input");
  }
}

// Returns the first input after the columns.
int infer_sparse_crosses(InferContext& context, DType dtype, int settings) {
  const CrossInputs inputs = CrossInputs::of_sparse_op(context.attrs());
  check_columns(context, inputs, settings, "N", "sparse_types");
  require_dtype(dtype, kFeatureDTypes);
  add_sparse_outputs(context, dtype, {kAny, 2});
  return inputs.end();
}

void check_setting(const OpContext& context, int index, DType dtype, const Shape& shape,
                   std::string_view what) {
  require_input_dtype(context, index, dtype);
  require(context.shape(index).is_compatible_with(shape), what, " must have shape ", shape,
          ", but has shape ", context.shape(index));
}

void check_buckets_attr(const OpContext& context) {
  const std::int64_t buckets = context.attrs().get_int("num_buckets");
  require(buckets >= 0, "num_buckets must not be negative, but is ", buckets);
}

void infer_cross(InferContext& context) {
  check_buckets_attr(context);
  infer_sparse_crosses(context, context.attrs().get_dtype("out_type"), 0);
}

void infer_cross_v2(InferContext& context) {
  check_setting(context, infer_sparse_crosses(context, DType::kString, 1), DType::kString, {},
                "sep");
}

void infer_cross_hashed(InferContext& context) {
  const int first = infer_sparse_crosses(context, DType::kInt64, 3);
  check_setting(context, first, DType::kInt64, {}, "num_buckets");
  check_setting(context, first + 1, DType::kBool, {}, "strong_hash");
  check_setting(context, first + 2, DType::kInt64, {2}, "salt");
}

void infer_ragged_cross(InferContext& context) {
  const Attrs& attrs = context.attrs();
  const CrossInputs inputs = CrossInputs::of_ragged_op(attrs);
  check_buckets_attr(context);
  require(CrossInputs::length(attrs, "ragged_splits_types") == inputs.ragged,
          "ragged values and splits must have the same length");
  check_columns(context, inputs, 0, "Nsparse", "sparse_values_types");
  check_listed_dtypes(context, "ragged_values_types", 0, kFeatureDTypes);
  check_listed_dtypes(context, "ragged_splits_types", inputs.splits_input(0), kIndices);
  for (int i = 0; i < 2 * inputs.ragged; ++i) vector_length(context, i, "a ragged input's parts");
  const std::string& order = attrs.get_string("input_order");
  require(std::ssize(order) == inputs.ragged + inputs.sparse + inputs.dense &&
              std::ranges::count(order, 'R') == inputs.ragged &&
              std::ranges::count(order, 'S') == inputs.sparse &&
              std::ranges::count(order, 'D') == inputs.dense,
          "input_order must have an R, S or D for each ragged, sparse or dense input, but is '",
          order, "'");
  const DType dtype = attrs.get_dtype("out_values_type");
  require_dtype(dtype, kFeatureDTypes);
  context.add_output(dtype, {kAny});
  context.add_output(index_dtype_attr(context, "out_row_splits_type"), {kAny});
}

void write_crosses(const KernelArgs& args, const Crosser& crosser, int output, std::int64_t count,
                   std::string_view separator, const CrossHash& hash) {
  if (args.output_dtype(output) == DType::kString) {
    crosser.write_strings(separator, args.output<std::string_view>(output, {count}));
  } else {
    crosser.write_hashes(hash, args.output<std::int64_t>(output, {count}));
  }
}

void cross_to_sparse(const KernelArgs& args, std::string_view separator, const CrossHash& hash) {
  const CrossInputs inputs = CrossInputs::of_sparse_op(args.attrs());
  Crosser crosser(args, inputs.sparse + inputs.dense);
  for (int i = 0; i < inputs.sparse; ++i) crosser.add_sparse(inputs.sparse_parts(i));
  for (int i = 0; i < inputs.dense; ++i) crosser.add_dense(inputs.dense_input(i));
  const IntSpan splits = crosser.count_crosses();
  const std::int64_t shape[] = {std::ssize(splits) - 1, longest_row(splits)};
  auto* next = args.output<std::int64_t>(0, {splits.back(), 2});
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    for (std::int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
      *next++ = row;
      *next++ = column;
    }
  }
  write_crosses(args, crosser, 1, splits.back(), separator, hash);
  args.set_ints_output(2, shape);
}

CrossHash hash_from_attrs(const Attrs& attrs) {
  return {.buckets = attrs.get_int("num_buckets"), .start = attrs.get_int("hash_key")};
}

void run_cross(const KernelArgs& args) {
  cross_to_sparse(args, kCrossSeparator, hash_from_attrs(args.attrs()));
}

void run_first_contrib_cross(const KernelArgs& args) {
  const auto combine = [](std::uint64_t first, std::uint64_t second) {
    const auto shifted = static_cast<std::uint64_t>(static_cast<std::int64_t>(first) >> 4);
    return first ^ (second + 0x9e3779b97f4a7800 + (first << 10U) + shifted);
  };
  cross_to_sparse(args, kCrossSeparator,
                  {.buckets = args.attrs().get_int("num_buckets"),
                   .start = ops::SparseCrossHashedOptions().hash_key,
                   .combine = combine});
}

void run_cross_v2(const KernelArgs& args) {
  cross_to_sparse(args, *args.input<std::string_view>(args.input_count() - 1), {});
}

void run_cross_hashed(const KernelArgs& args) {
  const int first = args.input_count() - 3;
  const bool is_strong = *args.input<bool>(first + 1);
  cross_to_sparse(args, {},
                  {.buckets = args.ints(first)[0],
                   .hashes_sparse_integers = true,
                   .salt = is_strong ? args.input<std::uint64_t>(first + 2) : nullptr});
}

void run_ragged_cross(const KernelArgs& args) {
  const CrossInputs inputs = CrossInputs::of_ragged_op(args.attrs());
  const std::string& order = args.attrs().get_string("input_order");
  Crosser crosser(args, std::ssize(order));
  CrossInputs added;
  for (const char kind : order) {
    if (kind == 'R') {
      crosser.add_ragged(added.ragged, inputs.splits_input(added.ragged));
      ++added.ragged;
    } else if (kind == 'S') {
      crosser.add_sparse(inputs.sparse_parts(added.sparse++));
    } else {
      crosser.add_dense(inputs.dense_input(added.dense++));
    }
  }
  const IntSpan splits = crosser.count_crosses();
  args.set_ints_output(1, splits);
  write_crosses(args, crosser, 0, splits.back(), kCrossSeparator, hash_from_attrs(args.attrs()));
}

// Adds a sparse cross op, whose `settings` follow the columns.
ops::SparseTensor add_cross(std::string_view type, const std::vector<ops::SparseTensor>& sparse,
                            const std::vector<Output>& dense, const OperandList& settings,
                            Attrs attrs, std::string_view name, Location where) {
  OperandList inputs = parts_by_kind(sparse);
  std::vector<DType> sparse_types;
  std::vector<DType> dense_types;
  for (const ops::SparseTensor& tensor : sparse) sparse_types.push_back(tensor.values.dtype());
  for (const Output& tensor : dense) {
    inputs.push_back(tensor);
    dense_types.push_back(tensor.dtype());
  }
  for (const Operand& setting : settings) inputs.push_back(setting);
  attrs.set("N", sparse.size()).set("sparse_types", sparse_types).set("dense_types", dense_types);
  return sparse_result(add_op(type, inputs, std::move(attrs), name, where));
}

}  // namespace

void register_cross_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, DTypeSet dtypes, const std::vector<const char*>& attrs,
                       const std::vector<const char*>& ignored, InferFn infer, PrepareFn prepare) {
    registry.add({.name = name,
                  .inputs = {inputs_counted_by_attrs(kFeatureDTypes | dtypes)},
                  .attrs = attrs,
                  .ignored_attrs = ignored,
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = kNoGradient});
  };
  std::vector<const char*> attrs = {"N", "sparse_types", "dense_types"};
  add("SparseCrossV2", {}, attrs, {}, infer_cross_v2, prepare_with_args<run_cross_v2>);
  add("SparseCrossHashed", kBools, attrs, {}, infer_cross_hashed,
      prepare_with_args<run_cross_hashed>);
  // The result's dtype says whether to hash, in TensorFlow too.
  const std::vector<const char*> ignored = {"hashed_output", "internal_type"};
  attrs.insert(attrs.end(), {"num_buckets", "out_type"});
  add("SparseFeatureCross", {}, attrs, ignored, infer_cross,
      prepare_with_args<run_first_contrib_cross>);
  attrs.push_back("hash_key");
  add("SparseFeatureCrossV2", {}, attrs, ignored, infer_cross, prepare_with_args<run_cross>);
  add("SparseCross", {}, attrs, ignored, infer_cross, prepare_with_args<run_cross>);
  add("RaggedCross", kIndices,
      {"Nsparse", "input_order", "num_buckets", "hash_key", "ragged_values_types",
       "ragged_splits_types", "sparse_values_types", "dense_types", "out_values_type",
       "out_row_splits_type"},
      {"hashed_output"}, infer_ragged_cross, prepare_with_args<run_ragged_cross>);
}

namespace ops {

SparseTensor sparse_cross(const std::vector<SparseTensor>& inputs,
                          const SparseCrossOptions& options, Location where) {
  return add_cross("SparseCrossV2", inputs, options.dense_inputs,
                   {Tensor::scalar<std::string_view>(options.separator)}, {}, options.name, where);
}

SparseTensor sparse_cross_hashed(const std::vector<SparseTensor>& inputs,
                                 const SparseCrossHashedOptions& options, Location where) {
  return add_cross("SparseCross", inputs, options.dense_inputs, {},
                   {{"hashed_output", true},
                    {"num_buckets", options.num_buckets},
                    {"hash_key", options.hash_key},
                    {"out_type", DType::kInt64},
                    {"internal_type", DType::kInt64}},
                   options.name, where);
}

}  // namespace ops
}  // namespace kiln
