// CropAndResize, and its gradients with respect to the image and the boxes.
//
// A box is [top, left, bottom, right], where 0 is the image's first pixel and 1 its last. In an
// image 9 pixels high, a crop of 3 rows from 0.25 to 0.5 samples the rows 2, 3 and 4.
#include <algorithm>
#include <cmath>

#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/image/crop_gradients.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using kernels::Between;

// For each element of a crop: three interpolations, of three operations each.
constexpr int kSampleOperations = 9;

bool samples_nearest(const Attrs& attrs) {
  return choice_attr(attrs, "method", {"bilinear", "nearest"}) == "nearest";
}

// One axis of the image and of the crops.
struct CropAxis {
  // Where a crop's pixel is, for a box from `begin` to `end`; nothing if outside the image.
  std::optional<Between> sample(float begin, float end, std::int64_t pixel) const {
    const auto last = static_cast<float>(image - 1);
    const float at = crop > 1
                         ? (begin * last) + (static_cast<float>(pixel) *
                                             ((end - begin) * last / static_cast<float>(crop - 1)))
                         : 0.5F * (begin + end) * last;
    const bool inside = at >= 0 && at <= last;  // False for NaN.
    if (!inside) return std::nullopt;
    if (nearest) {
      const auto closest = static_cast<std::int32_t>(std::round(at));
      return Between{closest, closest, 0};
    }
    return Between{static_cast<std::int32_t>(at), static_cast<std::int32_t>(std::ceil(at)),
                   at - std::floor(at)};
  }

  // How far along its box a crop's pixel is, from 0 to 1.
  float progress(std::int64_t pixel) const {
    return crop > 1 ? static_cast<float>(pixel) / static_cast<float>(crop - 1) : 0.5F;
  }

  std::int64_t image;
  std::int64_t crop;
  bool nearest;
};

// A crop's pixel that is inside the image, with the offsets of the four pixels around it.
struct Sample {
  std::int64_t row;
  std::int64_t column;
  std::int64_t crop_offset;
  std::int64_t top_left;
  std::int64_t top_right;
  std::int64_t bottom_left;
  std::int64_t bottom_right;
  float down;
  float across;
};

// The geometry that the three kernels share.
struct Crops {
  // `first_input` is that of the boxes; their indices follow.
  Crops(const Attrs& attrs, const Shape& images, const Shape& crops, int first_input)
      : rows{images[1], crops[1], samples_nearest(attrs)},
        columns{images[2], crops[2], rows.nearest},
        batch(images[0]),
        count(crops[0]),
        channels(images[3]),
        crop_size(product_of_dims(crops, 1, 4)),
        boxes_input(first_input) {}

  double cycles_each() const { return 4 * static_cast<double>(crop_size); }
  std::int32_t image_of(const RunContext& run, std::int64_t box) const {
    return run.input<std::int32_t>(boxes_input + 1)[box];
  }

  void check(const RunContext& run) const {
    for (std::int64_t box = 0; box < count; ++box) {
      require(image_of(run, box) >= 0 && image_of(run, box) < batch, "box ", box, " names image ",
              image_of(run, box), ", but the batch has ", batch);
      const float* corners = run.input<float>(boxes_input) + (box * 4);
      require(std::all_of(corners, corners + 4, [](float at) { return std::isfinite(at); }), "box ",
              box, " is not finite");
    }
  }

  template <class Body>
  void for_each_sample(const RunContext& run, std::int64_t box, const Body& body) const {
    if (channels == 0) return;
    const float* corners = run.input<float>(boxes_input) + (box * 4);
    const std::int64_t first_row = image_of(run, box) * rows.image;
    const auto offset = [&](std::int64_t row, std::int64_t column) {
      return (((first_row + row) * columns.image) + column) * channels;
    };
    for (std::int64_t row = 0; row < rows.crop; ++row) {
      const std::optional<Between> y = rows.sample(corners[0], corners[2], row);
      for (std::int64_t column = 0; y && column < columns.crop; ++column) {
        const std::optional<Between> x = columns.sample(corners[1], corners[3], column);
        if (!x) continue;
        body(Sample{row, column, (box * crop_size) + (((row * columns.crop) + column) * channels),
                    offset(y->lower, x->lower), offset(y->lower, x->upper),
                    offset(y->upper, x->lower), offset(y->upper, x->upper), y->fraction,
                    x->fraction});
      }
    }
  }

  CropAxis rows;
  CropAxis columns;
  std::int64_t batch;
  std::int64_t count;
  std::int64_t channels;
  std::int64_t crop_size;
  int boxes_input;
};

float between(float from, float to, float fraction) { return from + ((to - from) * fraction); }

// The shape of the crops, given as much of it as `crops` says.
Shape crops_shape(const InferContext& context, const Shape& images, const Shape& crops,
                  int boxes_input) {
  samples_nearest(context.attrs());
  for (const int axis : {1, 2}) {
    require(images[axis] != 0 && images[axis] <= kMaxImageSide,
            "an image's sides must be between 1 and ", kMaxImageSide, ", but the shape is ",
            images);
  }
  const Shape boxes =
      merge_shapes(context.shape(boxes_input), {kAny, 4}, "the shape of the boxes and [?, 4]");
  const Shape indices = with_rank(context.shape(boxes_input + 1), 1, "the boxes' indices");
  const std::int64_t count = merge_dims(boxes[0], indices[0], "the numbers of boxes and indices");
  return merge_shapes(crops, {count, kAny, kAny, images[3]},
                      "the shapes of the gradient and of the crops");
}

void infer_crop(InferContext& context) {
  samples_nearest(context.attrs());
  const Shape size = size_from(context, 3, "crop_size");
  context.add_output(DType::kFloat32,
                     crops_shape(context, with_rank(context.shape(0), 4, "the image"),
                                 {kAny, size[0], size[1], kAny}, 1));
}

void infer_image_grad(InferContext& context) {
  samples_nearest(context.attrs());
  with_rank(context.shape(3), 1, "image_size");
  const Shape images = with_rank(context.shape_from(3), 4, "the image");
  crops_shape(context, images, context.shape(0), 1);
  const DType dtype = context.attrs().get_dtype("T");
  require_dtype(dtype, kFloats);
  context.add_output(dtype, images);
}

void infer_boxes_grad(InferContext& context) {
  choice_attr(context.attrs(), "method", {"bilinear"});
  const Shape crops =
      crops_shape(context, with_rank(context.shape(1), 4, "the image"), context.shape(0), 2);
  context.add_output(DType::kFloat32, {crops[0], 4});
}

Kernel prepare_crop(PrepareContext& context) {
  const Crops crops(context.attrs(), context.shape(0), context.output_shape(0), 1);
  const float outside = context.attrs().get_float("extrapolation_value");
  return [=](RunContext& run) {
    crops.check(run);
    const auto* image = run.input<float>(0);
    auto* result = run.output<float>(0);
    const auto interpolate = [&](const Sample& at) {
      if (crops.rows.nearest) {
        std::copy_n(image + at.top_left, crops.channels, result + at.crop_offset);
        return;
      }
      for (std::int64_t i = 0; i < crops.channels; ++i) {
        const float top = between(image[at.top_left + i], image[at.top_right + i], at.across);
        const float bottom =
            between(image[at.bottom_left + i], image[at.bottom_right + i], at.across);
        result[at.crop_offset + i] = between(top, bottom, at.down);
      }
    };
    run.parallel_ranges(crops.count, crops.cycles_each(),
                        [&](std::int64_t begin, std::int64_t end, int) {
                          for (std::int64_t box = begin; box < end; ++box) {
                            std::fill_n(result + (box * crops.crop_size), crops.crop_size, outside);
                            crops.for_each_sample(run, box, interpolate);
                          }
                        });
  };
}

// Boxes may overlap, so each thread takes whole images, and no two write the same pixel.
template <class T>
Kernel image_grad_kernel(PrepareContext& context) {
  const Crops crops(context.attrs(), context.output_shape(0), context.shape(0), 1);
  const std::int64_t image_size = product_of_dims(context.output_shape(0), 1, 4);
  const double cycles = crops.cycles_each() * static_cast<double>(crops.count) /
                        static_cast<double>(std::max<std::int64_t>(crops.batch, 1));
  return [=](RunContext& run) {
    crops.check(run);
    T* result = run.output<T>(0);
    const auto spread = [&](const Sample& at) {
      for (std::int64_t i = 0; i < crops.channels; ++i) {
        const float gradient = run.input<float>(0)[at.crop_offset + i];
        const float top = (1 - at.down) * gradient;
        const float bottom = at.down * gradient;
        result[at.top_left + i] += (1 - at.across) * top;
        result[at.top_right + i] += at.across * top;
        result[at.bottom_left + i] += (1 - at.across) * bottom;
        result[at.bottom_right + i] += at.across * bottom;
      }
    };
    run.parallel_ranges(crops.batch, cycles, [&](std::int64_t begin, std::int64_t end, int) {
      std::fill(result + (begin * image_size), result + (end * image_size), T{0});
      for (std::int64_t box = 0; box < crops.count; ++box) {
        const std::int32_t image = crops.image_of(run, box);
        if (image >= begin && image < end) crops.for_each_sample(run, box, spread);
      }
    });
  };
}

Kernel prepare_image_grad(PrepareContext& context) {
  return dispatch<kFloats>(context.output_dtype(0),
                           [&]<class T>() { return image_grad_kernel<T>(context); });
}

// Adds what one sample gives to the gradient of its box's corners.
void add_box_gradient(const RunContext& run, const Crops& crops, const Sample& at, float* corners) {
  const auto* image = run.input<float>(1);
  float down = 0;
  float across = 0;
  for (std::int64_t i = 0; i < crops.channels; ++i) {
    const float gradient = run.input<float>(0)[at.crop_offset + i];
    const float top_left = image[at.top_left + i];
    const float top_right = image[at.top_right + i];
    const float bottom_left = image[at.bottom_left + i];
    const float bottom_right = image[at.bottom_right + i];
    down += gradient * between(bottom_left - top_left, bottom_right - top_right, at.across);
    across += gradient * between(top_right - top_left, bottom_right - bottom_left, at.down);
  }
  down *= static_cast<float>(crops.rows.image - 1);
  across *= static_cast<float>(crops.columns.image - 1);
  corners[0] += down * (1 - crops.rows.progress(at.row));
  corners[1] += across * (1 - crops.columns.progress(at.column));
  corners[2] += down * crops.rows.progress(at.row);
  corners[3] += across * crops.columns.progress(at.column);
}

Kernel prepare_boxes_grad(PrepareContext& context) {
  return [crops = Crops(context.attrs(), context.shape(1), context.shape(0), 2)](RunContext& run) {
    crops.check(run);
    run.parallel_ranges(
        crops.count, crops.cycles_each(), [&](std::int64_t begin, std::int64_t end, int) {
          for (std::int64_t box = begin; box < end; ++box) {
            float* corners = run.output<float>(0) + (box * 4);
            std::fill_n(corners, 4, 0.0F);
            crops.for_each_sample(
                run, box, [&](const Sample& at) { add_box_gradient(run, crops, at, corners); });
          }
        });
  };
}

// Input 0 of both gradients has the crops' shape.
double crop_grad_cost(const SizedContext& context) {
  return (kSampleOperations * known_elements(context.shape(0))) +
         known_elements(context.output_shape(0));
}

void expand_boxes_grad(Rewriter& rewriter, Instr& instr) { expand_in_float32(rewriter, instr, 1); }

}  // namespace

void register_crop_ops(OpRegistry& registry) {
  const Param image = input("T", kNumbers);
  const Param floats = input(DType::kFloat32);
  const Param ints = input(DType::kInt32);
  registry.add({.name = "CropAndResize",
                .inputs = {image, floats, ints, ints.at_plan_time()},
                .attrs = {"method", "extrapolation_value"},
                .defaults = {{"method", "bilinear"}, {"extrapolation_value", 0.0}},
                .infer = infer_crop,
                .prepare = prepare_crop,
                .cost = cost_per_output_element<kSampleOperations>,
                .gradient = crop_gradient,
                .rewrites = {.expand = expand_images_in_float32}});
  registry.add({.name = "CropAndResizeGradImage",
                .inputs = {floats, floats, ints, ints.at_plan_time()},
                .attrs = {"method", "T"},
                .defaults = {{"method", "bilinear"}},
                .infer = infer_image_grad,
                .prepare = prepare_image_grad,
                .cost = crop_grad_cost,
                .gradient = crop_image_grad_gradient});
  registry.add({.name = "CropAndResizeGradBoxes",
                .inputs = {floats, image, floats, ints},
                .attrs = {"method"},
                .defaults = {{"method", "bilinear"}},
                .infer = infer_boxes_grad,
                .prepare = prepare_boxes_grad,
                .cost = crop_grad_cost,
                .gradient = crop_boxes_grad_gradient,
                .rewrites = {.expand = expand_boxes_grad}});
}

namespace ops {

Output crop_and_resize(const Operand& image, const Operand& boxes, const Operand& box_indices,
                       const Operand& crop_size, const CropAndResizeOptions& options,
                       Location where) {
  return add_tensor("CropAndResize", {image, boxes, box_indices, crop_size},
                    {{"method", options.method == CropMethod::kNearest ? "nearest" : "bilinear"},
                     {"extrapolation_value", options.extrapolation_value}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
