// IsotonicRegression: the closest non-increasing row to each row along the last axis.
//
// It pools adjacent violators. Each element starts a segment, which takes in the segments before
// it for as long as their mean is lower. The row [3, 1, 2] gives [3, 1.5, 1.5], with the segment
// ids [0, 1, 1].
#include <algorithm>
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/array/operands.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/extended/common/kernel_args.h"

namespace kiln {
namespace {

struct PooledSegment {
  double sum;
  std::int64_t count;

  double mean() const { return sum / static_cast<double>(count); }
};

void infer_isotonic(InferContext& context) {
  const Shape& shape = context.shape(0);
  require_min_rank(shape, 1, "the input");
  require(!shape.has_rank() || shape[-1] <= std::numeric_limits<std::int32_t>::max(),
          "int32 cannot number the segments of the shape ", shape);
  const DType dtype = context.attrs().get_dtype("output_dtype");
  require_dtype(dtype, kFloats);
  context.add_output(dtype, shape);
  context.add_output(DType::kInt32, shape);
}

// Returns those of `stack` that it used.
template <class T>
std::span<PooledSegment> pool_violators(const T* row, std::span<PooledSegment> stack) {
  std::size_t used = 0;
  for (const T value : std::span(row, stack.size())) {
    PooledSegment segment{static_cast<double>(value), 1};
    for (; used > 0 && stack[used - 1].mean() < segment.mean(); --used) {
      segment.sum += stack[used - 1].sum;
      segment.count += stack[used - 1].count;
    }
    stack[used++] = segment;
  }
  return stack.first(used);
}

void run_isotonic(const KernelArgs& args) {
  std::byte* means = args.output(0, args.shape(0));
  auto* ids = args.output<std::int32_t>(1, args.shape(0));
  if (args.size(0) == 0) return;
  const auto stack = args.temporary<PooledSegment>(args.shape(0)[-1]);
  for (std::int64_t next = 0; next < args.size(0);) {
    const auto segments = dispatch<kNumbers>(
        args.dtype(0), [&]<class T>() { return pool_violators(args.input<T>(0) + next, stack); });
    std::int32_t id = 0;
    for (const PooledSegment& segment : segments) {
      dispatch<kFloats>(args.output_dtype(0), [&]<class T>() {
        std::fill_n(reinterpret_cast<T*>(means) + next, segment.count,
                    static_cast<T>(segment.mean()));
      });
      std::fill_n(ids + next, segment.count, id++);
      next += segment.count;
    }
  }
}

// Each element gets the mean of its segment's gradients. To number the segments of all rows apart,
// each row's ids start at the row's own offset.
void isotonic_gradient(GradientContext& context) {
  const Output count = ops::size(context.input(0));
  const Output places = ops::range(count);
  const Output ids = ops::reshape(context.output(1), {-1}) + places -
                     ops::floormod(places, ops::shape(context.input(0))[-1]);
  const Output means = ops::unsorted_segment_mean(ops::reshape(context.grad(), {-1}), ids, count);
  context.set(0, ops::cast(reshape_like(ops::gather(means, ids), context.input(0)),
                           context.input(0).dtype()));
}

}  // namespace

void register_isotonic_op(OpRegistry& registry) {
  registry.add({.name = "IsotonicRegression",
                .inputs = {input("T", kNumbers)},
                .attrs = {"output_dtype"},
                .defaults = {{"output_dtype", DType::kFloat32}},
                .infer = infer_isotonic,
                .prepare = prepare_with_args<run_isotonic>,
                .gradient = isotonic_gradient});
}

}  // namespace kiln
