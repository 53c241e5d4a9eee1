// ScaleAndTranslate, the resize behind tf.image.resize(antialias=True), and its gradient.
//
// Each output pixel is a weighted mean of the input pixels around its position. To antialias, the
// filter is stretched by the factor by which the image shrinks, so that no input pixel is skipped.
// The weights are worked out when the op is planned; the sums are those of the other resizes.
#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/vision.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr int kScaleInput = 2;
constexpr int kTranslationInput = 3;

// Each gives the weight of a pixel at the distance x.

template <int kRadius>
float lanczos_weight(float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (x > kRadius) return 0;
  if (x <= 1e-3) return 1;
  return kRadius * std::sin(kPi * x) * std::sin(kPi * x / kRadius) / (kPi * kPi * x * x);
}

float gaussian_weight(float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }

float box_weight(float x) {
  if (x == 0.5F) return 0.5F;
  return x < 0.5F ? 1 : 0;
}

float triangle_weight(float x) { return x < 1 ? 1 - x : 0; }

float keys_weight(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? (((-0.5F * x + 2.5F) * x - 4) * x) + 2 : ((1.5F * x - 2.5F) * x * x) + 1;
}

float mitchell_weight(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? (((-7.0F / 18 * x + 2) * x - 10.0F / 3) * x) + (16.0F / 9)
                : ((7.0F / 6 * x - 2) * x * x) + (8.0F / 9);
}

struct ResizeFilter {
  const char* name;
  float radius;
  float (*weight)(float);
};

// In the order of ops::ResizeKernel.
constexpr ResizeFilter kResizeFilters[] = {{"lanczos1", 1, lanczos_weight<1>},
                                           {"lanczos3", 3, lanczos_weight<3>},
                                           {"lanczos5", 5, lanczos_weight<5>},
                                           {"gaussian", 1.5, gaussian_weight},
                                           {"box", 1, box_weight},
                                           {"triangle", 1, triangle_weight},
                                           {"keyscubic", 2, keys_weight},
                                           {"mitchellcubic", 2, mitchell_weight}};

const ResizeFilter& filter_of(const Attrs& attrs) {
  const std::string& name = attrs.get_string("kernel_type");
  for (const ResizeFilter& filter : kResizeFilters) {
    if (absl::EqualsIgnoreCase(name, filter.name)) return filter;
  }
  throw UnimplementedError(
      cat("kernel_type must name a kernel, such as 'lanczos3', but is '", printable(name), "'"));
}

// The weights that make `to` pixels from `from`, down (0) or across (1).
Weights filter_weights(const OpContext& context, int axis, std::int64_t from, std::int64_t to) {
  const ResizeFilter& filter = filter_of(context.attrs());
  const float step = 1 / context.value(kScaleInput)->values<float>()[axis];
  const float origin = -step * context.value(kTranslationInput)->values<float>()[axis];
  const float stretch = context.attrs().get_bool("antialias") ? std::max(step, 1.0F) : 1;
  const auto pixel_at = [from](float position) {
    return static_cast<std::int32_t>(std::clamp(position, 0.0F, static_cast<float>(from - 1)));
  };
  Weights weights;
  std::vector<kernels::Tap> taps;
  for (std::int64_t i = 0; i < to; ++i) {
    const float centre = ((static_cast<float>(i) + 0.5F) * step) + origin;
    taps.clear();
    float total = 0;
    if (centre >= 0 && centre <= static_cast<float>(from)) {
      const std::int32_t first = pixel_at(std::ceil(centre - (filter.radius * stretch) - 0.5F));
      const std::int32_t last = pixel_at(std::floor(centre + (filter.radius * stretch) - 0.5F));
      for (std::int32_t pixel = first; pixel <= last; ++pixel) {
        const float distance = static_cast<float>(pixel) + 0.5F - centre;
        taps.push_back({pixel, filter.weight(std::abs(distance * (1 / stretch)))});
        total += taps.back().weight;
      }
    }
    if (std::abs(total) >= 1000 * std::numeric_limits<float>::min()) {
      for (const kernels::Tap& tap : taps) weights.add(tap.index, tap.weight * (1 / total));
    }
    weights.end_result();
  }
  return weights;
}

void check_scaling(const InferContext& context, const Shape& from, const Shape& to) {
  filter_of(context.attrs());
  check_image_sides(from, to);
  merge_shapes(context.shape(kScaleInput), {2}, "the shape of the scale and [2]");
  merge_shapes(context.shape(kTranslationInput), {2}, "the shape of the translation and [2]");
  if (const Tensor* scales = context.value(kScaleInput)) {
    for (const float scale : scales->values<float>()) {
      require(scale > 0, "Scale must be greater than zero, but is ", scale);
    }
  }
}

void infer_scaled(InferContext& context) {
  const Shape images = with_rank(context.shape(0), 4, "the images");
  const Shape size = size_from(context, 1, "the size");
  const Shape scaled{images[0], size[0], size[1], images[3]};
  check_scaling(context, images, scaled);
  context.add_output(DType::kFloat32, scaled);
}

void infer_scaled_grad(InferContext& context) {
  const Shape gradient = with_rank(context.shape(0), 4, "the gradient");
  const Shape images = merge_shapes(context.shape(1), {gradient[0], kAny, kAny, gradient[3]},
                                    "the batch and channels of the images and the gradient");
  check_scaling(context, images, gradient);
  context.add_output(context.dtype(0), images);
}

template <bool kBackward>
Kernel prepare_scaled(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const auto along = [&](int axis) {
    const std::int64_t from = context.shape(0)[axis + 1];
    const std::int64_t to = context.output_shape(0)[axis + 1];
    return kBackward ? filter_weights(context, axis, to, from).transposed(to)
                     : filter_weights(context, axis, from, to);
  };
  return resample_kernel(context, along(0), along(1));
}

// About a filter's width of taps for each pixel of the longer side.
double scaled_cost(const SizedContext& context) {
  const auto width = static_cast<std::int64_t>(2 * filter_of(context.attrs()).radius);
  const auto taps = [&](int axis) {
    return width * std::max(context.shape(0)[axis], context.output_shape(0)[axis]);
  };
  return resample_cost(context, taps(1), taps(2));
}

void scaled_gradient(GradientContext& context) {
  const Output& images = context.input(0);
  if (!context.needs(0) || !is_floating(images.dtype())) return;
  const Output gradient = add_tensor("ScaleAndTranslateGrad",
                                     {context.grad(), ops::cast(images, DType::kFloat32),
                                      context.input(kScaleInput), context.input(kTranslationInput)},
                                     context.attrs());
  context.set(0, ops::cast(gradient, images.dtype()));
}

// The gradient is linear, and its transpose is the resize.
void scaled_grad_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  const Output scaled = add_tensor("ScaleAndTranslate",
                                   {context.grad(), size_tensor(context.input(0)),
                                    context.input(kScaleInput), context.input(kTranslationInput)},
                                   context.attrs());
  context.set(0, ops::cast(scaled, context.input(0).dtype()));
}

Attrs filter_attrs(ops::ResizeKernel kernel, bool antialias) {
  const auto index = static_cast<std::size_t>(kernel);
  return {{"kernel_type", index < std::size(kResizeFilters) ? kResizeFilters[index].name : ""},
          {"antialias", antialias}};
}

}  // namespace

void register_scale_and_translate_ops(OpRegistry& registry) {
  const Param pair = input(DType::kFloat32).at_plan_time();
  const Param floats = input("T", DTypeSet::of({DType::kFloat32}));
  const Attrs defaults = filter_attrs(ops::ResizeKernel::kLanczos3, /*antialias=*/true);
  registry.add({.name = "ScaleAndTranslate",
                .inputs = {input("T", kNumbers), input(DType::kInt32).at_plan_time(), pair, pair},
                .attrs = {"kernel_type", "antialias"},
                .defaults = defaults,
                .infer = infer_scaled,
                .prepare = prepare_scaled<false>,
                .cost = scaled_cost,
                .gradient = scaled_gradient,
                .rewrites = {.expand = expand_images_in_float32}});
  registry.add({.name = "ScaleAndTranslateGrad",
                .inputs = {floats, floats, pair, pair},
                .attrs = {"kernel_type", "antialias"},
                .defaults = defaults,
                .infer = infer_scaled_grad,
                .prepare = prepare_scaled<true>,
                .cost = scaled_cost,
                .gradient = scaled_grad_gradient});
}

namespace ops {

Output scale_and_translate(const Operand& images, const Operand& size, const Operand& scale,
                           const Operand& translation, const ScaleAndTranslateOptions& options,
                           Location where) {
  return add_tensor("ScaleAndTranslate", {images, size, scale, translation},
                    filter_attrs(options.kernel, options.antialias), options.name, where);
}

Output resize_antialiased(const Operand& images, const Operand& size,
                          const ResizeAntialiasedOptions& options, Location where) {
  const Composite composite("resize_antialiased", {images, size}, options.name, where);
  const Output original = composite.tensor(images);
  with_rank(original.shape(), 4, "resize_antialiased's images");
  const Output sides = composite.tensor(size, DType::kInt32);
  const Output scale = cast(sides, DType::kFloat32) / cast(size_tensor(original), DType::kFloat32);
  return composite.result(
      scale_and_translate(original, sides, scale, {0, 0}, {.kernel = options.kernel}));
}

}  // namespace ops
}  // namespace kiln
