// FusedPadConv2D and FusedResizeAndPadConv2D, which TensorFlow's optimize_for_inference leaves in a
// file. They have no kernels: the planner turns them back into ResizeBilinear, MirrorPad and
// Conv2D.
#include <optional>
#include <vector>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/attr_choice.h"
#include "ops/common/cost_rules.h"
#include "ops/common/window.h"
#include "ops/image/resize.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// The last two inputs are the paddings and the filter. A size comes before them if the op resizes.
constexpr int kInputsWithResize = 4;

Shape mirror_padded_shape(const OpContext& context, const Shape& images) {
  const int index = context.input_count() - 2;
  const bool repeats_edge =
      choice_attr(context.attrs(), "mode", {"REFLECT", "SYMMETRIC"}) == "SYMMETRIC";
  merge_shapes(context.shape(index), {4, 2}, "the shape of the paddings and [4, 2]");
  const std::optional<std::vector<std::int64_t>> known = context.ints(index);
  if (!known) return {images[0], kAny, kAny, images[3]};
  const std::vector<std::int64_t>& pads = *known;
  require(pads[0] == 0 && pads[1] == 0 && pads[6] == 0 && pads[7] == 0,
          "Fused convolution only supports spatial padding, but the paddings are ", pads);
  const auto padded = [&](int axis) {
    for (const std::int64_t pad : {pads[2 * axis], pads[(2 * axis) + 1]}) {
      require(pad >= 0, "paddings must be non-negative, but are ", pads);
      require(images[axis] == kAny || pad < images[axis] + (repeats_edge ? 1 : 0), "a side of ",
              images[axis], " is too short to mirror ", pad, " pixels");
    }
    return add_dims(images[axis], pads[2 * axis] + pads[(2 * axis) + 1]);
  };
  return {images[0], padded(1), padded(2), images[3]};
}

void infer_padded_conv(InferContext& context) {
  choice_attr(context.attrs(), "padding", {"SAME", "VALID"});
  Shape images = with_rank(context.shape(0), 4, "the images");
  if (context.input_count() == kInputsWithResize) {
    const Shape size = size_from(context, 1, "the size");
    const Shape resized{images[0], size[0], size[1], images[3]};
    check_image_sides(images, resized);
    images = resized;
  }
  const Shape filter = with_rank(context.shape(context.input_count() - 1), 4, "the filter");
  merge_dims(images[3], filter[2], "the channels of the images and the filter");
  const Window window =
      window_of(context.attrs(), mirror_padded_shape(context, images), {filter[0], filter[1]});
  context.add_output(context.dtype(0),
                     {images[0], window.rows.output, window.columns.output, filter[3]});
}

void expand_padded_conv(Rewriter& rewriter, Instr& instr) {
  const Attrs& attrs = *instr.attrs;
  const std::vector<Value*> inputs = instr.inputs;
  Value* images = inputs[0];
  if (inputs.size() == kInputsWithResize) {
    images = rewriter.add("ResizeBilinear", {images, inputs[1]},
                          resize_attrs({.align_corners = attrs.get_bool("resize_align_corners")}));
    if (images->dtype() != inputs[0]->dtype()) {
      images = rewriter.add("Cast", {images}, {{"DstT", inputs[0]->dtype()}});
    }
  }
  images = rewriter.add("MirrorPad", {images, inputs[inputs.size() - 2]},
                        {{"mode", attrs.get_string("mode")}});
  rewriter.replace(instr.outputs[0], rewriter.add("Conv2D", {images, inputs.back()},
                                                  {{"strides", attrs.get_ints("strides")},
                                                   {"padding", attrs.get_string("padding")}}));
}

double padded_conv_cost(const SizedContext& context) {
  return 2 * known_elements(context.output_shape(0)) *
         known_elements(sub_shape(context.shape(context.input_count() - 1), 0, 3));
}

}  // namespace

void register_padded_conv_ops(OpRegistry& registry) {
  const Param floats = input("T", kFloats);
  const Param sizes = input(DType::kInt32).at_plan_time();
  registry.add({.name = "FusedPadConv2D",
                .inputs = {floats, sizes, floats},
                .attrs = {"mode", "strides", "padding"},
                .infer = infer_padded_conv,
                .cost = padded_conv_cost,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_padded_conv}});
  registry.add({.name = "FusedResizeAndPadConv2D",
                .inputs = {floats, sizes, sizes, floats},
                .attrs = {"resize_align_corners", "mode", "strides", "padding"},
                .defaults = {{"resize_align_corners", false}},
                .infer = infer_padded_conv,
                .cost = padded_conv_cost,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_padded_conv}});
}

}  // namespace kiln
