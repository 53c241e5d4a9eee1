// Reducing the rows that share an id: SegmentSum, UnsortedSegmentSum and their like. With the rows
// [a, b, c] and the ids [0, 0, 2], the sum is [a + b, 0, c].
//
// The sorted ops need increasing ids, and the last id gives the number of segments, so their
// result's shape may depend on data. The unsorted ops are told that number, and drop a row whose id
// is negative.
#include <algorithm>
#include <limits>
#include <string>
#include <type_traits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/index_view.h"
#include "ops/common/scalar_math.h"
#include "ops/math/elementwise.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

std::int64_t count_sorted_segments(const IndexView& ids, std::int64_t count) {
  if (count == 0) return 0;
  require(ids[0] >= 0, "segment ids must be >= 0, but the first is ", ids[0]);
  for (std::int64_t i = 1; i < count; ++i) {
    require(ids[i] >= ids[i - 1], "segment ids are not increasing: ", ids[i], " follows ",
            ids[i - 1], " at index ", i);
  }
  return add_dims(ids[count - 1], 1);
}

void infer_sorted(InferContext& context) {
  Shape shape = context.shape(0);
  require_min_rank(shape, 1, "the data");
  const Shape ids = with_rank(context.shape(1), 1, "the segment ids");
  merge_dims(shape[0], ids[0], "the numbers of rows and of segment ids");
  if (shape.has_rank()) {
    const Tensor* known = context.value(1);
    shape.set(0, known == nullptr ? kAny
                                  : count_sorted_segments({known->dtype(), known->data()}, ids[0]));
  }
  context.add_output(context.dtype(0), shape);
}

void infer_unsorted(InferContext& context) {
  const Shape& data = context.shape(0);
  const Shape& ids = context.shape(1);
  const auto segments = context.int_scalar(2);
  require(segments.value_or(0) >= 0, "num_segments must not be negative, but is ",
          segments.value_or(0));
  if (!data.has_rank() || !ids.has_rank()) {
    return context.add_output(context.dtype(0), Shape::unknown());
  }
  require(ids.rank() <= data.rank() && sub_shape(data, 0, ids.rank()).is_compatible_with(ids),
          "the data's shape ", data, " must begin with that of the segment ids, ", ids);
  context.add_output(context.dtype(0), concat_shapes({segments.value_or(kAny)},
                                                     sub_shape(data, ids.rank(), data.rank())));
}

struct Mean : scalar::Sum {};

template <class Op>
constexpr bool kIsExtreme = std::is_same_v<Op, scalar::Max> || std::is_same_v<Op, scalar::Min>;

// Complex numbers have no order.
template <class Op>
constexpr DTypeSet kSegmentDTypes = kIsExtreme<Op> ? kNumbers : kNumbers | kComplexes;

// Combines a row into a row of totals. As in TensorFlow, Max and Min ignore a NaN here.
template <class Op, class T>
class RowCombiner {
 public:
  explicit RowCombiner(std::int64_t width) : width_(width) {
    if constexpr (std::is_base_of_v<scalar::Sum, Op>) {
      add_ = make_operation(addition(), kDTypeOf<T>, kDTypeOf<T>, {}).loop;
    }
  }

  void operator()(T* totals, const T* row) const {
    constexpr std::int64_t kWorthACall = 8;
    if (add_ != nullptr && width_ >= kWorthACall) {
      return add_(totals, totals, row, nullptr, width_, 0);
    }
    for (std::int64_t i = 0; i < width_; ++i) {
      if (kIsExtreme<Op> && scalar::is_nan(row[i])) continue;
      totals[i] = Op::combine(totals[i], row[i]);
    }
  }

  // Sets `result` from one or more rows that follow each other.
  void reduce(T* result, const T* rows, std::int64_t count) const {
    if constexpr (std::is_same_v<Op, Mean> && std::is_integral_v<T>) {
      // In 64 bits, so that the mean of large integers is right.
      for (std::int64_t i = 0; i < width_; ++i) {
        std::int64_t sum = 0;
        for (std::int64_t row = 0; row < count; ++row) {
          sum = scalar::add<std::int64_t>(sum, rows[(row * width_) + i]);
        }
        result[i] = static_cast<T>(sum / count);
      }
    } else {
      std::copy_n(rows, width_, result);
      for (std::int64_t row = 1; row < count; ++row) (*this)(result, rows + (row * width_));
      if constexpr (std::is_same_v<Op, Mean>) {
        for (std::int64_t i = 0; i < width_; ++i) result[i] /= static_cast<T>(count);
      }
    }
  }

 private:
  std::int64_t width_;
  kernels::Loop add_ = nullptr;
};

template <class Op, class T>
Kernel make_sorted(const PrepareContext& context) {
  const Shape& shape = context.shape(0);
  const std::int64_t width = product_of_dims(shape, 1, shape.rank());
  return [shape, width, combine = RowCombiner<Op, T>(width), id_type = context.dtype(1),
          is_placed = context.output_shape(0).is_fully_defined()](RunContext& run) {
    const IndexView ids(id_type, run.input(1));
    const std::int64_t rows = shape[0];
    Shape result = shape;
    result.set(0, count_sorted_segments(ids, rows));
    T* out = is_placed ? run.output<T>(0) : run.allocate_output<T>(0, result);
    std::fill_n(out, result[0] * width, T(std::is_same_v<Op, scalar::Product> ? 1 : 0));
    for (std::int64_t first = 0, end = 0; first < rows; first = end) {
      while (end < rows && ids[end] == ids[first]) ++end;
      combine.reduce(out + (ids[first] * width), run.input<T>(0) + (first * width), end - first);
    }
  };
}

template <class Op, class T>
Kernel make_unsorted(const PrepareContext& context) {
  const Shape& result = context.output_shape(0);
  const std::int64_t width = product_of_dims(result, 1, result.rank());
  T start = Op::template identity<T>();
  if constexpr (kIsExtreme<Op>) {
    start = std::clamp(start, std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  }
  return [width, start, segments = result[0], rows = context.shape(1).num_elements(),
          combine = RowCombiner<Op, T>(width), id_type = context.dtype(1)](RunContext& run) {
    const IndexView ids(id_type, run.input(1));
    std::fill_n(run.output<T>(0), segments * width, start);
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t id = ids[row];
      if (id >= segments) {
        fail("segment_ids[", row, "] = ", id, " is out of range [0, ", segments, ")");
      }
      if (id >= 0) combine(run.output<T>(0) + (id * width), run.input<T>(0) + (row * width));
    }
  };
}

// The gradients serve both the sorted and the unsorted ops, through the next three functions.

bool is_sorted(const GradientContext& context) { return context.input_count() == 2; }

// Reduces `data` over the same segments as the op did. `kind` is "Sum" or "Prod".
Output reduce_alike(const GradientContext& context, const std::string& kind, const Output& data) {
  if (is_sorted(context)) return add_tensor("Segment" + kind, {data, context.input(1)});
  return add_tensor("UnsortedSegment" + kind, {data, context.input(1), context.input(2)});
}

// Gives each row of the data its segment's row of `values`, or zeros if the op dropped it.
Output spread_over_rows(const GradientContext& context, const Output& values) {
  const Output& ids = context.input(1);
  if (is_sorted(context)) return ops::gather(values, ids);
  const Output zeros = ops::zeros_like(ops::reduce_sum(values, 0, {.keepdims = true}));
  return ops::gather(ops::concat({zeros, values}, 0), ops::maximum(ids, -1) + 1);
}

void differentiate_segment_sum(GradientContext& context) {
  context.set(0, spread_over_rows(context, context.grad()));
}

void differentiate_segment_mean(GradientContext& context) {
  const Output counts = reduce_alike(context, "Sum", ops::ones_like(context.input(0)));
  context.set(0, spread_over_rows(context, ops::divide_no_nan(context.grad(), counts)));
}

// Equal extremes share the gradient.
void differentiate_segment_extreme(GradientContext& context) {
  const Output& x = context.input(0);
  const Output chosen = ops::equal(x, spread_over_rows(context, context.output()));
  const Output ties = reduce_alike(context, "Sum", ops::cast(chosen, x.dtype()));
  context.set(
      0,
      ops::where(chosen, spread_over_rows(context, ops::divide_no_nan(context.grad(), ties)), 0));
}

// Each element gets the product of the others in its segment. That is the whole product divided by
// the element, so zeros are replaced with ones and counted separately.
void differentiate_segment_product(GradientContext& context) {
  const Output& x = context.input(0);
  const Output is_zero = ops::equal(x, 0);
  const Output zeros = ops::cast(is_zero, DType::kInt64);
  const Output other_zeros = spread_over_rows(context, reduce_alike(context, "Sum", zeros)) - zeros;
  const Output nonzero = conjugate(ops::where(is_zero, 1, x));
  const Output scaled =
      spread_over_rows(context, context.grad() * reduce_alike(context, "Prod", nonzero));
  context.set(0, ops::where(other_zeros > 0, 0, scaled / nonzero));
}

template <class Op>
void register_sorted(OpRegistry& registry, const std::string& kind, GradientRule gradient) {
  registry.add({.name = "Segment" + kind,
                .inputs = {input("T", kSegmentDTypes<Op>), input("Tindices", kIndices)},
                .infer = infer_sorted,
                .prepare =
                    [](PrepareContext& context) {
                      return dispatch<kSegmentDTypes<Op>>(
                          context.dtype(0), [&]<class T>() { return make_sorted<Op, T>(context); });
                    },
                .gradient = gradient});
}

template <class Op>
void register_both(OpRegistry& registry, const std::string& kind, GradientRule gradient) {
  register_sorted<Op>(registry, kind, gradient);
  registry.add({.name = "UnsortedSegment" + kind,
                .inputs = {input("T", kSegmentDTypes<Op>), input("Tindices", kIndices),
                           input("Tnumsegments", kIndices).at_plan_time()},
                .traits = {.gives_limits = kind == "Max" || kind == "Min"},
                .infer = infer_unsorted,
                .prepare =
                    [](PrepareContext& context) {
                      return dispatch<kSegmentDTypes<Op>>(context.dtype(0), [&]<class T>() {
                        return make_unsorted<Op, T>(context);
                      });
                    },
                .gradient = gradient});
}

}  // namespace

void register_segment_ops(OpRegistry& registry) {
  register_both<scalar::Sum>(registry, "Sum", differentiate_segment_sum);
  register_both<scalar::Product>(registry, "Prod", differentiate_segment_product);
  register_both<scalar::Max>(registry, "Max", differentiate_segment_extreme);
  register_both<scalar::Min>(registry, "Min", differentiate_segment_extreme);
  register_sorted<Mean>(registry, "Mean", differentiate_segment_mean);
}

namespace ops {

Output segment_sum(const Operand& data, const Operand& segment_ids, const OpOptions& options,
                   Location where) {
  return add_tensor("SegmentSum", {data, segment_ids}, {}, options.name, where);
}

Output segment_mean(const Operand& data, const Operand& segment_ids, const OpOptions& options,
                    Location where) {
  return add_tensor("SegmentMean", {data, segment_ids}, {}, options.name, where);
}

Output segment_prod(const Operand& data, const Operand& segment_ids, const OpOptions& options,
                    Location where) {
  return add_tensor("SegmentProd", {data, segment_ids}, {}, options.name, where);
}

Output segment_max(const Operand& data, const Operand& segment_ids, const OpOptions& options,
                   Location where) {
  return add_tensor("SegmentMax", {data, segment_ids}, {}, options.name, where);
}

Output segment_min(const Operand& data, const Operand& segment_ids, const OpOptions& options,
                   Location where) {
  return add_tensor("SegmentMin", {data, segment_ids}, {}, options.name, where);
}

Output unsorted_segment_sum(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options, Location where) {
  return add_tensor("UnsortedSegmentSum", {data, segment_ids, num_segments}, {}, options.name,
                    where);
}

Output unsorted_segment_prod(const Operand& data, const Operand& segment_ids,
                             const Operand& num_segments, const OpOptions& options,
                             Location where) {
  return add_tensor("UnsortedSegmentProd", {data, segment_ids, num_segments}, {}, options.name,
                    where);
}

Output unsorted_segment_max(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options, Location where) {
  return add_tensor("UnsortedSegmentMax", {data, segment_ids, num_segments}, {}, options.name,
                    where);
}

Output unsorted_segment_min(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options, Location where) {
  return add_tensor("UnsortedSegmentMin", {data, segment_ids, num_segments}, {}, options.name,
                    where);
}

Output unsorted_segment_mean(const Operand& data, const Operand& segment_ids,
                             const Operand& num_segments, const OpOptions& options,
                             Location where) {
  const Composite composite("UnsortedSegmentMean", {data, segment_ids, num_segments}, options.name,
                            where);
  const Output input = composite.tensor(data);
  const Output ids = composite.tensor(segment_ids);
  return composite.result(divide_no_nan(unsorted_segment_sum(input, ids, num_segments),
                                        unsorted_segment_sum(ones_like(input), ids, num_segments)));
}

}  // namespace ops
}  // namespace kiln
