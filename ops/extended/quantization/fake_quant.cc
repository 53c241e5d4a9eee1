// The FakeQuantWithMinMax ops, which round floats to the values that codes could stand for, so that
// training sees the error of quantization. The range is in attributes (Args), in two scalars (Vars)
// or in two vectors over the last axis (VarsPerChannel).
//
// Their gradients ignore the rounding: an element's goes to the input if that is inside the range,
// and otherwise to the bound that it was clamped to.
#include "kiln/ops/quantization.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/extended/quantization/channels.h"
#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

struct FakeQuantForm {
  bool has_range_inputs = false;
  bool is_per_channel = false;
  bool is_gradient = false;  // Input 0 is then the gradient, and the others move up by one.

  int data_input() const { return is_gradient ? 1 : 0; }
};

FakeQuantForm fake_quant_form(const OpContext& context) {
  return std::any_cast<FakeQuantForm>(context.op().data);
}

// A range that is shifted so that zero falls on a code.
struct NudgedRange {
  NudgedRange(RealRange range, float lowest, float highest)
      : is_unset(range.min == 0 && range.max == 0),
        step((range.max - range.min) / (highest - lowest)),
        scale((highest - lowest) / (range.max - range.min)) {
    const float zero_code = std::round(std::clamp(lowest - (range.min / step), lowest, highest));
    min = (lowest - zero_code) * step;
    max = (highest - zero_code) * step;
    steps_below_zero = std::floor((-min * scale) + 0.5F);
  }

  bool is_unset;  // As a range that is learned begins. The result is 0, and the gradient passes.
  float step;
  float scale;
  float min;
  float max;
  float steps_below_zero;
};

// Finds each channel's range as the kernel runs.
class FakeQuantRanges {
 public:
  explicit FakeQuantRanges(PrepareContext& context)
      : form_(fake_quant_form(context)),
        channels_(context.shape(0),
                  form_.is_per_channel ? context.shape(0).rank() - 1 : kNoChannelAxis),
        scratch_(channels_.reserve<NudgedRange>(context)),
        lowest_(has_narrow_range(context.attrs()) ? 1 : 0),
        highest_(static_cast<float>((1 << context.attrs().get_int("num_bits")) - 1)) {
    if (form_.has_range_inputs) return;
    fixed_ = {context.attrs().get_float("min"), context.attrs().get_float("max")};
  }

  const ChannelLayout& channels() const { return channels_; }

  const NudgedRange* find(const RunContext& run) const {
    auto* ranges = run.scratch<NudgedRange>(scratch_);
    const int first = form_.data_input() + 1;
    for (std::int64_t c = 0; c < channels_.count(); ++c) {
      RealRange range = fixed_;
      if (form_.has_range_inputs) {
        range = {run.input<float>(first)[c], run.input<float>(first + 1)[c]};
      }
      ranges[c] = NudgedRange(range, lowest_, highest_);
    }
    return ranges;
  }

 private:
  FakeQuantForm form_;
  ChannelLayout channels_;
  ScratchBlock scratch_;
  float lowest_;
  float highest_;
  RealRange fixed_;
};

void infer_fake_quant(InferContext& context) {
  const FakeQuantForm form = fake_quant_form(context);
  const Attrs& attrs = context.attrs();
  const std::int64_t bits = attrs.get_int("num_bits");
  require(bits >= 2 && bits <= 16, "num_bits must be between 2 and 16, inclusive, but is ", bits);
  const Shape shape = merge_shapes(context.shape(0), context.shape(form.data_input()),
                                   "the shapes of the gradients and the inputs");
  context.add_output(DType::kFloat32, shape);
  if (!form.has_range_inputs) {
    require(attrs.get_float("min") < attrs.get_float("max"),
            "min has to be smaller than max, was: ", attrs.get_float("min"),
            " >= ", attrs.get_float("max"));
    return;
  }
  if (form.is_per_channel) require_min_rank(shape, 1, "the input");
  const std::int64_t axis = form.is_per_channel ? std::max(shape.rank() - 1, 0) : kNoChannelAxis;
  const Shape bounds = check_channel_ranges(context, shape, axis, form.data_input() + 1);
  if (!form.is_gradient) return;
  context.add_output(DType::kFloat32, bounds);
  context.add_output(DType::kFloat32, bounds);
}

Kernel prepare_fake_quant(PrepareContext& context) {
  const FakeQuantForm form = fake_quant_form(context);
  // TensorFlow divides by the step in one form, and multiplies by its inverse in the others.
  const bool divides = form.has_range_inputs && !form.is_per_channel;
  return [ranges = FakeQuantRanges(context), divides](RunContext& run) {
    const NudgedRange* nudged = ranges.find(run);
    const float* inputs = run.input<float>(0);
    float* results = run.output<float>(0);
    ranges.channels().for_each_stretch_in_parallel(
        run, [&](std::int64_t begin, std::int64_t end, std::int64_t c) {
          const NudgedRange range = nudged[c];
          for (std::int64_t i = begin; i < end; ++i) {
            const float above = std::max(std::min(inputs[i], range.max), range.min) - range.min;
            const float steps = divides ? above / range.step : above * range.scale;
            const float rounded = std::floor(steps - range.steps_below_zero + 0.5F) * range.step;
            results[i] = range.is_unset ? 0 : rounded;
          }
        });
  };
}

Kernel prepare_fake_quant_gradient(PrepareContext& context) {
  return [ranges = FakeQuantRanges(context),
          has_bounds = context.output_count() > 1](RunContext& run) {
    const NudgedRange* nudged = ranges.find(run);
    const std::int64_t channels = ranges.channels().count();
    const std::span<double> sums = run.temporary<double>(2 * channels);
    std::ranges::fill(sums, 0);
    ranges.channels().for_each_stretch([&](std::int64_t begin, std::int64_t end, std::int64_t c) {
      const NudgedRange range = nudged[c];
      for (std::int64_t i = begin; i < end; ++i) {
        const float gradient = run.input<float>(0)[i];
        const float x = run.input<float>(1)[i];
        const bool passes = range.is_unset || (x >= range.min && x <= range.max);
        run.output<float>(0)[i] = gradient * (passes ? 1.0F : 0.0F);
        if (!passes && x < range.min) sums[2 * c] += gradient;
        if (!passes && x > range.max) sums[(2 * c) + 1] += gradient;
      }
    });
    for (std::int64_t c = 0; c < channels && has_bounds; ++c) {
      run.output<float>(1)[c] = static_cast<float>(sums[2 * c]);
      run.output<float>(2)[c] = static_cast<float>(sums[(2 * c) + 1]);
    }
  };
}

void differentiate_fake_quant(GradientContext& context) {
  OperandList inputs = {context.grad()};
  for (int i = 0; i < context.input_count(); ++i) inputs.push_back(context.input(i));
  const Operation gradients =
      add_op(context.op().type() + "Gradient", inputs, context.attrs(), {}, Location::here());
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.needs(i)) context.set(i, gradients.output(i));
  }
}

Attrs bit_attrs(std::int64_t num_bits, bool narrow_range) {
  return {{"num_bits", num_bits}, {"narrow_range", narrow_range}};
}

void add_fake_quant_and_gradient(OpRegistry& registry, const char* name, FakeQuantForm form) {
  OpDef op = {.name = name,
              .inputs = with_range_inputs({input(DType::kFloat32)}, form.has_range_inputs ? 2 : 0),
              .attrs = {"num_bits", "narrow_range"},
              .defaults = bit_attrs(8, false),
              .infer = infer_fake_quant,
              .prepare = prepare_fake_quant,
              .gradient = differentiate_fake_quant,
              .data = form};
  if (!form.has_range_inputs) {
    op.attrs = {"num_bits", "narrow_range", "min", "max"};
    op.defaults.set("min", -6.0).set("max", 6.0);
  }
  registry.add(op);
  form.is_gradient = true;
  op.name += "Gradient";
  op.inputs.push_back(input(DType::kFloat32));
  op.prepare = prepare_fake_quant_gradient;
  op.gradient = kNoGradient;
  op.data = form;
  registry.add(op);
}

}  // namespace

void register_fake_quant_ops(OpRegistry& registry) {
  add_fake_quant_and_gradient(registry, "FakeQuantWithMinMaxArgs", {});
  add_fake_quant_and_gradient(registry, "FakeQuantWithMinMaxVars", {.has_range_inputs = true});
  add_fake_quant_and_gradient(registry, "FakeQuantWithMinMaxVarsPerChannel",
                              {.has_range_inputs = true, .is_per_channel = true});
}

namespace ops {

Output fake_quant_with_min_max_args(const Operand& inputs, float min, float max,
                                    const FakeQuantOptions& options, Location where) {
  return add_tensor(
      "FakeQuantWithMinMaxArgs", {inputs},
      bit_attrs(options.num_bits, options.narrow_range).set("min", min).set("max", max),
      options.name, where);
}

Output fake_quant_with_min_max_vars(const Operand& inputs, const Operand& min, const Operand& max,
                                    const FakeQuantOptions& options, Location where) {
  return add_tensor("FakeQuantWithMinMaxVars", {inputs, min, max},
                    bit_attrs(options.num_bits, options.narrow_range), options.name, where);
}

Output fake_quant_with_min_max_vars_per_channel(const Operand& inputs, const Operand& min,
                                                const Operand& max, const FakeQuantOptions& options,
                                                Location where) {
  return add_tensor("FakeQuantWithMinMaxVarsPerChannel", {inputs, min, max},
                    bit_attrs(options.num_bits, options.narrow_range), options.name, where);
}

}  // namespace ops
}  // namespace kiln
