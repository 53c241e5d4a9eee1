// ArgMax and ArgMin: the index of the first extreme element along an axis.
#include <algorithm>
#include <limits>
#include <type_traits>

#include "kiln/ops/reductions.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/reduce.h"
#include "ops/math/axis_view.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_arg_extreme(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("output_type");
  require(kIndices.contains(dtype), "output_type must be int32 or int64, not ", dtype);
  const Shape& shape = context.shape(0);
  require_min_rank(shape, 1, "the input");
  const auto given = context.int_scalar(1);
  if (!shape.has_rank()) return context.add_output(dtype, shape);
  if (!given) return context.add_output(dtype, Shape::of_rank(shape.rank() - 1));
  const int axis = normalize_axis(*given, shape.rank());
  require(shape[axis] != 0, "Reduction axis ", *given, " is empty in shape ", shape);
  require(dtype == DType::kInt64 || shape[axis] <= std::numeric_limits<std::int32_t>::max(),
          "an int32 cannot index an axis of size ", shape[axis]);
  context.add_output(
      dtype, concat_shapes(sub_shape(shape, 0, axis), sub_shape(shape, axis + 1, shape.rank())));
}

// Writes indices into the output, whichever its dtype.
class IndexWriter {
 public:
  explicit IndexWriter(const PrepareContext& context) : dtype_(context.output_dtype(0)) {}

  void write(const RunContext& run, std::int64_t at, const std::int64_t* indices,
             std::int64_t count) const {
    dispatch<kIndices>(
        dtype_, [&]<class Index>() { std::copy_n(indices, count, run.output<Index>(0) + at); });
  }

 private:
  DType dtype_;
};

// For the last axis of a float32 tensor, where vectors can run along the axis.
Kernel prepare_float_rows(const AxisView& view, IndexWriter writer, kernels::ArgLoop loop) {
  return [view, writer, loop](RunContext& run) {
    const double cycles = 20 + (0.5 * static_cast<double>(view.length));
    run.parallel_ranges(
        view.outer, cycles, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
          std::int64_t indices[AxisView::kBlock];
          for (std::int64_t row = begin; row < end; row += AxisView::kBlock) {
            const std::int64_t rows = std::min(AxisView::kBlock, end - row);
            loop(indices, run.input<float>(0) + (row * view.length), rows, view.length);
            writer.write(run, row, indices, rows);
          }
        });
  };
}

// For any axis and dtype: walks down a block of columns, keeping the best of each so far.
template <bool kLargest, class T>
Kernel prepare_columns(const AxisView& view, IndexWriter writer) {
  using Op = std::conditional_t<kLargest, scalar::Max, scalar::Min>;
  return [view, writer](RunContext& run) {
    view.for_each_block(run, 2, [&](std::int64_t slab, std::int64_t first, std::int64_t columns) {
      T best[AxisView::kBlock];
      std::int64_t indices[AxisView::kBlock];
      std::fill_n(best, columns, Op::template identity<T>());
      std::fill_n(indices, columns, 0);
      const T* row = run.input<T>(0) + (slab * view.length * view.inner) + first;
      for (std::int64_t index = 0; index < view.length; ++index) {
        for (std::int64_t i = 0; i < columns; ++i) {
          const T value = row[(index * view.inner) + i];
          const bool better = kLargest ? best[i] < value : value < best[i];
          best[i] = better ? value : best[i];
          indices[i] = better ? index : indices[i];
        }
      }
      writer.write(run, (slab * view.inner) + first, indices, columns);
    });
  };
}

template <bool kLargest>
Kernel prepare_arg_extreme(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const AxisView view(context);
  const IndexWriter writer(context);
  if (view.inner == 1 && context.dtype(0) == DType::kFloat32) {
    const auto& fast = kernels::table<kernels::ReduceKernels>();
    return prepare_float_rows(view, writer, kLargest ? fast.argmax : fast.argmin);
  }
  return dispatch<kNumbersAndBool>(
      context.dtype(0), [&]<class T>() { return prepare_columns<kLargest, T>(view, writer); });
}

void register_arg_extreme(OpRegistry& registry, const char* name, PrepareFn prepare) {
  registry.add({.name = name,
                .inputs = {input("T", kNumbersAndBool), input("Tidx", kIndices).at_plan_time()},
                .attrs = {"output_type"},
                .defaults = {{"output_type", DType::kInt64}},
                .infer = infer_arg_extreme,
                .prepare = prepare,
                .gradient = kNoGradient});
}

}  // namespace

void register_arg_extreme_ops(OpRegistry& registry) {
  register_arg_extreme(registry, "ArgMax", prepare_arg_extreme<true>);
  register_arg_extreme(registry, "ArgMin", prepare_arg_extreme<false>);
}

namespace ops {

Output argmax(const Operand& x, const Operand& axis, const ArgOptions& options, Location where) {
  return add_tensor("ArgMax", {x, axis}, {{"output_type", options.output_type}}, options.name,
                    where);
}

Output argmin(const Operand& x, const Operand& axis, const ArgOptions& options, Location where) {
  return add_tensor("ArgMin", {x, axis}, {{"output_type", options.output_type}}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
