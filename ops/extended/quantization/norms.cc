// QuantizedInstanceNorm and QuantizedBatchNormWithGlobalNormalization, on NHWC images of codes.
#include "ops/common/scalar_math.h"
#include "ops/extended/quantization/codes.h"

namespace kiln {
namespace {

struct InstanceNormSettings {
  explicit InstanceNormSettings(const Attrs& attrs)
      : epsilon(attrs.get_float("variance_epsilon")),
        least_width(attrs.get_float("min_separation")),
        is_range_given(attrs.get_bool("output_range_given")),
        given{attrs.get_float("given_y_min"), attrs.get_float("given_y_max")} {
    require(!is_range_given || given.min < given.max,
            "given_y_min must be less than given_y_max : ", given.min, " >= ", given.max);
  }

  float epsilon;
  float least_width;
  bool is_range_given;
  RealRange given;
};

// Gives one channel of one image, whose pixels are `stride` apart, mean 0 and variance 1.
void normalize_plane(const QUInt8* codes, std::int64_t pixels, std::int64_t stride, float step,
                     float epsilon, float* results) {
  std::int64_t sum = 0;
  for (std::int64_t i = 0; i < pixels; ++i) sum += codes[i * stride].value;
  const float mean = static_cast<float>(sum) / static_cast<float>(pixels);
  double squares = 0;
  for (std::int64_t i = 0; i < pixels; ++i) {
    const float centred = step * (static_cast<float>(codes[i * stride].value) - mean);
    results[i * stride] = centred;
    squares += centred * centred;
  }
  const auto variance = static_cast<float>(squares / static_cast<double>(pixels));
  const float scale = 1 / std::sqrt(variance + epsilon);
  for (std::int64_t i = 0; i < pixels; ++i) results[i * stride] *= scale;
}

void infer_instance_norm(InferContext& context) {
  const InstanceNormSettings checked(context.attrs());
  check_range_inputs(context, 1, 2);
  add_quantized_outputs(context, DType::kQUInt8, with_rank(context.shape(0), 4, "the input"));
}

Kernel prepare_instance_norm(PrepareContext& context) {
  const Shape& shape = context.shape(0);
  require(shape.num_elements() > 0, "the input must not be empty, but has shape ", shape);
  return [settings = InstanceNormSettings(context.attrs()), count = shape.num_elements(),
          pixels = shape[1] * shape[2], channels = shape[3],
          scratch = context.reserve_scratch(byte_size(DType::kFloat32, shape))](RunContext& run) {
    const RealRange from = input_range(run, 1);
    require(from.min < from.max, "input_min must be less than input_max : ", from.min,
            " >= ", from.max);
    const float step = CodeScale(DType::kQUInt8, from).step();
    auto* reals = run.scratch<float>(scratch);
    for (std::int64_t image = 0; image < count; image += pixels * channels) {
      for (std::int64_t first = image; first < image + channels; ++first) {
        normalize_plane(run.input<QUInt8>(0) + first, pixels, channels, step, settings.epsilon,
                        reals + first);
      }
    }
    RealRange to = settings.given;
    if (!settings.is_range_given) {
      to = {*std::min_element(reals, reals + count), *std::max_element(reals, reals + count)};
    }
    if (to.max - to.min < settings.least_width) to.max = to.min + settings.least_width;
    const CodeScale target(DType::kQUInt8, to);
    for (std::int64_t i = 0; i < count; ++i) {
      run.output<QUInt8>(0)[i].value = static_cast<std::uint8_t>(target.code(reals[i]));
    }
    set_output_range(run, 1, to);
  };
}

// The batch norm's inputs. Each is followed by its range.
enum BatchNormInput : std::uint8_t { kImage = 0, kMean = 3, kVariance = 6, kBeta = 9, kGamma = 12 };

void infer_global_norm(InferContext& context) {
  Shape shape = with_rank(context.shape(kImage), 4, "the input");
  check_range_inputs(context, kImage + 1, 2);
  for (const int index : {kMean, kVariance, kBeta, kGamma}) {
    check_range_inputs(context, index + 1, 2);
    shape.set(3, merge_dims(shape[3], with_rank(context.shape(index), 1, "each statistic")[0],
                            "the numbers of channels"));
  }
  add_quantized_outputs(context, code_dtype_attr(context, "out_type", kQInt32s), shape);
}

// TensorFlow multiplies in 32-bit fixed point, with 11 bits of fraction, and lets that wrap around.
Kernel prepare_global_norm(PrepareContext& context) {
  return [count = context.shape(kImage).num_elements(), channels = context.shape(kImage)[3],
          epsilon = context.attrs().get_float("variance_epsilon"),
          has_gamma = context.attrs().get_bool("scale_after_normalization")](RunContext& run) {
    constexpr RealRange kRange = {-0x1p20F, 0x1p20F};
    const CodeScale wide(DType::kQInt32, kRange);
    const CodeScale narrow(DType::kQUInt8, input_range(run, kImage + 1));
    const std::int32_t one = wide.exact_code(1);
    for (std::int64_t c = 0; c < channels; ++c) {
      const auto statistic = [&](int index) {
        return CodeScale(DType::kQUInt8, input_range(run, index + 1))
            .exact_real(run.input<QUInt8>(index)[c].value);
      };
      const float scale =
          1 / std::sqrt(statistic(kVariance) + epsilon) * (has_gamma ? statistic(kGamma) : 1);
      const std::int32_t factor = wide.exact_code(scale);
      const std::int32_t offset = wide.exact_code((-statistic(kMean) * scale) + statistic(kBeta));
      for (std::int64_t i = c; i < count; i += channels) {
        const std::int32_t x =
            wide.exact_code(narrow.exact_real(run.input<QUInt8>(kImage)[i].value));
        run.output<QInt32>(0)[i].value = scalar::add(scalar::multiply(x, factor) / one, offset);
      }
    }
    set_output_range(run, 1, kRange);
  };
}

}  // namespace

void register_quantized_norm_ops(OpRegistry& registry) {
  registry.add({.name = "QuantizedInstanceNorm",
                .inputs = with_range_inputs({input("T", kQUInt8s)}, 2),
                .attrs = {"output_range_given", "given_y_min", "given_y_max", "variance_epsilon",
                          "min_separation"},
                .defaults = {{"output_range_given", false},
                             {"given_y_min", 0.0},
                             {"given_y_max", 0.0},
                             {"variance_epsilon", 1e-5},
                             {"min_separation", 1e-3}},
                .infer = infer_instance_norm,
                .prepare = prepare_instance_norm,
                .gradient = kNoGradient});
  std::vector<Param> inputs;
  while (inputs.size() <= kGamma) {
    inputs.push_back(input("Tinput", kQUInt8s));
    inputs = with_range_inputs(inputs, 2);
  }
  registry.add({.name = "QuantizedBatchNormWithGlobalNormalization",
                .inputs = inputs,
                .attrs = {"out_type", "variance_epsilon", "scale_after_normalization"},
                .infer = infer_global_norm,
                .prepare = prepare_global_norm,
                .gradient = kNoGradient});
}

}  // namespace kiln
