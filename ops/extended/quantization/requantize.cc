// From the 32-bit codes of a sum or a product back to 8 bits. RequantizationRange finds the range
// that the codes use, Requantize converts them to a range, and QuantizeDownAndShrinkRange does
// both.
#include <limits>

#include "ops/common/scalar_math.h"
#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

// The range of the codes in input 0, which begins at zero or below.
RealRange used_range(const RunContext& run, std::int64_t count) {
  std::int32_t least = std::numeric_limits<std::int32_t>::max();
  std::int32_t greatest = std::numeric_limits<std::int32_t>::lowest();
  for (std::int64_t i = 0; i < count; ++i) {
    least = std::min(least, run.input<QInt32>(0)[i].value);
    greatest = std::max(greatest, run.input<QInt32>(0)[i].value);
  }
  const CodeScale scale(DType::kQInt32, input_range(run, 1));
  return {std::min(0.0F, scale.exact_real(least)), scale.exact_real(greatest)};
}

// TensorFlow does this in fixed point, with 16 bits of fraction.
void requantize_to_quint8(const QInt32* codes, std::int64_t count, RealRange from, RealRange to,
                          QUInt8* results) {
  constexpr int kFractionBits = 16;
  constexpr std::int64_t kOne = 1 << kFractionBits;
  const float width = to.max - to.min;
  std::int64_t factor = 0;
  std::int64_t offset = kOne / 2;
  if (width != 0) {
    const float middle = (from.min + from.max) / 2;
    factor = bounded_integer(255.0 * kOne * (from.max - from.min) / width);
    offset += bounded_integer(middle * static_cast<float>(255.0 / width) * float{kOne});
    offset = scalar::subtract(offset, bounded_integer(std::round(kOne * (to.min * 255.0) / width)));
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t scaled = scalar::multiply(widened_code(codes[i].value), factor) >> 32;
    const std::int64_t code = scalar::add(scaled, offset) >> kFractionBits;
    results[i].value = static_cast<std::uint8_t>(std::clamp<std::int64_t>(code, 0, 255));
  }
}

void infer_requantize(InferContext& context) {
  check_range_inputs(context, 1, context.input_count() - 1);
  add_quantized_outputs(context, code_dtype_attr(context, "out_type", kByteCodes),
                        context.shape(0));
}

Kernel prepare_requantize(PrepareContext& context) {
  return [count = context.shape(0).num_elements(), dtype = context.output_dtype(0),
          is_range_given = context.input_count() > 3](RunContext& run) {
    const RealRange from = input_range(run, 1);
    const RealRange to = is_range_given ? input_range(run, 3) : used_range(run, count);
    if (is_range_given) {
      require(to.min <= 0, "requested_output_min must be <= 0, but got ", to.min);
      require(to.max >= to.min, "requested_output_max must be >= requested_output_min, but got ",
              to.max, " and ", to.min);
    }
    set_output_range(run, 1, to);
    const auto* codes = run.input<QInt32>(0);
    if (dtype == DType::kQUInt8) {
      return requantize_to_quint8(codes, count, from, to, run.output<QUInt8>(0));
    }
    const CodeScale source(DType::kQInt32, from);
    const CodeScale target(dtype, to);
    for (std::int64_t i = 0; i < count; ++i) {
      store_code(dtype, run.output(0), i, target.code(source.real(codes[i].value)));
    }
  };
}

void infer_requantization_range(InferContext& context) {
  check_range_inputs(context, 1, 2);
  context.add_output(DType::kFloat32, {});
  context.add_output(DType::kFloat32, {});
}

Kernel prepare_requantization_range(PrepareContext& context) {
  return [count = context.shape(0).num_elements()](RunContext& run) {
    set_output_range(run, 0, used_range(run, count));
  };
}

}  // namespace

void register_requantize_ops(OpRegistry& registry) {
  const Param codes = input("Tinput", kQInt32s);
  registry.add({.name = "RequantizationRange",
                .inputs = with_range_inputs({codes}, 2),
                .infer = infer_requantization_range,
                .prepare = prepare_requantization_range,
                .gradient = kNoGradient});
  for (const bool is_range_given : {false, true}) {
    registry.add({.name = is_range_given ? "Requantize" : "QuantizeDownAndShrinkRange",
                  .inputs = with_range_inputs({codes}, is_range_given ? 4 : 2),
                  .attrs = {"out_type"},
                  .infer = infer_requantize,
                  .prepare = prepare_requantize,
                  .gradient = kNoGradient});
  }
}

}  // namespace kiln
