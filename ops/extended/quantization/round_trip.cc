// QuantizeAndDequantize: rounds floats to whole multiples of a step, as a round trip through codes
// of the mode SCALED would. The range is given, or else is that of the input.
//
// The first version has its range in attributes, and V3 its number of bits in an input. V4 is V2
// with another gradient, which is zero outside the range.
#include <limits>

#include "kiln/ops/quantization.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/extended/quantization/channels.h"
#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

constexpr int kBitsInput = 3;

// The least and the greatest code.
struct RoundTripCodes {
  RoundTripCodes(std::int64_t bits, bool is_signed, bool narrow_range) {
    require(bits > 0 && bits < (is_signed ? 62 : 63), "num_bits is out of range: ", bits,
            " with signed_input ", is_signed ? "true" : "false");
    highest = (std::int64_t{1} << (is_signed ? bits - 1 : bits)) - 1;
    if (is_signed) lowest = narrow_range ? -highest : -highest - 1;
  }

  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

template <class T>
struct RoundTrip {
  // Chooses the least step that covers the range, and widens the range's other side to its codes.
  void fit(RoundTripCodes codes) {
    const auto lowest = static_cast<T>(codes.lowest);
    const auto highest = static_cast<T>(codes.highest);
    const T min_scale = lowest * min > 0 ? lowest / min : std::numeric_limits<T>::max();
    const T max_scale = highest * max > 0 ? highest / max : std::numeric_limits<T>::max();
    if (min_scale < max_scale) {
      scale = min_scale;
      step = min / lowest;
      max = highest * step;
    } else {
      scale = max_scale;
      step = max / highest;
      min = lowest * step;
    }
  }

  T min = std::numeric_limits<T>::infinity();
  T max = -std::numeric_limits<T>::infinity();
  T scale = 0;
  T step = 0;
};

struct RoundTripSettings {
  explicit RoundTripSettings(const OpContext& context)
      : has_range_inputs(context.input_count() > 1),
        has_bits_input(context.input_count() > kBitsInput) {
    const Attrs& attrs = context.attrs();
    is_signed = attrs.get_bool("signed_input");
    is_range_given = attrs.get_bool("range_given");
    narrow_range = has_narrow_range(attrs);
    rounds_up = attrs.has("round_mode") &&
                choice_attr(attrs, "round_mode", {"HALF_TO_EVEN", "HALF_UP"}) == "HALF_UP";
    if (!has_bits_input) bits = attrs.get_int("num_bits");
    if (!has_range_inputs) fixed = {attrs.get_float("input_min"), attrs.get_float("input_max")};
  }

  bool has_range_inputs;
  bool has_bits_input;
  bool is_signed = true;
  bool is_range_given = false;
  bool narrow_range = false;
  bool rounds_up = false;
  std::int64_t bits = 8;
  RealRange fixed;
};

void infer_round_trip(InferContext& context) {
  const RoundTripSettings settings(context);
  const RoundTripCodes checked(settings.bits, settings.is_signed, settings.narrow_range);
  const std::int64_t axis = channel_axis(context.attrs());
  const Shape& shape = context.shape(0);
  if (axis != kNoChannelAxis && shape.has_rank()) normalize_axis(axis, shape.rank());
  if (settings.has_range_inputs && settings.is_range_given) {
    check_channel_ranges(context, shape, axis, 1);
  }
  if (settings.has_bits_input) with_rank(context.shape(kBitsInput), 0, "num_bits");
  context.add_output(context.dtype(0), shape);
}

template <class T>
void find_round_trips(const RunContext& run, const RoundTripSettings& settings,
                      const ChannelLayout& channels, RoundTrip<T>* trips) {
  std::fill_n(trips, channels.count(), RoundTrip<T>());
  if (!settings.is_range_given) {
    channels.for_each_stretch([&](std::int64_t begin, std::int64_t end, std::int64_t c) {
      for (std::int64_t i = begin; i < end; ++i) {
        trips[c].min = std::min(trips[c].min, run.input<T>(0)[i]);
        trips[c].max = std::max(trips[c].max, run.input<T>(0)[i]);
      }
    });
  }
  const RoundTripCodes codes(
      settings.has_bits_input ? *run.input<std::int32_t>(kBitsInput) : settings.bits,
      settings.is_signed, settings.narrow_range);
  for (std::int64_t c = 0; c < channels.count(); ++c) {
    RoundTrip<T>& trip = trips[c];
    if (settings.is_range_given) {
      trip.min = settings.has_range_inputs ? run.input<T>(1)[c] : settings.fixed.min;
      trip.max = settings.has_range_inputs ? run.input<T>(2)[c] : settings.fixed.max;
      require(trip.min <= trip.max, "Invalid range: input_min ", trip.min, " > input_max ",
              trip.max);
    }
    trip.fit(codes);
  }
}

Kernel prepare_round_trip(PrepareContext& context) {
  const RoundTripSettings settings(context);
  const ChannelLayout channels(context.shape(0), channel_axis(context.attrs()));
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    const ScratchBlock scratch = channels.reserve<RoundTrip<T>>(context);
    return [=](RunContext& run) {
      auto* trips = run.scratch<RoundTrip<T>>(scratch);
      find_round_trips(run, settings, channels, trips);
      channels.for_each_stretch_in_parallel(
          run, [&](std::int64_t begin, std::int64_t end, std::int64_t c) {
            const RoundTrip<T> trip = trips[c];
            for (std::int64_t i = begin; i < end; ++i) {
              T x = run.input<T>(0)[i];
              if (settings.is_range_given) x = std::max(std::min(x, trip.max), trip.min);
              x *= trip.scale;
              x = settings.rounds_up ? std::floor(x + T{0.5}) : std::nearbyint(x);
              run.output<T>(0)[i] = x * trip.step;
            }
          });
    };
  });
}

// The inputs are the gradient, the forward op's input, and its range.
void infer_round_trip_gradient(InferContext& context) {
  const Shape shape =
      merge_shapes(context.shape(0), context.shape(1), "the shapes of the gradients and the input");
  const Shape bounds = check_channel_ranges(context, shape, channel_axis(context.attrs()), 2);
  context.add_output(context.dtype(0), shape);
  context.add_output(context.dtype(0), bounds);
  context.add_output(context.dtype(0), bounds);
}

Kernel prepare_round_trip_gradient(PrepareContext& context) {
  const ChannelLayout channels(context.shape(0), channel_axis(context.attrs()));
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    return [channels](RunContext& run) {
      channels.for_each_stretch([&](std::int64_t begin, std::int64_t end, std::int64_t c) {
        for (std::int64_t i = begin; i < end; ++i) {
          const T x = run.input<T>(1)[i];
          const bool passes = x >= run.input<T>(2)[c] && x <= run.input<T>(3)[c];
          run.output<T>(0)[i] = run.input<T>(0)[i] * static_cast<T>(passes);
        }
      });
      std::fill_n(run.output<T>(1), channels.count(), 0);
      std::fill_n(run.output<T>(2), channels.count(), 0);
    };
  });
}

// Serves V4 and its gradient op, which is linear in input 0. Both end in the input and its range.
void differentiate_within_range(GradientContext& context) {
  const int x = context.input_count() - 3;
  const Operation gradients =
      add_op("QuantizeAndDequantizeV4Grad",
             {context.grad(), context.input(x), context.input(x + 1), context.input(x + 2)},
             {{"axis", channel_axis(context.attrs())}}, {}, Location::here());
  context.set(0, gradients.output(0));
  for (const int bound : {1, 2}) {
    if (context.needs(x + bound)) context.set(x + bound, gradients.output(bound));
  }
}

Output add_round_trip(std::string_view type, const OperandList& inputs,
                      const ops::QuantizeAndDequantizeOptions& options, Location where) {
  Attrs attrs = {{"signed_input", options.signed_input},
                 {"num_bits", options.num_bits},
                 {"range_given", options.range_given},
                 {"round_mode", options.round_half_up ? "HALF_UP" : "HALF_TO_EVEN"}};
  return add_tensor(type, inputs, set_channel_attrs(attrs, options.axis, options.narrow_range),
                    options.name, where);
}

}  // namespace

void register_round_trip_ops(OpRegistry& registry) {
  const Param floats = input("T", kFloats);
  const auto add = [&](const char* version, std::vector<Param> inputs,
                       std::vector<const char*> attrs, Attrs defaults, GradientRule gradient) {
    attrs.insert(attrs.end(), {"signed_input", "range_given"});
    defaults.add_missing({{"signed_input", true}, {"range_given", false}});
    registry.add({.name = cat("QuantizeAndDequantize", version),
                  .inputs = std::move(inputs),
                  .attrs = std::move(attrs),
                  .defaults = std::move(defaults),
                  .infer = infer_round_trip,
                  .prepare = prepare_round_trip,
                  .gradient = gradient});
  };
  add("", {floats}, {"num_bits", "input_min", "input_max"},
      {{"num_bits", 8}, {"input_min", 0.0}, {"input_max", 0.0}}, kPassGradientThrough);
  const std::vector<const char*> attrs = {"num_bits", "round_mode", "narrow_range", "axis"};
  const Attrs defaults = {{"num_bits", 8}, {"round_mode", "HALF_TO_EVEN"}};
  add("V2", {floats, floats, floats}, attrs, defaults, kPassGradientThrough);
  add("V3", {floats, floats, floats, input(DType::kInt32)}, {"narrow_range", "axis"},
      {{"range_given", true}}, kPassGradientThrough);
  add("V4", {floats, floats, floats}, attrs, defaults, differentiate_within_range);
  registry.add({.name = "QuantizeAndDequantizeV4Grad",
                .inputs = {floats, floats, floats, floats},
                .attrs = {"axis"},
                .infer = infer_round_trip_gradient,
                .prepare = prepare_round_trip_gradient,
                .gradient = differentiate_within_range});
}

namespace ops {

Output quantize_and_dequantize(const Operand& input, const Operand& input_min,
                               const Operand& input_max,
                               const QuantizeAndDequantizeOptions& options, Location where) {
  return add_round_trip("QuantizeAndDequantizeV2", {input, input_min, input_max}, options, where);
}

Output quantize_and_dequantize_v2(const Operand& input, const Operand& input_min,
                                  const Operand& input_max,
                                  const QuantizeAndDequantizeOptions& options, Location where) {
  return add_round_trip("QuantizeAndDequantizeV4", {input, input_min, input_max}, options, where);
}

}  // namespace ops
}  // namespace kiln
