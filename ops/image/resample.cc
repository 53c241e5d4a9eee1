// The resizes that are weighted sums down, then across: ResizeBicubic and ResizeArea, and, with the
// weights transposed, the gradients of the bilinear, nearest and bicubic resizes.
//
// Halving a side of 4 pixels by area has the weights [[.5 .5 0 0] [0 0 .5 .5]]. Each term of such a
// sum is called a tap.
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"
#include "ops/kernels/isa.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using WeightsFn = Weights (*)(const ResizeAxis&);

template <class T>
Kernel typed_resample_kernel(PrepareContext& context, Weights rows, Weights columns) {
  const Shape& from = context.shape(0);
  const Shape& to = context.output_shape(0);
  const std::int64_t channels = from[3];
  const std::int64_t input_row_size = from[2] * channels;
  const double cycles =
      (static_cast<double>(rows.tap_count()) / static_cast<double>(to[1]) *
       static_cast<double>(input_row_size) / 4) +
      (static_cast<double>(columns.tap_count()) * (4 + (static_cast<double>(channels) / 4)));
  const ScratchBlock scratch =
      context.reserve_worker_scratch(byte_size(kDTypeOf<T>, {input_row_size}));
  const auto sums = kernels::loops_for<T>(kernels::table<kernels::ResizeKernels>()).weighted_sums;
  return [=, rows = std::move(rows), columns = std::move(columns), images = to[0], height = to[1],
          width = to[2], image_size = from[1] * input_row_size](RunContext& run) {
    const auto make_rows = [&](std::int64_t begin, std::int64_t end, int worker) {
      T* blended = run.scratch<T>(scratch, worker);
      for (std::int64_t row = begin; row < end; ++row) {
        sums(run.input<T>(0) + (row / height * image_size), rows.lists(row % height), 1,
             input_row_size, blended);
        sums(blended, columns.lists(), width, channels,
             run.output<T>(0) + (row * width * channels));
      }
    };
    run.parallel_ranges(images * height, cycles, make_rows);
  };
}

Kernel prepare_resample(PrepareContext& context, WeightsFn weights_of, bool backward) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const auto along = [&](int axis) {
    const std::int64_t from = context.shape(0)[axis];
    const std::int64_t to = context.output_shape(0)[axis];
    return backward ? weights_of({context.attrs(), to, from}).transposed(to)
                    : weights_of({context.attrs(), from, to});
  };
  return resample_kernel(context, along(1), along(2));
}

template <WeightsFn kWeights>
Kernel prepare_forward(PrepareContext& context) {
  return prepare_resample(context, kWeights, /*backward=*/false);
}

template <WeightsFn kWeights>
Kernel prepare_backward(PrepareContext& context) {
  return prepare_resample(context, kWeights, /*backward=*/true);
}

// `kTaps` is the number of taps of one pixel of the resized image.
template <int kTaps>
double forward_cost(const SizedContext& context) {
  const Shape& resized = context.output_shape(0);
  return resample_cost(context, kTaps * resized[1], kTaps * resized[2]);
}

template <int kTaps>
double backward_cost(const SizedContext& context) {
  const Shape& resized = context.shape(0);
  return resample_cost(context, kTaps * resized[1], kTaps * resized[2]);
}

// Each input pixel is one tap, and each border between output pixels may split one in two.
double area_cost(const SizedContext& context) {
  const Shape& from = context.shape(0);
  const Shape& to = context.output_shape(0);
  return resample_cost(context, from[1] + to[1], from[2] + to[2]);
}

void infer_grad(InferContext& context) {
  const Shape gradient = with_rank(context.shape(0), 4, "the gradient");
  const Shape images = merge_shapes(context.shape(1), {gradient[0], kAny, kAny, gradient[3]},
                                    "the batch and channels of the images and the gradient");
  check_resize(context.attrs(), images, gradient);
  context.add_output(context.dtype(1), images);
}

void infer_nearest_grad(InferContext& context) {
  context.add_output(context.dtype(0), resized_shape(context));
}

void expand_grad(Rewriter& rewriter, Instr& instr) { expand_in_float32(rewriter, instr, 1); }

// `NameGrad` is linear, and its transpose is `Name`.
void grad_gradient(GradientContext& context) {
  if (!context.needs(0)) return;
  const std::string type = context.op().type();
  context.set(0, add_tensor(type.substr(0, type.rfind("Grad")),
                            {context.grad(), size_tensor(context.input(0))}, context.attrs()));
}

// TensorFlow has no op for this. Resizing an identity matrix gives the weights along one axis.
void area_gradient(GradientContext& context) {
  const Output& images = context.input(0);
  if (!is_floating(images.dtype())) return;
  const auto weights = [&](int axis) {
    const Output from = shape_tensor(images)[axis];
    const Output to = context.input(1)[axis - 1];
    const Output identity = ops::reshape(ops::eye(from), {1, from, 1, from});
    return ops::reshape(add_tensor("ResizeArea", {identity, {to, 1}}, context.attrs()), {to, from});
  };
  Output gradient = ops::transpose(context.grad(), {0, 3, 1, 2});
  gradient = add_tensor("BatchMatMulV2", {gradient, weights(2)});
  gradient = add_tensor("BatchMatMulV2", {weights(1), gradient}, {{"adj_x", true}});
  context.set(0, ops::cast(ops::transpose(gradient, {0, 2, 3, 1}), images.dtype()));
}

OpDef grad_def(const char* name, PrepareFn prepare, CostFn cost) {
  return {.name = name,
          .inputs = {input(DType::kFloat32), input("T", kFloats)},
          .attrs = resize_attr_names(),
          .defaults = resize_attrs({}),
          .infer = infer_grad,
          .prepare = prepare,
          .cost = cost,
          .gradient = grad_gradient,
          .rewrites = {.expand = expand_grad}};
}

}  // namespace

Kernel resample_kernel(PrepareContext& context, Weights rows, Weights columns) {
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() {
    return typed_resample_kernel<T>(context, std::move(rows), std::move(columns));
  });
}

double resample_cost(const SizedContext& context, std::int64_t row_taps, std::int64_t column_taps) {
  const Shape& from = context.shape(0);
  const Shape& to = context.output_shape(0);
  const double down = static_cast<double>(row_taps) * static_cast<double>(from[2]);
  const double across = static_cast<double>(column_taps) * static_cast<double>(to[1]);
  return 2 * known_elements({to[0], to[3]}) * (down + across);
}

void register_resample_ops(OpRegistry& registry) {
  registry.add({.name = "ResizeBicubic",
                .inputs = resize_inputs(),
                .attrs = resize_attr_names(),
                .defaults = resize_attrs({}),
                .infer = infer_float_resize,
                .prepare = prepare_forward<cubic_weights>,
                .cost = forward_cost<4>,
                .gradient = float_resize_gradient,
                .rewrites = {.expand = expand_images_in_float32}});
  registry.add({.name = "ResizeArea",
                .inputs = resize_inputs(),
                .attrs = {"align_corners"},
                .defaults = {{"align_corners", false}},
                .infer = infer_float_resize,
                .prepare = prepare_forward<area_weights>,
                .cost = area_cost,
                .gradient = area_gradient,
                .rewrites = {.expand = expand_images_in_float32}});
  registry.add(grad_def("ResizeBilinearGrad", prepare_backward<linear_weights>, backward_cost<2>));
  registry.add(grad_def("ResizeBicubicGrad", prepare_backward<cubic_weights>, backward_cost<4>));
  registry.add({.name = "ResizeNearestNeighborGrad",
                .inputs = {input("T", kFloats), input(DType::kInt32).at_plan_time()},
                .attrs = resize_attr_names(),
                .defaults = resize_attrs({}),
                .infer = infer_nearest_grad,
                .prepare = prepare_backward<nearest_weights>,
                .cost = backward_cost<1>,
                .gradient = grad_gradient});
}

namespace ops {

Output resize_bicubic(const Operand& images, const Operand& size, const ResizeOptions& options,
                      Location where) {
  return add_tensor("ResizeBicubic", {images, size}, resize_attrs(options), options.name, where);
}

Output resize_area(const Operand& images, const Operand& size, const ResizeAreaOptions& options,
                   Location where) {
  return add_tensor("ResizeArea", {images, size}, {{"align_corners", options.align_corners}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
