// ExtractGlimpse: a window from each image, with noise where it sticks out.
//
// In the first version, an offset always places the window's centre. V2 does that only for offsets
// that are both normalized and centered.
#include <algorithm>
#include <cmath>

#include "kiln/ops/vision.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/random/stream.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

using ops::GlimpseNoise;

GlimpseNoise noise_of(const Attrs& attrs) {
  const std::string& name = choice_attr(attrs, "noise", {"uniform", "gaussian", "zero", ""});
  const bool uniform = attrs.get_bool("uniform_noise");
  require(!uniform || name.empty() || name == "uniform",
          "The uniform_noise and noise could not be specified at the same time");
  if (uniform || name == "uniform") return GlimpseNoise::kUniform;
  return name == "zero" ? GlimpseNoise::kZero : GlimpseNoise::kGaussian;
}

class Glimpse {
 public:
  explicit Glimpse(const SizedContext& context)
      : from_(sub_shape(context.shape(0), 1, 4)),
        to_(sub_shape(context.output_shape(0), 1, 4)),
        noise_(noise_of(context.attrs())),
        centered_(context.attrs().get_bool("centered")),
        normalized_(context.attrs().get_bool("normalized")),
        places_centre_(context.op().name == "ExtractGlimpse" || (centered_ && normalized_)) {}

  void extract(const RunContext& run, std::int64_t index) const {
    const float* image = run.input<float>(0) + (index * from_.num_elements());
    float* result = run.output<float>(0) + (index * to_.num_elements());
    const std::int64_t top = start(run.input<float>(2)[2 * index], 0);
    const std::int64_t left = start(run.input<float>(2)[(2 * index) + 1], 1);
    if (top < 0 || left < 0 || top + to_[0] > from_[0] || left + to_[1] > from_[1]) {
      fill_with_noise(image, index, result);
    }
    const std::int64_t first = std::max<std::int64_t>(left, 0);
    const std::int64_t width = std::min(left + to_[1], from_[1]) - first;
    const std::int64_t bottom = std::min(top + to_[0], from_[0]);
    for (std::int64_t y = std::max<std::int64_t>(top, 0); width > 0 && y < bottom; ++y) {
      std::copy_n(image + (((y * from_[1]) + first) * to_[2]), width * to_[2],
                  result + ((((y - top) * to_[1]) + first - left) * to_[2]));
    }
  }

 private:
  // The window's first pixel along an axis.
  std::int64_t start(float offset, int axis) const {
    const auto side = static_cast<float>(from_[axis]);
    if (normalized_) offset *= side;
    if (centered_) offset = (places_centre_ ? offset / 2 : offset) + (side / 2);
    if (places_centre_) offset -= static_cast<float>(to_[axis]) / 2;
    constexpr float kFarOutside = 1e18F;
    return static_cast<std::int64_t>(std::abs(offset) < kFarOutside ? offset : kFarOutside);
  }

  void fill_with_noise(const float* image, std::int64_t index, float* result) const {
    if (noise_ == GlimpseNoise::kZero || from_.num_elements() == 0) {
      std::fill_n(result, to_.num_elements(), 0);
      return;
    }
    const RandomBlocks blocks({static_cast<std::uint64_t>(index), 0, 0});
    RandomWords words(blocks, 0);
    if (noise_ == GlimpseNoise::kGaussian) {
      for (std::int64_t c = 0; c < to_[2]; ++c) fill_channel(image + c, words, result + c);
      return;
    }
    const auto [low, high] = std::minmax_element(image, image + from_.num_elements());
    for (std::int64_t i = 0; i < to_.num_elements(); ++i) {
      result[i] = *low + (unit_interval<float>(words) * (*high - *low));
    }
  }

  // Normal noise with the channel's mean and variance, kept within its range.
  void fill_channel(const float* channel, RandomWords& words, float* result) const {
    const std::int64_t pixels = from_[0] * from_[1];
    double sum = 0;
    double squares = 0;
    double low = channel[0];
    double high = channel[0];
    for (std::int64_t i = 0; i < pixels; ++i) {
      const double value = channel[i * to_[2]];
      sum += value;
      squares += value * value;
      low = std::min(low, value);
      high = std::max(high, value);
    }
    const double mean = sum / static_cast<double>(pixels);
    const double variance = std::max((squares / static_cast<double>(pixels)) - (mean * mean), 0.0);
    for (std::int64_t i = 0; i < to_[0] * to_[1]; ++i) {
      float normal[] = {unit_interval<float>(words), unit_interval<float>(words)};
      box_muller(normal[0], normal[1]);
      result[i * to_[2]] =
          static_cast<float>(std::clamp(mean + (normal[0] * std::sqrt(variance)), low, high));
    }
  }

  Shape from_;  // Of one image.
  Shape to_;
  GlimpseNoise noise_;
  bool centered_;
  bool normalized_;
  bool places_centre_;
};

void infer_glimpse(InferContext& context) {
  noise_of(context.attrs());
  const Shape images = with_rank(context.shape(0), 4, "the images");
  merge_shapes(context.shape(1), {2}, "the shape of the size and [2]");
  const Shape size = with_rank(context.shape_from(1), 2, "the size");
  const Shape offsets =
      merge_shapes(context.shape(2), {images[0], 2}, "the shape of the offsets and [batch, 2]");
  context.add_output(DType::kFloat32, {offsets[0], size[0], size[1], images[3]});
}

Kernel prepare_glimpse(PrepareContext& context) {
  const Shape& shape = context.output_shape(0);
  if (shape.num_elements() == 0) return {};
  return [glimpse = Glimpse(context), images = shape[0],
          cycles = known_elements(sub_shape(shape, 1, 4))](RunContext& run) {
    run.parallel_ranges(images, cycles, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = begin; i < end; ++i) glimpse.extract(run, i);
    });
  };
}

}  // namespace

void register_glimpse_ops(OpRegistry& registry) {
  for (const char* name : {"ExtractGlimpse", "ExtractGlimpseV2"}) {
    registry.add({.name = name,
                  .inputs = {input(DType::kFloat32), input(DType::kInt32).at_plan_time(),
                             input(DType::kFloat32)},
                  .attrs = {"centered", "normalized", "uniform_noise", "noise"},
                  .defaults = {{"centered", true},
                               {"normalized", true},
                               {"uniform_noise", true},
                               {"noise", "uniform"}},
                  .infer = infer_glimpse,
                  .prepare = prepare_glimpse,
                  .cost = cost_per_output_element<1>,
                  .gradient = kNoGradient});
  }
}

namespace ops {

Output extract_glimpse(const Operand& images, const Operand& size, const Operand& offsets,
                       const GlimpseOptions& options, Location where) {
  const char* noise = options.noise == GlimpseNoise::kZero ? "zero" : "gaussian";
  return add_tensor("ExtractGlimpseV2", {images, size, offsets},
                    {{"centered", options.centered},
                     {"normalized", options.normalized},
                     {"uniform_noise", false},
                     {"noise", options.noise == GlimpseNoise::kUniform ? "uniform" : noise}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
