// RaggedRange: a range of numbers in each row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "kiln/ops/ragged.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/common/kernel_args.h"

namespace kiln {
namespace {

void infer_ragged_range(InferContext& context) {
  std::int64_t rows = kAny;
  bool all_are_scalars = true;
  for (int i = 0; i < context.input_count(); ++i) {
    const Shape& shape = context.shape(i);
    require(shape.rank() <= 1,
            "starts, limits and deltas must be scalars or vectors, but one has shape ", shape);
    if (shape.rank() == 0) continue;
    all_are_scalars = false;
    rows = merge_dims(rows, shape[0], "the lengths of starts, limits and deltas");
  }
  context.add_output(index_dtype_attr(context, "Tsplits"),
                     {add_dims(all_are_scalars ? 1 : rows, 1)});
  context.add_output(context.dtype(0), {kAny});
}

template <class T>
std::int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "Requires delta != 0");
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    const auto span =
        static_cast<Unsigned>(scalar::subtract(std::max(start, limit), std::min(start, limit)));
    const auto step = static_cast<Unsigned>(delta > 0 ? delta : scalar::negate(delta));
    const std::uint64_t length = ((span - 1) / step) + 1;
    require(std::in_range<std::int64_t>(length), "Requires ((limit - start) / delta) <= ", kMost);
    return static_cast<std::int64_t>(length);
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    require(length < static_cast<T>(kMost), "Requires ((limit - start) / delta) <= ", kMost);
    return static_cast<std::int64_t>(length);
  }
}

template <class T>
void write_ranges(const KernelArgs& args) {
  std::int64_t rows = 1;
  for (int i = 0; i < args.input_count(); ++i) {
    if (args.shape(i).rank() == 1) rows = args.size(i);
  }
  const auto at = [&](int input, std::int64_t row) {
    return args.input<T>(input)[args.shape(input).rank() == 0 ? 0 : row];
  };
  const std::span<std::int64_t> splits = args.temporary(rows + 1);
  splits[0] = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    splits[row + 1] = add_dims(splits[row], range_length(at(0, row), at(1, row), at(2, row)));
  }
  args.set_ints_output(0, splits);
  T* values = args.output<T>(1, {splits.back()});
  for (std::int64_t row = 0; row < rows; ++row) {
    T value = at(0, row);
    const T delta = at(2, row);
    for (std::int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      values[i] = value;
      value = scalar::add(value, delta);
    }
  }
}

void run_ragged_range(const KernelArgs& args) {
  dispatch<kSigned>(args.dtype(0), [&]<class T>() { write_ranges<T>(args); });
}

}  // namespace

void register_ragged_range_op(OpRegistry& registry) {
  constexpr Param kBound = input("T", kSigned);
  registry.add({.name = "RaggedRange",
                .inputs = {kBound, kBound, kBound},
                .attrs = {"Tsplits"},
                .defaults = {{"Tsplits", DType::kInt64}},
                .infer = infer_ragged_range,
                .prepare = prepare_with_args<run_ragged_range>,
                .gradient = kNoGradient});
}

namespace ops {

RaggedTensor ragged_range(const Operand& starts, const Operand& limits, const Operand& deltas,
                          const RaggedRangeOptions& options, Location where) {
  const Operation node = add_op("RaggedRange", {starts, limits, deltas},
                                {{"Tsplits", options.row_splits_dtype}}, options.name, where);
  return {node.output(1), {node.output(0)}};
}

}  // namespace ops
}  // namespace kiln
