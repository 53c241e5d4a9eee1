// QuantizeV2 and Dequantize: from floats to codes and back, in three modes.
//
//   MIN_COMBINED  The codes divide the range evenly.
//   MIN_FIRST     The same, with the range shifted so that zero falls on a code.
//   SCALED        Code 0 is zero, and the step is the least that covers the range.
#include <limits>

#include "kiln/ops/quantization.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/quantization/channels.h"
#include "ops/extended/quantization/codes.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using ops::QuantizeMode;

constexpr float kDefaultLeastRange = 0.01F;

QuantizeMode mode_of(const Attrs& attrs) {
  const std::string& mode = choice_attr(attrs, "mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"});
  if (mode == "SCALED") return QuantizeMode::kScaled;
  return mode == "MIN_FIRST" ? QuantizeMode::kMinFirst : QuantizeMode::kMinCombined;
}

const char* mode_name(QuantizeMode mode) {
  if (mode == QuantizeMode::kScaled) return "SCALED";
  return mode == QuantizeMode::kMinFirst ? "MIN_FIRST" : "MIN_COMBINED";
}

// real = (code + shift) * step + offset.
struct Dequantizer {
  float shift = 0;
  float step = 0;
  float offset = 0;
};

Dequantizer dequantizer_for(QuantizeMode mode, DType dtype, bool narrow_range, RealRange range) {
  const CodeLimits limits(dtype);
  if (mode == QuantizeMode::kMinFirst) {
    return {.step = static_cast<float>((range.max - range.min) / limits.steps()),
            .offset = CodeScale(dtype, range).real(0)};
  }
  if (mode == QuantizeMode::kMinCombined) {
    return {.shift = static_cast<float>(-limits.lowest),
            .step = CodeScale(dtype, range).step(),
            .offset = range.min};
  }
  const float step = range.max / static_cast<float>(limits.highest);
  if (limits.lowest == 0) return {.step = step};
  const auto lowest = static_cast<float>(limits.lowest + (narrow_range ? 1 : 0));
  return {.step = std::max(range.min / lowest, step)};
}

DType dequantized_dtype(const OpContext& context) {
  if (!context.attrs().has("dtype")) return DType::kFloat32;
  return code_dtype_attr(context, "dtype", DTypeSet::of({DType::kFloat32, DType::kBFloat16}));
}

void infer_dequantize(InferContext& context) {
  mode_of(context.attrs());
  check_channel_ranges(context, context.shape(0), channel_axis(context.attrs()), 1);
  context.add_output(dequantized_dtype(context), context.shape(0));
}

void expand_dequantize(Rewriter& rewriter, Instr& instr) {
  const DType dtype = instr.outputs[0]->dtype();
  if (dtype == DType::kFloat32) return;
  Attrs attrs = *instr.attrs;
  attrs.erase("dtype");
  Value* reals = rewriter.add("Dequantize", instr.inputs, attrs);
  rewriter.replace(instr.outputs[0], rewriter.add("Cast", {reals}, {{"DstT", dtype}}));
}

template <class T>
void dequantize_stretch(Dequantizer rule, const std::byte* input, float* reals, std::int64_t begin,
                        std::int64_t end) {
  const auto* codes = reinterpret_cast<const T*>(input);
  for (std::int64_t i = begin; i < end; ++i) {
    reals[i] = ((static_cast<float>(codes[i].value) + rule.shift) * rule.step) + rule.offset;
  }
}

Kernel prepare_dequantize(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  const DType dtype = context.dtype(0);
  const ChannelLayout channels(context.shape(0), channel_axis(attrs));
  const ScratchBlock scratch = channels.reserve<Dequantizer>(context);
  const auto loop = dispatch<kQuantized>(dtype, []<class T>() { return &dequantize_stretch<T>; });
  return [=, mode = mode_of(attrs), narrow_range = has_narrow_range(attrs)](RunContext& run) {
    auto* rules = run.scratch<Dequantizer>(scratch);
    for (std::int64_t c = 0; c < channels.count(); ++c) {
      rules[c] = dequantizer_for(mode, dtype, narrow_range,
                                 {run.input<float>(1)[c], run.input<float>(2)[c]});
    }
    channels.for_each_stretch_in_parallel(
        run, [&](std::int64_t begin, std::int64_t end, std::int64_t c) {
          loop(rules[c], run.input(0), run.output<float>(0), begin, end);
        });
  };
}

struct QuantizeSettings {
  explicit QuantizeSettings(const OpContext& context)
      : dtype(code_dtype_attr(context, "T", kQuantized)), mode(mode_of(context.attrs())) {
    const Attrs& attrs = context.attrs();
    rounds_to_even =
        choice_attr(attrs, "round_mode", {"HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"}) == "HALF_TO_EVEN";
    require(!rounds_to_even || mode == QuantizeMode::kScaled,
            "Round mode 'HALF_TO_EVEN' only supported for mode 'SCALED', but mode is '",
            mode_name(mode), "'");
    narrow_range = has_narrow_range(attrs);
    if (attrs.has("ensure_minimum_range")) least_range = attrs.get_float("ensure_minimum_range");
  }

  // The range with zero in it, and wide enough to compute with.
  RealRange usable(RealRange asked) const {
    require(!(asked.max < asked.min), "input_max_range must be larger than input_min_range, but [",
            asked.min, ", ", asked.max, "] was given");
    const float min = std::min(0.0F, asked.min);
    const float width = std::max({1.0F, std::abs(asked.min), std::abs(asked.max)}) * least_range;
    return {min, std::max(0.0F, std::max(asked.max, min + width))};
  }

  DType dtype;
  QuantizeMode mode;
  bool rounds_to_even = false;
  bool narrow_range = false;
  float least_range = kDefaultLeastRange;
};

// The codes of one channel.
class Quantizer {
 public:
  Quantizer(const QuantizeSettings& settings, RealRange asked)
      : mode_(settings.mode),
        rounds_to_even_(settings.rounds_to_even),
        limits_(settings.dtype),
        range_(settings.usable(asked)),
        min_first_(settings.dtype, range_),
        scale_(static_cast<float>(limits_.steps() / (range_.max - range_.min))) {
    if (mode_ != QuantizeMode::kScaled) return;
    const auto lowest = static_cast<float>(limits_.lowest + (settings.narrow_range ? 1 : 0));
    const auto highest = static_cast<float>(limits_.highest);
    const auto scale_for = [](float code, float real) {
      return code * real > 0 ? code / real : std::numeric_limits<float>::max();
    };
    scale_ = std::min(scale_for(lowest, range_.min), scale_for(highest, range_.max));
    range_ = {lowest / scale_, highest / scale_};
  }

  RealRange range() const { return range_; }

  std::int32_t code(float real) const {
    if (mode_ == QuantizeMode::kMinFirst) return min_first_.code(real);
    real = std::max(std::min(real, range_.max), range_.min);
    if (mode_ == QuantizeMode::kScaled) {
      real *= scale_;
      return limits_.saturate(rounds_to_even_ ? std::nearbyint(real) : std::round(real));
    }
    const float steps = (real - range_.min) * scale_;
    return limits_.saturate(limits_.lowest == 0
                                ? steps + 0.5F
                                : std::round(steps + static_cast<float>(limits_.lowest)));
  }

 private:
  QuantizeMode mode_;
  bool rounds_to_even_;
  CodeLimits limits_;
  RealRange range_;
  CodeScale min_first_;
  float scale_;
};

void infer_quantize(InferContext& context) {
  const QuantizeSettings settings(context);
  const Shape bounds =
      check_channel_ranges(context, context.shape(0), channel_axis(context.attrs()), 1);
  context.add_output(settings.dtype, context.shape(0));
  context.add_output(DType::kFloat32, bounds);
  context.add_output(DType::kFloat32, bounds);
}

Kernel prepare_quantize(PrepareContext& context) {
  const QuantizeSettings settings(context);
  const ChannelLayout channels(context.shape(0), channel_axis(context.attrs()));
  const ScratchBlock scratch = channels.reserve<Quantizer>(context);
  return [=](RunContext& run) {
    auto* rules = run.scratch<Quantizer>(scratch);
    for (std::int64_t c = 0; c < channels.count(); ++c) {
      rules[c] = Quantizer(settings, {run.input<float>(1)[c], run.input<float>(2)[c]});
      run.output<float>(1)[c] = rules[c].range().min;
      run.output<float>(2)[c] = rules[c].range().max;
    }
    channels.for_each_stretch_in_parallel(
        run, [&](std::int64_t begin, std::int64_t end, std::int64_t c) {
          for (std::int64_t i = begin; i < end; ++i) {
            store_code(settings.dtype, run.output(0), i, rules[c].code(run.input<float>(0)[i]));
          }
        });
  };
}

}  // namespace

void register_quantize_ops(OpRegistry& registry) {
  registry.add(
      {.name = "QuantizeV2",
       .inputs = with_range_inputs({input(DType::kFloat32)}, 2),
       .attrs = {"T", "mode", "round_mode", "narrow_range", "axis", "ensure_minimum_range"},
       .defaults = {{"mode", "MIN_COMBINED"}, {"round_mode", "HALF_AWAY_FROM_ZERO"}},
       .infer = infer_quantize,
       .prepare = prepare_quantize,
       .gradient = kNoGradient});
  registry.add({.name = "Dequantize",
                .inputs = with_range_inputs({input("T", kQuantized)}, 2),
                .attrs = {"mode", "narrow_range", "axis", "dtype"},
                .defaults = {{"mode", "MIN_COMBINED"}},
                .infer = infer_dequantize,
                .prepare = prepare_dequantize,
                .gradient = kNoGradient,
                .rewrites = {.expand = expand_dequantize}});
}

namespace ops {

QuantizedTensor quantize(const Operand& input, const Operand& min_range, const Operand& max_range,
                         DType dtype, const QuantizeOptions& options, Location where) {
  Attrs attrs = {
      {"T", dtype},
      {"mode", mode_name(options.mode)},
      {"round_mode", options.round_half_to_even ? "HALF_TO_EVEN" : "HALF_AWAY_FROM_ZERO"}};
  set_channel_attrs(attrs, options.axis, options.narrow_range);
  if (options.ensure_minimum_range != kDefaultLeastRange) {
    attrs.set("ensure_minimum_range", options.ensure_minimum_range);
  }
  const Operation node =
      add_op("QuantizeV2", {input, min_range, max_range}, attrs, options.name, where);
  return {node.output(0), node.output(1), node.output(2)};
}

Output dequantize(const Operand& input, const Operand& min_range, const Operand& max_range,
                  const DequantizeOptions& options, Location where) {
  Attrs attrs = {{"mode", mode_name(options.mode)}};
  set_channel_attrs(attrs, options.axis, options.narrow_range);
  if (options.dtype != DType::kFloat32) attrs.set("dtype", options.dtype);
  return add_tensor("Dequantize", {input, min_range, max_range}, attrs, options.name, where);
}

}  // namespace ops
}  // namespace kiln
