// Counting how often each number appears in each row of a dense, sparse or ragged tensor. The
// Bincount ops give the counts as a dense tensor, and the CountSparseOutput ops as a sparse one.
//
// The last input of each is the weights: what each number adds to its count, or empty for ones.
#include <algorithm>
#include <any>
#include <cstring>
#include <string>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/counting.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"
#include "ops/extended/common/element_math.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

// Where an op finds its numbers and their rows.
enum class Layout : std::uint8_t {
  kFlat,    // Input 0, of any shape, is one row.
  kDense,   // Input 0 is a matrix, or one row.
  kSparse,  // Inputs 0 to 2 are a sparse tensor. A vector is one row.
  kRagged,  // Input 0 is the row splits of input 1.
};

Layout layout_of(const OpDef& op) { return std::any_cast<Layout>(op.data); }
int numbers_input(Layout layout) {
  return layout == Layout::kSparse || layout == Layout::kRagged ? 1 : 0;
}

// Checks the numbers and the weights. Returns the result's shape without its last dimension.
Shape shape_of_rows(const OpContext& context) {
  const Layout layout = layout_of(context.op());
  const Shape& numbers = context.shape(numbers_input(layout));
  const Shape& weights = context.shape(context.input_count() - 1);
  if (weights.num_elements() > 0 && numbers.is_fully_defined()) {
    require(layout == Layout::kDense ? weights == numbers
                                     : weights.num_elements() == numbers.num_elements(),
            "the weights must be empty or have the values' shape ", numbers, ", but have shape ",
            weights);
  }
  if (layout == Layout::kFlat) return {};
  if (layout == Layout::kRagged) {
    const std::int64_t splits = vector_length(context, 0, "the row splits");
    require(splits != 0, "row splits may not be empty");
    return {splits == kAny ? kAny : splits - 1};
  }
  if (layout == Layout::kDense) {
    require(numbers.rank() <= 2, "the values must have at most rank 2, but have shape ", numbers);
    return sub_shape(numbers, 0, std::max(numbers.rank() - 1, 0));
  }
  const std::int64_t rank = sparse_sizes(context, 0).rank;
  require(rank != 0, "dense_shape must have at least 1 dimension");
  return rank == kAny ? Shape::unknown() : Shape::of_rank(rank == 1 ? 0 : 1);
}

// The numbers to count, and the row of each.
class CountedNumbers {
 public:
  explicit CountedNumbers(const KernelArgs& args);

  // The result's shape: that of the rows, and then `bins`.
  Shape shape_with(std::int64_t bins) const { return concat_shapes(rows_shape_, {bins}); }
  IntSpan numbers() const { return numbers_; }
  std::int64_t row(std::int64_t i) const { return rows_.empty() ? 0 : rows_[i]; }
  std::size_t count_size() const { return math_.size; }
  // Counts number `i` in `count`.
  void tally(std::int64_t i, std::byte* count) const {
    if (is_binary_) {
      std::memcpy(count, math_.one, math_.size);
    } else {
      math_.add(count, weights_ != nullptr ? weights_ + (i * math_.size) : math_.one);
    }
  }

 private:
  void find_rows(const KernelArgs& args, Layout layout);

  const ElementMath& math_;
  bool is_binary_;
  const std::byte* weights_;
  IntSpan numbers_;
  std::span<std::int64_t> rows_;
  Shape rows_shape_;
};

CountedNumbers::CountedNumbers(const KernelArgs& args)
    : math_(ElementMath::of(args.dtype(args.input_count() - 1))),
      is_binary_(args.attrs().has("binary_output") && args.attrs().get_bool("binary_output")),
      weights_(args.size(args.input_count() - 1) > 0 ? args.input(args.input_count() - 1)
                                                     : nullptr),
      numbers_(args.ints(numbers_input(layout_of(args.op())))) {
  for (const std::int64_t number : numbers_) {
    require(number >= 0, "the values to count must be non-negative, but one is ", number);
  }
  find_rows(args, layout_of(args.op()));
}

void CountedNumbers::find_rows(const KernelArgs& args, Layout layout) {
  const std::int64_t count = std::ssize(numbers_);
  if (layout == Layout::kDense && args.shape(0).rank() == 2) {
    rows_shape_ = {args.shape(0)[0]};
    rows_ = args.temporary(count);
    for (std::int64_t i = 0; i < count; ++i) rows_[i] = i / args.shape(0)[1];
  } else if (layout == Layout::kSparse) {
    const SparseInput sparse(args, 0);
    sparse.indices.check_bounds(sparse.dense_shape);
    if (sparse.rank() == 1) return;
    rows_shape_ = {sparse.dense_shape[0]};
    rows_ = args.temporary(count);
    for (std::int64_t i = 0; i < count; ++i) rows_[i] = sparse.indices[i][0];
  } else if (layout == Layout::kRagged) {
    const IntSpan splits = checked_row_splits(args, 0, count);
    rows_shape_ = {std::ssize(splits) - 1};
    rows_ = args.temporary(count);
    for (std::int64_t row = 0; row < rows_shape_[0]; ++row) {
      std::fill(rows_.begin() + splits[row], rows_.begin() + splits[row + 1], row);
    }
  }
}

std::int64_t checked_bins(std::int64_t bins) {
  require(bins >= 0, "size (", bins, ") must be non-negative");
  return bins;
}

void infer_bincount(InferContext& context) {
  const int size = context.input_count() - 2;
  with_rank(context.shape(size), 0, "size");
  const auto bins = context.int_scalar(size);
  context.add_output(context.dtype(size + 1),
                     concat_shapes(shape_of_rows(context), {bins ? checked_bins(*bins) : kAny}));
}

void run_bincount(const KernelArgs& args) {
  const std::int64_t bins = checked_bins(args.ints(args.input_count() - 2)[0]);
  const CountedNumbers counted(args);
  std::byte* counts = args.zeroed_output(0, counted.shape_with(bins));
  for (std::int64_t i = 0; i < std::ssize(counted.numbers()); ++i) {
    const std::int64_t bin = counted.numbers()[i];
    if (bin < bins)
      counted.tally(i, counts + (((counted.row(i) * bins) + bin) * counted.count_size()));
  }
}

void infer_sparse_counts(InferContext& context) {
  if (layout_of(context.op()) == Layout::kDense)
    require_min_rank(context.shape(0), 1, "the values");
  const Shape rows = shape_of_rows(context);
  add_sparse_outputs(context, context.dtype(context.input_count() - 1),
                     {kAny, rows.has_rank() ? rows.rank() + 1 : kAny});
}

void run_sparse_counts(const KernelArgs& args) {
  const CountedNumbers counted(args);
  const std::int64_t limit = args.attrs().get_int("maxlength");
  const std::int64_t rank = counted.shape_with(0).rank();
  const std::int64_t count = std::ssize(counted.numbers());
  const std::span<std::int64_t> places = args.temporary(count * rank);
  std::int64_t largest = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    places[i * rank] = counted.row(i);
    places[(i * rank) + rank - 1] = counted.numbers()[i];
    largest = std::max(largest, counted.numbers()[i]);
  }

  const Coordinates entries = {places.data(), count, rank};
  std::int64_t* distinct = args.temporary(count * rank).data();
  const std::size_t size = counted.count_size();
  std::byte* counts = args.temporary_bytes(count, size);
  Coordinates result = {distinct, 0, rank};
  for (const std::int64_t i : entries.sorted_order(args)) {
    if (limit >= 0 && counted.numbers()[i] >= limit) continue;
    if (result.count == 0 ||
        std::is_neq(compare_coordinates(result[result.count - 1], entries[i]))) {
      std::ranges::copy(entries[i], distinct + (result.count * rank));
      std::memset(counts + (result.count++ * size), 0, size);
    }
    counted.tally(i, counts + ((result.count - 1) * size));
  }
  args.set_output(0, {result.count, rank}, distinct);
  args.set_output(1, {result.count}, counts);
  const Shape shape = counted.shape_with(
      limit >= 0 ? limit : std::max(add_dims(largest, 1), args.attrs().get_int("minlength")));
  args.set_ints_output(2, shape.dims());
}

// The inputs that hold the numbers, whose dtype is the attribute `type_attr`.
std::vector<Param> number_params(Layout layout, const char* type_attr) {
  const Param numbers = input(type_attr, kIndices);
  if (layout == Layout::kSparse) return {kInt64Input, numbers, kInt64Input};
  if (layout == Layout::kRagged) return {kInt64Input, numbers};
  return {numbers};
}

void add_counting_ops(OpRegistry& registry, const std::string& prefix, Layout layout) {
  std::vector<Param> inputs = number_params(layout, "Tidx");
  inputs.insert(inputs.end(), {input("Tidx", kIndices), input("T", kRealAndComplex)});
  registry.add({.name = prefix + "Bincount",
                .inputs = inputs,
                .attrs = {"binary_output"},
                .defaults = {{"binary_output", false}},
                .infer = infer_bincount,
                .prepare = prepare_with_args<run_bincount>,
                .gradient = kNoGradient,
                .data = layout});
  inputs = number_params(layout, "T");
  inputs.push_back(input("output_type", kSigned));
  registry.add({.name = prefix + "CountSparseOutput",
                .inputs = inputs,
                .attrs = {"minlength", "maxlength", "binary_output"},
                .defaults = {{"minlength", -1}, {"maxlength", -1}},
                .infer = infer_sparse_counts,
                .prepare = prepare_with_args<run_sparse_counts>,
                .gradient = kNoGradient,
                .data = layout});
}

}  // namespace

void register_bincount_ops(OpRegistry& registry) {
  registry.add({.name = "Bincount",
                .inputs = {input(DType::kInt32), input(DType::kInt32), input("T", kRealAndComplex)},
                .infer = infer_bincount,
                .prepare = prepare_with_args<run_bincount>,
                .gradient = kNoGradient,
                .data = Layout::kFlat});
  add_counting_ops(registry, "Dense", Layout::kDense);
  add_counting_ops(registry, "Sparse", Layout::kSparse);
  add_counting_ops(registry, "Ragged", Layout::kRagged);
}

namespace ops {

Output bincount(const Operand& arr, const BincountOptions& options, Location where) {
  const Composite composite("bincount", {arr}, options.name, where);
  Output numbers = composite.tensor(arr);
  Output weights =
      composite.tensor(options.weights.has_value() ? options.weights : Tensor(options.dtype, {0}));
  if (!options.per_row) {
    numbers = reshape(numbers, {-1});
    weights = reshape(weights, {-1});
  }
  const auto length = [&](const Operand& given) {
    return as_dtype(composite.tensor(given), numbers.dtype());
  };
  Output bins = maximum(reduce_max(numbers), -1) + 1;
  if (options.minlength.has_value()) bins = maximum(bins, length(options.minlength));
  if (options.maxlength.has_value()) bins = minimum(bins, length(options.maxlength));
  return composite.result(add_tensor("DenseBincount", {numbers, bins, weights},
                                     {{"binary_output", options.binary_output}}));
}

}  // namespace ops
}  // namespace kiln
