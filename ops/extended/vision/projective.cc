// ImageProjectiveTransform. V2 adds the result's size and a fill mode, and V3 a fill value.
//
// Each pixel of the result is looked up in the original. Positions are computed in float32, as
// TensorFlow's are, since their rounding decides which pixels are taken.
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/vision.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/image/resize.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

using ops::FillMode;

constexpr int kTransformSize = 8;
constexpr int kWarpOperations = 12;
constexpr DTypeSet kWarpedDTypes = kFloats | kIndices | DTypeSet::of({DType::kUInt8});

// In the order of FillMode.
constexpr const char* kFillModeNames[] = {"CONSTANT", "REFLECT", "WRAP", "NEAREST"};

FillMode fill_mode_of(const Attrs& attrs) {
  if (!attrs.has("fill_mode")) return FillMode::kConstant;
  const std::string& name =
      choice_attr(attrs, "fill_mode", {"CONSTANT", "REFLECT", "WRAP", "NEAREST"});
  return static_cast<FillMode>(std::ranges::find(kFillModeNames, name) - kFillModeNames);
}

bool is_bilinear(const Attrs& attrs) {
  return choice_attr(attrs, "interpolation", {"NEAREST", "BILINEAR"}) == "BILINEAR";
}

float reflected(float at, float size) {
  at -= 2 * size * std::trunc(at / (2 * size));
  if (at < 0) return at < -size ? at + (2 * size) : -at - 1;
  return at >= size ? (2 * size) - at - 1 : at;
}

// TensorFlow counts the laps in lengths of size - 1, but moves by lengths of `size`.
float wrapped(float at, float size) {
  if (at < 0) return at + (size * (std::trunc(-at / (size - 1)) + 1));
  return at - (size * std::trunc(at / (size - 1)));
}

// Where the pixel for a position along one axis is found.
float filled_position(float at, std::int64_t pixels, FillMode mode) {
  const auto size = static_cast<float>(pixels);
  if (mode == FillMode::kConstant || (at >= 0 && at <= size - 1)) return at;
  if (pixels <= 1) return 0;
  if (mode == FillMode::kReflect) at = reflected(at, size);
  if (mode == FillMode::kWrap) at = wrapped(at, size);
  return std::clamp(at, 0.0F, size - 1);
}

// Rounds towards zero, and stays defined for what an integer cannot hold.
template <class T, class Real>
T to_pixel_value(Real value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Real>(Limits::min())) return Limits::min();
    if (value >= static_cast<Real>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

struct Warp {
  std::int64_t height;  // Of the original.
  std::int64_t width;
  std::int64_t channels;
  std::int64_t result_width;
  FillMode mode;
  bool bilinear;

  // The offset of the pixel at two whole numbers, or -1 if there is none.
  std::int64_t offset_of(double y, double x) const {
    const bool inside =
        y >= 0 && y < static_cast<double>(height) && x >= 0 && x < static_cast<double>(width);
    if (!inside) return -1;
    return ((static_cast<std::int64_t>(y) * width) + static_cast<std::int64_t>(x)) * channels;
  }
};

template <class T>
void sample_pixel(const Warp& warp, const T* image, float y, float x, T fill, T* result) {
  if (!warp.bilinear) {
    const std::int64_t nearest = warp.offset_of(std::round(y), std::round(x));
    for (std::int64_t c = 0; c < warp.channels; ++c) {
      result[c] = nearest < 0 ? fill : image[nearest + c];
    }
    return;
  }
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const float top = std::floor(y);
  const float left = std::floor(x);
  const float bottom = top + 1;
  const float right = left + 1;
  const std::int64_t corners[] = {warp.offset_of(top, left), warp.offset_of(top, right),
                                  warp.offset_of(bottom, left), warp.offset_of(bottom, right)};
  for (std::int64_t c = 0; c < warp.channels; ++c) {
    const auto at = [&](int corner) {
      return static_cast<Real>(corners[corner] < 0 ? fill : image[corners[corner] + c]);
    };
    const Real above = ((right - x) * at(0)) + ((x - left) * at(1));
    const Real below = ((right - x) * at(2)) + ((x - left) * at(3));
    result[c] = to_pixel_value<T>(((bottom - y) * above) + ((y - top) * below));
  }
}

template <class T>
void warp_row(const Warp& warp, const std::byte* image, const float* transform, float y,
              float fill_value, std::byte* row) {
  const T fill = to_pixel_value<T>(fill_value);
  T* result = reinterpret_cast<T*>(row);
  for (std::int64_t column = 0; column < warp.result_width; ++column, result += warp.channels) {
    const auto x = static_cast<float>(column);
    const float depth = (transform[6] * x) + (transform[7] * y) + 1;
    if (depth == 0) {
      std::fill_n(result, warp.channels, fill);
      continue;
    }
    const float from_x = ((transform[0] * x) + (transform[1] * y) + transform[2]) / depth;
    const float from_y = ((transform[3] * x) + (transform[4] * y) + transform[5]) / depth;
    sample_pixel(warp, reinterpret_cast<const T*>(image),
                 filled_position(from_y, warp.height, warp.mode),
                 filled_position(from_x, warp.width, warp.mode), fill, result);
  }
}

void infer_warp(InferContext& context) {
  is_bilinear(context.attrs());
  fill_mode_of(context.attrs());
  const Shape images = with_rank(context.shape(0), 4, "the images");
  const Shape transforms = with_rank(context.shape(1), 2, "the transforms");
  require(transforms.is_compatible_with({1, kTransformSize}) ||
              transforms.is_compatible_with({images[0], kTransformSize}),
          "Input transform should be num_images x 8 or 1 x 8, but is ", transforms);
  const Shape size = context.input_count() > 2 ? size_from(context, 2, "the output shape")
                                               : sub_shape(images, 1, 3);
  if (context.input_count() > 3) with_rank(context.shape(3), 0, "fill_value");
  context.add_output(context.dtype(0), {images[0], size[0], size[1], images[3]});
}

Kernel prepare_warp(PrepareContext& context) {
  const Shape& from = context.shape(0);
  const Shape& to = context.output_shape(0);
  if (to.num_elements() == 0) return {};
  const Warp warp{.height = from[1],
                  .width = from[2],
                  .channels = from[3],
                  .result_width = to[2],
                  .mode = fill_mode_of(context.attrs()),
                  .bilinear = is_bilinear(context.attrs())};
  const auto make_row =
      dispatch<kWarpedDTypes>(context.dtype(0), []<class T>() { return &warp_row<T>; });
  const std::size_t image_bytes = byte_size(context.dtype(0), sub_shape(from, 1, 4));
  const std::size_t row_bytes = byte_size(context.dtype(0), sub_shape(to, 2, 4));
  const std::int64_t transform_stride = context.shape(1)[0] == 1 ? 0 : kTransformSize;
  const double cycles = static_cast<double>(to[2]) * (40 + (4 * static_cast<double>(to[3])));
  return [=, images = to[0], height = to[1],
          has_fill_value = context.input_count() > 3](RunContext& run) {
    const float fill_value = has_fill_value ? *run.input<float>(3) : 0;
    const auto make_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t image = row / height;
        make_row(warp, run.input(0) + (image * image_bytes),
                 run.input<float>(1) + (image * transform_stride), static_cast<float>(row % height),
                 fill_value, run.output(0) + (row * row_bytes));
      }
    };
    run.parallel_ranges(images * height, cycles, make_rows);
  };
}

// A transform is a 3 x 3 matrix without its last element, which is 1. A common factor does not
// change it, so the adjugate serves as the inverse.
Output inverse_transforms(const Output& transforms) {
  const std::vector<Output> t =
      add_tensor("Unpack", {transforms}, {{"num", kTransformSize}, {"axis", 1}}).op().outputs();
  const auto cross = [&](int a, int b, int c, int d) { return (t[a] * t[b]) - (t[c] * t[d]); };
  const Output adjugate = add_tensor(
      "Pack",
      {t[4] - (t[5] * t[7]), (t[2] * t[7]) - t[1], cross(1, 5, 2, 4), (t[5] * t[6]) - t[3],
       t[0] - (t[2] * t[6]), cross(2, 3, 0, 5), cross(3, 7, 4, 6), cross(1, 6, 0, 7)},
      {{"axis", 1}});
  return adjugate / ops::expand_dims(cross(0, 4, 1, 3), 1);
}

// TensorFlow's approximation: the gradient is warped back like an image.
void warp_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  OperandList inputs = {context.grad(), inverse_transforms(context.input(1))};
  if (context.input_count() > 2) inputs.push_back(size_tensor(context.input(0)));
  if (context.input_count() > 3) inputs.push_back(0);
  context.set(0, add_tensor(context.op().type(), inputs, context.attrs()));
}

}  // namespace

void register_projective_ops(OpRegistry& registry) {
  const auto add = [&](const std::string& version, std::vector<Param> inputs,
                       const std::vector<const char*>& attrs, const Attrs& defaults) {
    registry.add({.name = "ImageProjectiveTransform" + version,
                  .inputs = std::move(inputs),
                  .attrs = attrs,
                  .defaults = defaults,
                  .infer = infer_warp,
                  .prepare = prepare_warp,
                  .cost = cost_per_output_element<kWarpOperations>,
                  .gradient = warp_gradient});
  };
  const Param images = input("dtype", kWarpedDTypes);
  const Param floats = input(DType::kFloat32);
  const Param size = input(DType::kInt32).at_plan_time();
  add("", {images, floats}, {"interpolation"}, {});
  add("V2", {images, floats, size}, {"interpolation", "fill_mode"}, {});
  add("V3", {images, floats, size, floats}, {"interpolation", "fill_mode"},
      {{"fill_mode", "CONSTANT"}});
}

namespace ops {

Output projective_transform(const Operand& images, const Operand& transforms,
                            const ProjectiveTransformOptions& options, Location where) {
  OperandList inputs = {images, transforms, options.fill_value};
  if (options.output_shape.has_value()) inputs.push_back(options.output_shape);
  const Composite composite("projective_transform", inputs, where);
  const Output original = composite.tensor(images);
  with_rank(original.shape(), 4, "projective_transform's images");
  const Operand size =
      options.output_shape.has_value() ? options.output_shape : Operand(size_tensor(original));
  const auto mode = static_cast<std::size_t>(options.fill_mode);
  return add_tensor(
      "ImageProjectiveTransformV3", {original, transforms, size, options.fill_value},
      {{"interpolation", options.interpolation == Interpolation::kNearest ? "NEAREST" : "BILINEAR"},
       {"fill_mode", mode < std::size(kFillModeNames) ? kFillModeNames[mode] : ""}},
      options.name);
}

}  // namespace ops
}  // namespace kiln
