#include "ops/image/crop_gradients.h"

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/image/resize.h"

namespace kiln {
namespace {

// One axis of the crops as matrices [box, crop pixel, image pixel].
struct AxisMatrices {
  Output by_edge;  // [2, crop pixel]: the derivative of a pixel's position by each box edge.
  Output weights;  // Interpolates.
  Output slopes;   // The derivative of `weights` with respect to the position.
  Output motion;   // The change in `weights` as the box moves along the incoming gradient.
};

// `axis` is 0 for rows and 1 for columns.
AxisMatrices axis_matrices(GradientContext& context, int axis) {
  const Output pixels = shape_tensor(context.input(0))[axis + 1];
  const Output side = shape_tensor(context.input(1))[axis + 1];
  const Output last = ops::cast(side - 1, DType::kFloat32);
  const Output progress = ops::where(pixels > 1, ops::linspace(0.0F, 1.0F, pixels), 0.5F);
  const Output by_edge = ops::stack({1 - progress, progress}) * last;
  const auto per_pixel = [&](const Output& boxes) {
    return ops::matmul(boxes[{kAll, Slice(axis, kOpen, 2)}], by_edge);
  };
  const Output at = per_pixel(context.input(2));
  const auto pick = [&](const Output& pixel) {
    return ops::one_hot(ops::cast(ops::where((at >= 0) & (at <= last), pixel, -1), DType::kInt32),
                        side);
  };
  const Output lower = pick(ops::floor(at));
  const Output slopes = pick(ops::ceil(at)) - lower;
  return {.by_edge = by_edge,
          .weights = lower + slopes * ops::expand_dims(at - ops::floor(at), -1),
          .slopes = slopes,
          .motion = slopes * ops::expand_dims(per_pixel(context.grad()), -1)};
}

}  // namespace

// As in TensorFlow, the boxes get the bilinear method's gradient whatever the method.
void crop_gradient(GradientContext& context) {
  const Output& image = context.input(0);
  if (context.needs(0) && is_floating(image.dtype())) {
    context.set(
        0, add_tensor("CropAndResizeGradImage",
                      {context.grad(), context.input(1), context.input(2), shape_tensor(image)},
                      {{"T", image.dtype()}, {"method", context.attrs().get_string("method")}}));
  }
  if (context.needs(1)) {
    context.set(1, add_tensor("CropAndResizeGradBoxes",
                              {context.grad(), image, context.input(1), context.input(2)}));
  }
}

// The op is the transpose of CropAndResize, so the two gradients are that op and its box gradient.
void crop_image_grad_gradient(GradientContext& context) {
  const Output& crops = context.input(0);
  if (context.needs(0)) {
    context.set(0,
                add_tensor("CropAndResize",
                           {context.grad(), context.input(1), context.input(2), size_tensor(crops)},
                           {{"method", context.attrs().get_string("method")}}));
  }
  if (context.needs(1)) {
    context.set(1, add_tensor("CropAndResizeGradBoxes",
                              {crops, context.grad(), context.input(1), context.input(2)}));
  }
}

// With g the incoming gradient, dot(output, g) equals dot(input 0, d), where d is the derivative of
// the crops as the boxes move along g. This writes d as products of matrices, and differentiates
// that. TensorFlow has no such gradient.
void crop_boxes_grad_gradient(GradientContext& context) {
  const AxisMatrices rows = axis_matrices(context, 0);
  const AxisMatrices columns = axis_matrices(context, 1);
  const Output& crops = context.input(0);
  const Output& image = context.input(1);
  const auto crop = [&](const Output& down, const Output& across) {
    const Output sources = ops::gather(ops::cast(image, DType::kFloat32), context.input(3));
    return ops::einsum("biwc,bjw->bijc", {ops::einsum("bih,bhwc->biwc", {down, sources}), across});
  };
  const auto uncrop = [&](const Output& down, const Output& across) {
    return ops::einsum("bih,biwc->bhwc", {down, ops::einsum("bijc,bjw->biwc", {crops, across})});
  };
  if (context.needs(0)) {
    context.set(0, crop(rows.motion, columns.weights) + crop(rows.weights, columns.motion));
  }
  if (context.needs(1) && is_floating(image.dtype())) {
    const Output each = uncrop(rows.motion, columns.weights) + uncrop(rows.weights, columns.motion);
    const Output sum = ops::unsorted_segment_sum(each, context.input(3), shape_tensor(image)[0]);
    context.set(1, ops::cast(sum, image.dtype()));
  }
  if (!context.needs(2)) return;
  const Output down = ops::reduce_sum(crops * crop(rows.slopes, columns.motion), {2, 3});
  const Output across = ops::reduce_sum(crops * crop(rows.motion, columns.slopes), {1, 3});
  const Output edges = ops::stack({ops::einsum("bi,ei->be", {down, rows.by_edge}),
                                   ops::einsum("bj,ej->be", {across, columns.by_edge})},
                                  {.axis = 2});
  context.set(2, ops::reshape(edges, {-1, 4}));
}

}  // namespace kiln
