// RGBToHSV, HSVToRGB, AdjustHue, AdjustSaturation and the two AdjustContrast ops.
//
// A pixel's value is its largest channel, and its saturation the share of that which the smallest
// lacks. Its hue is a fraction of a turn: red at 0, green at 1/3, blue at 2/3.
#include <algorithm>
#include <array>
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/vision.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/image/resize.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kColourOperations = 10;  // For each channel.

template <class T>
using Colour = std::array<T, 3>;

template <class T>
T smallest_channel(const Colour<T>& rgb) {
  return std::min({rgb[0], rgb[1], rgb[2]});
}

template <class T>
Colour<T> to_hsv(const Colour<T>& rgb) {
  const auto [red, green, blue] = rgb;
  const T value = std::max({red, green, blue});
  const T range = value - smallest_channel(rgb);
  T hue = 0;
  if (range > 0) {
    const T scale = (1 / range) * (T{1} / 6);
    if (red == value) {
      hue = scale * (green - blue);
    } else if (green == value) {
      hue = (scale * (blue - red)) + (T{2} / 6);
    } else {
      hue = (scale * (red - green)) + (T{4} / 6);
    }
  }
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

// The brightest, fully saturated colour of a hue.
template <class T>
Colour<T> pure_colour(T hue) {
  const T sixths = hue * 6;
  const auto unit = [](T x) { return std::clamp<T>(x, 0, 1); };
  return {unit(std::abs(sixths - 3) - 1), unit(2 - std::abs(sixths - 2)),
          unit(2 - std::abs(sixths - 4))};
}

template <class T>
Colour<T> to_rgb(const Colour<T>& hsv) {
  Colour<T> rgb = pure_colour(hsv[0]);
  for (T& channel : rgb) channel = ((1 - hsv[1]) + (hsv[1] * channel)) * hsv[2];
  return rgb;
}

// Keeps the largest and smallest channels as they are, so it also suits values outside [0, 1].
Colour<float> turn_hue(const Colour<float>& rgb, float delta) {
  const Colour<float> hsv = to_hsv(rgb);
  const float hue = hsv[0] + delta;
  const float smallest = smallest_channel(rgb);
  Colour<float> turned = pure_colour(hue - std::floor(hue));
  for (float& channel : turned) channel = smallest + (channel * (hsv[2] - smallest));
  return turned;
}

Colour<float> scale_saturation(const Colour<float>& rgb, float factor) {
  Colour<float> hsv = to_hsv(rgb);
  hsv[1] = std::min(1.0F, std::max(0.0F, hsv[1] * factor));
  return to_rgb(hsv);
}

// `change(run, pixel)` gives each pixel of the result.
template <class T, class Change>
Kernel each_pixel(PrepareContext& context, Change change) {
  context.allow_in_place(0, 0);
  return [change, pixels = context.shape(0).num_elements() / 3](RunContext& run) {
    const T* from = run.input<T>(0);
    T* to = run.output<T>(0);
    const auto change_pixels = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t i = 3 * begin; i < 3 * end; i += 3) {
        const Colour<T> pixel = change(run, Colour<T>{from[i], from[i + 1], from[i + 2]});
        std::copy(pixel.begin(), pixel.end(), to + i);
      }
    };
    run.parallel_ranges(pixels, 3 * kColourOperations, change_pixels);
  };
}

template <bool kToHsv>
Kernel prepare_conversion(PrepareContext& context) {
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() {
    return each_pixel<T>(context, [](const RunContext& /*run*/, const Colour<T>& pixel) {
      return kToHsv ? to_hsv(pixel) : to_rgb(pixel);
    });
  });
}

template <Colour<float> (*kAdjust)(const Colour<float>&, float)>
Kernel prepare_adjustment(PrepareContext& context) {
  return each_pixel<float>(context, [](const RunContext& run, const Colour<float>& pixel) {
    return kAdjust(pixel, *run.input<float>(1));
  });
}

void infer_conversion(InferContext& context) {
  const Shape& shape = context.shape(0);
  require_min_rank(shape, 1, "the images");
  if (shape.has_rank()) {
    const std::int64_t channels = shape[shape.rank() - 1];
    require(channels == 3 || channels == kAny, "input must have 3 channels, but has ", channels);
  }
  context.add_output(context.dtype(0), shape);
}

void check_adjustment(const InferContext& context) {
  require_min_rank(context.shape(0), 3, "the images");
  for (int i = 1; i < context.input_count(); ++i) {
    with_rank(context.shape(i), 0, cat("input ", i));
  }
}

void infer_adjustment(InferContext& context) {
  check_adjustment(context);
  infer_conversion(context);
}

// The first version takes any numbers, gives float32, and has bounds for the result.
bool has_bounds(const OpContext& context) { return context.input_count() == 4; }

void infer_contrast(InferContext& context) {
  check_adjustment(context);
  context.add_output(has_bounds(context) ? DType::kFloat32 : context.dtype(0), context.shape(0));
}

// `means` has room for one image's channels.
void stretch_contrast(const float* image, std::int64_t pixels, std::int64_t channels, float factor,
                      double* means, float* result) {
  std::fill_n(means, channels, 0);
  for (std::int64_t i = 0; i < pixels * channels; i += channels) {
    for (std::int64_t c = 0; c < channels; ++c) means[c] += image[i + c];
  }
  for (std::int64_t c = 0; c < channels; ++c) means[c] /= static_cast<double>(pixels);
  for (std::int64_t i = 0; i < pixels * channels; i += channels) {
    for (std::int64_t c = 0; c < channels; ++c) {
      const auto mean = static_cast<float>(means[c]);
      result[i + c] = ((image[i + c] - mean) * factor) + mean;
    }
  }
}

Kernel prepare_contrast(PrepareContext& context) {
  const Shape& shape = context.shape(0);
  if (shape.num_elements() == 0) return {};
  context.allow_in_place(0, 0);
  const std::int64_t channels = shape[shape.rank() - 1];
  const std::int64_t size = product_of_dims(shape, shape.rank() - 3, shape.rank());
  const ScratchBlock means = context.reserve_worker_scratch(byte_size(DType::kFloat64, {channels}));
  return [=, images = shape.num_elements() / size, bounded = has_bounds(context)](RunContext& run) {
    const auto adjust = [&](std::int64_t begin, std::int64_t end, int worker) {
      float* result = run.output<float>(0);
      for (std::int64_t i = begin * size; i < end * size; i += size) {
        stretch_contrast(run.input<float>(0) + i, size / channels, channels, *run.input<float>(1),
                         run.scratch<double>(means, worker), result + i);
      }
      if (!bounded) return;
      for (std::int64_t i = begin * size; i < end * size; ++i) {
        result[i] = std::max(std::min(result[i], *run.input<float>(3)), *run.input<float>(2));
      }
    };
    run.parallel_ranges(images, 4 * static_cast<double>(size), adjust);
  };
}

std::vector<Output> channels_of(const Output& images) {
  return add_tensor("Unpack", {images}, {{"num", 3}, {"axis", -1}}).op().outputs();
}

// Among equal channels, the first counts as the largest and the last as the smallest.
void rgb_to_hsv_gradient(GradientContext& context) {
  const std::vector<Output> x = channels_of(context.input(0));
  const std::vector<Output> grad = channels_of(context.grad());
  const auto both = [&](const Output& a, const Output& b) {
    return ops::cast(ops::logical_and(a, b), x[0].dtype());
  };
  const Output is_largest[] = {both(x[0] >= x[1], x[0] >= x[2]), both(x[1] > x[0], x[1] >= x[2]),
                               both(x[2] > x[0], x[2] > x[1])};
  const Output is_smallest[] = {both(x[0] < x[1], x[0] < x[2]), both(x[1] <= x[0], x[1] < x[2]),
                                both(x[2] <= x[0], x[2] <= x[1])};
  const Output value = ops::maximum(ops::maximum(x[0], x[1]), x[2]);
  const Output smallest = ops::minimum(ops::minimum(x[0], x[1]), x[2]);
  const Output range = value - smallest;
  // The hue is a constant plus lead / (6 * range), and the saturation is 1 - smallest / value.
  const Output lead = (is_largest[0] * (x[1] - x[2])) + (is_largest[1] * (x[2] - x[0])) +
                      (is_largest[2] * (x[0] - x[1]));
  const Output by_lead = ops::divide_no_nan(grad[0], range * 6);
  const Output by_range = -by_lead * ops::divide_no_nan(lead, range);
  const Output saturating = ops::divide_no_nan(grad[1], ops::maximum(value, 0));
  const Output by_value = grad[2] + (saturating * ops::divide_no_nan(smallest, value)) + by_range;
  const Output by_smallest = -saturating - by_range;
  std::vector<Output> gradients;
  for (int c = 0; c < 3; ++c) {
    gradients.push_back((is_largest[c] * by_value) + (is_smallest[c] * by_smallest) +
                        ((is_largest[(c + 2) % 3] - is_largest[(c + 1) % 3]) * by_lead));
  }
  context.set(0, add_tensor("Pack", gradients, {{"axis", -1}}));
}

}  // namespace

void register_colour_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, std::vector<Param> inputs, InferFn infer,
                       PrepareFn prepare, GradientRule gradient = refuse_gradient) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .infer = infer,
                  .prepare = prepare,
                  .cost = cost_per_output_element<kColourOperations>,
                  .gradient = gradient});
  };
  const Param images = input("T", DTypeSet::of({DType::kFloat32}));
  const Param scalar = input(DType::kFloat32);
  add("RGBToHSV", {input("T", kFloats)}, infer_conversion, prepare_conversion<true>,
      rgb_to_hsv_gradient);
  add("HSVToRGB", {input("T", kFloats)}, infer_conversion, prepare_conversion<false>, kNoGradient);
  add("AdjustHue", {images, scalar}, infer_adjustment, prepare_adjustment<turn_hue>);
  add("AdjustSaturation", {images, scalar}, infer_adjustment, prepare_adjustment<scale_saturation>);
  add("AdjustContrastv2", {images, scalar}, infer_contrast, prepare_contrast);
  registry.add({.name = "AdjustContrast",
                .inputs = {input("T", kNumbers), scalar, scalar, scalar},
                .infer = infer_contrast,
                .prepare = prepare_contrast,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_images_in_float32}});
}

namespace ops {

Output rgb_to_hsv(const Operand& images, const OpOptions& options, Location where) {
  return add_tensor("RGBToHSV", {images}, {}, options.name, where);
}

Output hsv_to_rgb(const Operand& images, const OpOptions& options, Location where) {
  return add_tensor("HSVToRGB", {images}, {}, options.name, where);
}

Output adjust_hue(const Operand& images, const Operand& delta, const OpOptions& options,
                  Location where) {
  return add_tensor("AdjustHue", {images, delta}, {}, options.name, where);
}

Output adjust_saturation(const Operand& images, const Operand& factor, const OpOptions& options,
                         Location where) {
  return add_tensor("AdjustSaturation", {images, factor}, {}, options.name, where);
}

Output adjust_contrast(const Operand& images, const Operand& factor, const OpOptions& options,
                       Location where) {
  return add_tensor("AdjustContrastv2", {images, factor}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
