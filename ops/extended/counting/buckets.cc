// Finding the bucket that a number falls in: Bucketize, LowerBound, UpperBound and
// HistogramFixedWidth.
#include <algorithm>
#include <any>
#include <limits>
#include <type_traits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/counting.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/common/kernel_args.h"

namespace kiln {
namespace {

void infer_bucketize(InferContext& context) {
  require(std::ranges::is_sorted(context.attrs().get_floats("boundaries")),
          "Expected sorted boundaries");
  context.add_output(DType::kInt32, context.shape(0));
}

void run_bucketize(const KernelArgs& args) {
  const std::vector<float>& boundaries = args.attrs().get_floats("boundaries");
  auto* next = args.output<std::int32_t>(0, args.shape(0));
  dispatch<kSigned>(args.dtype(0), [&]<class T>() {
    // As in TensorFlow, an integer is compared as a float32.
    using Compared = std::common_type_t<T, float>;
    for (const T value : std::span(args.input<T>(0), args.size(0))) {
      const auto above =
          std::upper_bound(boundaries.begin(), boundaries.end(), static_cast<Compared>(value));
      *next++ = static_cast<std::int32_t>(above - boundaries.begin());
    }
  });
}

void infer_bound(InferContext& context) {
  const Shape sorted = with_rank(context.shape(0), 2, "the sorted inputs");
  const Shape values = with_rank(context.shape(1), 2, "the values");
  const DType dtype = index_dtype_attr(context, "out_type");
  require(dtype == DType::kInt64 || sorted[1] <= std::numeric_limits<std::int32_t>::max(),
          "int32 cannot index ", sorted[1], " elements");
  context.add_output(dtype, {merge_dims(sorted[0], values[0], "the numbers of rows"), values[1]});
}

void run_bound(const KernelArgs& args) {
  const bool is_upper = std::any_cast<bool>(args.op().data);
  const std::int64_t length = args.shape(0)[1];
  const std::int64_t width = args.shape(1)[1];
  const std::int64_t count = args.size(1);
  const MutableIndexView places(args.output_dtype(0), args.output(0, args.shape(1)));
  dispatch<kNumbers>(args.dtype(0), [&]<class T>() {
    for (std::int64_t i = 0; i < count; ++i) {
      const T* row = args.input<T>(0) + (i / width * length);
      const T value = args.input<T>(1)[i];
      const T* place = is_upper ? std::upper_bound(row, row + length, value)
                                : std::lower_bound(row, row + length, value);
      places.set(i, place - row);
    }
  });
}

void check_bin_count(std::int64_t bins) {
  require(bins > 0, "nbins should be a positive number, but is ", bins);
}

void infer_histogram(InferContext& context) {
  require(context.shape(1).is_compatible_with({2}),
          "value_range should be a vector of 2 elements, but has shape ", context.shape(1));
  with_rank(context.shape(2), 0, "nbins");
  const auto bins = context.int_scalar(2);
  if (bins) check_bin_count(*bins);
  context.add_output(index_dtype_attr(context, "dtype"), {bins.value_or(kAny)});
}

// The arithmetic is TensorFlow's, step by step, so that a value on a boundary gets the same bin.
template <class T>
void count_in_bins(const KernelArgs& args, std::int64_t bins, const MutableIndexView& counts) {
  const T low = args.input<T>(1)[0];
  const T high = args.input<T>(1)[1];
  const auto from = static_cast<double>(low);
  const auto to = static_cast<double>(high);
  require(low < high, "value_range should satisfy value_range[0] < value_range[1], but is [", from,
          ", ", to, "]");
  const auto last = static_cast<double>(bins - 1);
  const double step = (to / (last + 1)) - (from / (last + 1));
  for (const T value : std::span(args.input<T>(0), args.size(0))) {
    require(!scalar::is_nan(value), "Histogram values must not contain NaN");
    const double offset = static_cast<double>(std::max(value, low)) - from;
    const double place = offset == 0 ? 0 : offset / step;
    const auto bin = static_cast<std::int64_t>(place < last ? place : last);
    counts.set(bin, counts[bin] + 1);
  }
}

void run_histogram(const KernelArgs& args) {
  const std::int64_t bins = args.ints(2)[0];
  check_bin_count(bins);
  const MutableIndexView counts(args.output_dtype(0), args.zeroed_output(0, {bins}));
  dispatch<kNumbers>(args.dtype(0), [&]<class T>() { count_in_bins<T>(args, bins, counts); });
}

}  // namespace

void register_bucket_ops(OpRegistry& registry) {
  registry.add({.name = "Bucketize",
                .inputs = {input("T", kSigned)},
                .attrs = {"boundaries"},
                .infer = infer_bucketize,
                .prepare = prepare_with_args<run_bucketize>,
                .gradient = kNoGradient});
  for (const bool is_upper : {false, true}) {
    registry.add({.name = is_upper ? "UpperBound" : "LowerBound",
                  .inputs = {input("T", kNumbers), input("T", kNumbers)},
                  .attrs = {"out_type"},
                  .defaults = {{"out_type", DType::kInt32}},
                  .infer = infer_bound,
                  .prepare = prepare_with_args<run_bound>,
                  .gradient = kNoGradient,
                  .data = is_upper});
  }
  registry.add({.name = "HistogramFixedWidth",
                .inputs = {input("T", kNumbers), input("T", kNumbers), input(DType::kInt32)},
                .attrs = {"dtype"},
                .defaults = {{"dtype", DType::kInt32}},
                .infer = infer_histogram,
                .prepare = prepare_with_args<run_histogram>,
                .gradient = kNoGradient});
}

namespace ops {

Output bucketize(const Operand& input, const std::vector<float>& boundaries,
                 const OpOptions& options, Location where) {
  return add_tensor("Bucketize", {input}, {{"boundaries", boundaries}}, options.name, where);
}

Output searchsorted(const Operand& sorted_sequence, const Operand& values,
                    const SearchSortedOptions& options, Location where) {
  const Composite composite("searchsorted", {sorted_sequence, values}, options.name, where);
  // Numbers take the other operand's dtype.
  const Operand& typed =
      constant_value(sorted_sequence) && !constant_value(values) ? values : sorted_sequence;
  const Output sorted = composite.tensor(sorted_sequence, dtype_of(typed));
  const Output sought = composite.tensor(values, dtype_of(typed));
  const auto as_matrix = [](const Output& x) {
    const Output sizes = shape(x);
    return reshape(x, {reduce_prod(sizes[Slice(kOpen, -1)]), sizes[-1]});
  };
  const Output places =
      add_tensor(options.right ? "UpperBound" : "LowerBound",
                 {as_matrix(sorted), as_matrix(sought)}, {{"out_type", options.out_type}});
  return composite.result(reshape_like(places, sought));
}

Output histogram_fixed_width(const Operand& values, const Operand& value_range,
                             const HistogramOptions& options, Location where) {
  return add_tensor("HistogramFixedWidth", {values, value_range, options.nbins},
                    {{"dtype", options.dtype}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
