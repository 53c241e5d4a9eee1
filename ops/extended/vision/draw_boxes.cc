// DrawBoundingBoxes: outlines one pixel wide. V2 takes their colours as an input.
#include <algorithm>
#include <cmath>

#include "kiln/ops/vision.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// As RGBA: yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
constexpr float kBoxColours[][4] = {
    {1, 1, 0, 1},     {0, 0, 1, 1},   {1, 0, 0, 1},   {0, 1, 0, 1}, {0.5, 0, 0.5, 1},
    {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};

// `canvas` is the shape of one image. Sides that lie outside it are left out.
void draw_outline(const Shape& canvas, const float* box, const float* colour, float* image) {
  const auto pixel_at = [&](int corner) {
    const double at = box[corner] * static_cast<float>(canvas[corner % 2] - 1);
    return static_cast<std::int64_t>(std::clamp(at, -1e18, 1e18));
  };
  if (std::any_of(box, box + 4, [](float corner) { return !std::isfinite(corner); })) return;
  const std::int64_t top = pixel_at(0);
  const std::int64_t left = pixel_at(1);
  const std::int64_t bottom = pixel_at(2);
  const std::int64_t right = pixel_at(3);
  if (top > bottom || left > right) return;
  const auto paint = [&](std::int64_t y1, std::int64_t x1, std::int64_t y2, std::int64_t x2) {
    for (std::int64_t y = std::max<std::int64_t>(y1, 0); y <= std::min(y2, canvas[0] - 1); ++y) {
      for (std::int64_t x = std::max<std::int64_t>(x1, 0); x <= std::min(x2, canvas[1] - 1); ++x) {
        std::copy_n(colour, canvas[2], image + (((y * canvas[1]) + x) * canvas[2]));
      }
    }
  };
  paint(top, left, top, right);
  paint(bottom, left, bottom, right);
  paint(top, left, bottom, left);
  paint(top, right, bottom, right);
}

void infer_drawing(InferContext& context) {
  const Shape images = with_rank(context.shape(0), 4, "the images");
  const std::int64_t channels = images[3];
  require(channels == kAny || channels == 1 || channels == 3 || channels == 4,
          "Channel depth should be either 1 (GRY), 3 (RGB), or 4 (RGBA), but is ", channels);
  merge_shapes(context.shape(1), {images[0], kAny, 4}, "the shape of the boxes and [batch, ?, 4]");
  if (context.input_count() > 2) {
    const Shape colours = with_rank(context.shape(2), 2, "the colors");
    require(colours[1] == kAny || colours[1] >= channels,
            "colors must have equal or more channels than the image provided, but have ",
            colours[1]);
  }
  context.add_output(context.dtype(0), images);
}

Kernel prepare_drawing(PrepareContext& context) {
  const std::int64_t size = context.shape(0).num_elements();
  if (size == 0) return {};
  const Shape palette = context.input_count() > 2 ? context.shape(2) : Shape{0, 0};
  return [=, canvas = sub_shape(context.shape(0), 1, 4), images = context.shape(1)[0],
          boxes = context.shape(1)[1]](RunContext& run) {
    const auto colour_of = [&](std::int64_t box) -> const float* {
      if (palette[0] > 0) return run.input<float>(2) + (box % palette[0] * palette[1]);
      // On a grey image, every box is white.
      return kBoxColours[canvas[2] == 1 ? 0 : box % std::ssize(kBoxColours)];
    };
    std::copy_n(run.input<float>(0), size, run.output<float>(0));
    for (std::int64_t i = 0; i < images * boxes; ++i) {
      draw_outline(canvas, run.input<float>(1) + (4 * i), colour_of(i % boxes),
                   run.output<float>(0) + (i / boxes * canvas.num_elements()));
    }
  };
}

}  // namespace

void register_draw_boxes_ops(OpRegistry& registry) {
  OpDef op{.name = "DrawBoundingBoxes",
           .inputs = {input("T", DTypeSet::of({DType::kFloat32})), input(DType::kFloat32)},
           .infer = infer_drawing,
           .prepare = prepare_drawing,
           .gradient = kNoGradient};
  registry.add(op);
  op.name += "V2";
  op.inputs.push_back(input(DType::kFloat32));
  registry.add(op);
}

namespace ops {

Output draw_bounding_boxes(const Operand& images, const Operand& boxes,
                           const DrawBoxesOptions& options, Location where) {
  if (!options.colors.has_value()) {
    return add_tensor("DrawBoundingBoxes", {images, boxes}, {}, options.name, where);
  }
  return add_tensor("DrawBoundingBoxesV2", {images, boxes, options.colors}, {}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
