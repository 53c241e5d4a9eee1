// Evenly spaced numbers: Range and LinSpace.
#include <cmath>
#include <type_traits>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/array/operands.h"
#include "ops/array/shape_rules.h"
#include "ops/common/builder.h"

namespace kiln {
namespace {

template <class T>
std::int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "Requires delta != 0");
  require(delta > 0 ? start <= limit : start >= limit, "a step of ", delta, " does not lead from ",
          start, " to ", limit);
  constexpr std::uint64_t kTooLong = std::uint64_t{1} << 62U;
  std::uint64_t length = kTooLong;
  if constexpr (std::is_integral_v<T>) {
    // Unsigned, because the distance may not fit in T.
    const auto wide = [](T value) { return static_cast<std::uint64_t>(value); };
    const std::uint64_t span = delta > 0 ? wide(limit) - wide(start) : wide(start) - wide(limit);
    const std::uint64_t step = delta > 0 ? wide(delta) : 0 - wide(delta);
    length = (span / step) + (span % step != 0 ? 1 : 0);
  } else if (const T steps = std::ceil(std::abs((limit - start) / delta));
             steps < static_cast<T>(kTooLong)) {
    length = static_cast<std::uint64_t>(steps);
  }
  require(length < kTooLong, "the range from ", start, " to ", limit, " is too long");
  return static_cast<std::int64_t>(length);
}

template <class T>
T range_element(T start, T delta, std::int64_t i) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(start) +
                          (static_cast<std::uint64_t>(delta) * i));
  } else {
    return start + (static_cast<T>(i) * delta);
  }
}

template <class T>
void add_range_output(InferContext& context) {
  const T start = context.value(0)->item<T>();
  const T delta = context.value(2)->item<T>();
  const std::int64_t length = range_length(start, context.value(1)->item<T>(), delta);
  std::optional<PartialInts> elements;
  if constexpr (std::is_integral_v<T>) {
    // A short range is often a list of axes, which other shape rules need.
    if (length <= kMaxRank) {
      elements.emplace();
      for (std::int64_t i = 0; i < length; ++i) elements->push_back(range_element(start, delta, i));
    }
  }
  add_output_with_ints(context, kDTypeOf<T>, {length}, elements);
}

void infer_range(InferContext& context) {
  bool known = true;
  for (int i = 0; i < context.input_count(); ++i) {
    // Old graphs give vectors of one element.
    require(context.shape(i).rank() <= 0 || context.shape(i).is_compatible_with({1}),
            "start, limit and delta must be scalars, but one has shape ", context.shape(i));
    known = known && context.value(i) != nullptr;
  }
  if (known) {
    dispatch<kSigned>(context.dtype(0), [&]<class T>() { add_range_output<T>(context); });
  } else {
    context.add_output(context.dtype(0), {kAny});
  }
}

Kernel prepare_range(PrepareContext& context) {
  return dispatch<kSigned>(context.dtype(0), [&]<class T>() -> Kernel {
    return [length = context.output_shape(0)[0], start = context.value(0)->item<T>(),
            delta = context.value(2)->item<T>()](RunContext& run) {
      T* result = run.output<T>(0);
      for (std::int64_t i = 0; i < length; ++i) result[i] = range_element(start, delta, i);
    };
  });
}

void infer_lin_space(InferContext& context) {
  with_rank(context.shape(0), 0, "start");
  with_rank(context.shape(1), 0, "stop");
  with_rank(context.shape(2), 0, "num");
  const std::optional<std::int64_t> length = context.int_scalar(2);
  require(length.value_or(1) > 0, "Requires num > 0, but it is ", length.value_or(1));
  context.add_output(context.dtype(0), {length.value_or(kAny)});
}

Kernel prepare_lin_space(PrepareContext& context) {
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    return [last = context.output_shape(0)[0] - 1](RunContext& run) {
      const T start = *run.input<T>(0);
      const T stop = *run.input<T>(1);
      T* result = run.output<T>(0);
      result[last] = stop;
      result[0] = start;
      for (std::int64_t i = 1; i < last; ++i) {
        result[i] = range_element(start, (stop - start) / static_cast<T>(last), i);
      }
    };
  });
}

// `bounds` are the start, the limit and the step.
Output range_in(const Composite& composite, const OperandList& bounds,
                const ops::RangeOptions& options) {
  DType dtype = options.dtype;
  if (dtype == DType::kInvalid) {
    for (const Operand& bound : bounds) dtype = promote(dtype, dtype_of(bound));
  }
  OperandList inputs = {};
  for (const Operand& bound : bounds) {
    inputs.push_back(as_dtype(composite.tensor(bound, dtype), dtype));
  }
  return add_tensor(composite.graph(), "Range", inputs, {}, name_or(options.name, "range"));
}

OperandList range_bounds(const Operand& start, const Operand& limit, const Operand& delta) {
  if (limit.has_value()) return {start, limit, delta};
  return {0, start, delta};
}

Output linspace_in(const Composite& composite, const Operand& start, const Operand& stop,
                   const Operand& num, const ops::OpOptions& options) {
  const DType dtype = promote(DType::kFloat32, promote(dtype_of(start), dtype_of(stop)));
  const Output first = composite.tensor(start, dtype);
  return add_tensor("LinSpace", {first, stop, num}, {}, options.name);
}

}  // namespace

void register_range_ops(OpRegistry& registry) {
  const Param bound = input("Tidx", kSigned).at_plan_time();
  registry.add({.name = "Range",
                .inputs = {bound, bound, bound},
                .infer = infer_range,
                .prepare = prepare_range,
                .gradient = kNoGradient});
  registry.add({.name = "LinSpace",
                .inputs = {input("T", kFloats), input("T", kFloats), plan_ints("Tidx")},
                .infer = infer_lin_space,
                .prepare = prepare_lin_space,
                .gradient = kNoGradient});
}

namespace ops {

Output range(const Operand& start, const Operand& limit, const Operand& delta,
             const RangeOptions& options, Location where) {
  const OperandList bounds = range_bounds(start, limit, delta);
  return range_in(Composite("range", bounds, where), bounds, options);
}

Output range(const Graph& graph, const Operand& start, const Operand& limit, const Operand& delta,
             const RangeOptions& options, Location where) {
  const OperandList bounds = range_bounds(start, limit, delta);
  return range_in(Composite(graph, "range", bounds, where), bounds, options);
}

Output linspace(const Operand& start, const Operand& stop, const Operand& num,
                const OpOptions& options, Location where) {
  return linspace_in(Composite("linspace", {start, stop, num}, where), start, stop, num, options);
}

Output linspace(const Graph& graph, const Operand& start, const Operand& stop, const Operand& num,
                const OpOptions& options, Location where) {
  return linspace_in(Composite(graph, "linspace", {start, stop, num}, where), start, stop, num,
                     options);
}

}  // namespace ops
}  // namespace kiln
