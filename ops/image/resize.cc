#include "ops/image/resize.h"

#include "kiln/ops/array/slicing.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/image/sampling.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

std::vector<Param> resize_inputs() {
  return {input("T", kNumbers), input(DType::kInt32).at_plan_time()};
}

std::vector<const char*> resize_attr_names() { return {"align_corners", "half_pixel_centers"}; }

Attrs resize_attrs(const ops::ResizeOptions& options) {
  return {{"align_corners", options.align_corners},
          {"half_pixel_centers", options.half_pixel_centers}};
}

Shape size_from(const OpContext& context, int index, std::string_view what) {
  require(context.shape(index).is_compatible_with({2}), what,
          " must be a height and a width, but has the shape ", context.shape(index));
  const PartialInts sides = context.partial_ints(index).value_or(PartialInts(2));
  Shape size;
  for (const std::optional<std::int64_t>& side : sides) {
    require(side.value_or(1) > 0, what, " must be positive, but has ", side.value_or(1));
    size.push_back(side.value_or(kAny));
  }
  return size;
}

void check_resize(const Attrs& attrs, const Shape& from, const Shape& to) {
  require(!attrs.get_bool("align_corners") || !ResizeAxis(attrs, 1, 1).half_pixel_centers,
          "If half_pixel_centers is True, align_corners must be False");
  check_image_sides(from, to);
}

void check_image_sides(const Shape& from, const Shape& to) {
  for (const std::int64_t side : {from[1], from[2], to[1], to[2]}) {
    require(side != 0 && side <= kMaxImageSide, "an image's sides must be between 1 and ",
            kMaxImageSide, " to resize ", from, " to ", to);
  }
}

Shape resized_shape(const OpContext& context) {
  const Shape images = with_rank(context.shape(0), 4, "the images");
  const Shape size = size_from(context, 1, "the size");
  const Shape resized{images[0], size[0], size[1], images[3]};
  check_resize(context.attrs(), images, resized);
  return resized;
}

void infer_float_resize(InferContext& context) {
  context.add_output(DType::kFloat32, resized_shape(context));
}

Output size_tensor(const Output& images) { return shape_tensor(images)[Slice(1, 3)]; }

void expand_in_float32(Rewriter& rewriter, Instr& instr, int input) {
  rewriter.follows_sizes();
  if (instr.inputs[input]->dtype() == DType::kFloat32) return;
  std::vector<Value*> inputs = instr.inputs;
  inputs[input] = rewriter.add("Cast", {inputs[input]}, {{"DstT", DType::kFloat32}});
  Value* result = rewriter.add(instr.op->name, inputs, *instr.attrs);
  if (result->dtype() != instr.outputs[0]->dtype()) {
    result = rewriter.add("Cast", {result}, {{"DstT", instr.outputs[0]->dtype()}});
  }
  rewriter.replace(instr.outputs[0], result);
}

void expand_images_in_float32(Rewriter& rewriter, Instr& instr) {
  expand_in_float32(rewriter, instr, 0);
}

void float_resize_gradient(GradientContext& context) {
  if (!is_floating(context.input(0).dtype())) return;
  context.set(0, add_tensor(context.op().type() + "Grad", {context.grad(), context.input(0)},
                            context.attrs()));
}

}  // namespace kiln
