// Resampler, from tf.contrib, and its gradient op: bilinear samples of NHWC images, with zeros
// around them. `warp` is [batch, ..., 2], and gives each sample's x and y in pixels.
#include <cmath>

#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/builder.h"
#include "ops/extended/common/kernel_args.h"

namespace kiln {
namespace {

Shape resampled_shape(const InferContext& context) {
  const Shape data = with_rank(context.shape(0), 4, "the data");
  Shape shape = context.shape(1);
  if (!shape.has_rank()) return shape;
  require_min_rank(shape, 2, "the warp");
  merge_dims(shape[-1], 2, "the warp's last size and the number of coordinates");
  shape.set(0, merge_dims(shape[0], data[0], "the batch sizes"));
  shape.set(shape.rank() - 1, data[3]);
  return shape;
}

// One of the four pixels around a sample.
template <class T>
struct WarpCorner {
  std::int64_t sample;
  std::int64_t offset;  // Of the pixel's first channel.
  T weight;
  T weight_by_x;  // The weight's derivatives.
  T weight_by_y;
};

template <class T>
void for_each_warp_corner(const KernelArgs& args, FunctionRef<void(const WarpCorner<T>&)> visit) {
  if (args.size(0) == 0) return;
  const Shape& data = args.shape(0);
  const std::int64_t samples = args.size(1) / 2;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const T x = args.input<T>(1)[2 * sample];
    const T y = args.input<T>(1)[(2 * sample) + 1];
    if (!(x > -1 && y > -1 && x < static_cast<T>(data[2]) && y < static_cast<T>(data[1]))) continue;
    const std::int64_t image = sample / (samples / data[0]);
    const T right = x - std::floor(x);
    const T lower = y - std::floor(y);
    for (const int down : {0, 1}) {
      for (const int across : {0, 1}) {
        const std::int64_t row = static_cast<std::int64_t>(std::floor(y)) + down;
        const std::int64_t column = static_cast<std::int64_t>(std::floor(x)) + across;
        if (row < 0 || row >= data[1] || column < 0 || column >= data[2]) continue;
        const T of_x = across == 1 ? right : 1 - right;
        const T of_y = down == 1 ? lower : 1 - lower;
        visit({.sample = sample,
               .offset = ((((image * data[1]) + row) * data[2]) + column) * data[3],
               .weight = of_x * of_y,
               .weight_by_x = across == 1 ? of_y : -of_y,
               .weight_by_y = down == 1 ? of_x : -of_x});
      }
    }
  }
}

void run_resampler(const KernelArgs& args) {
  const std::int64_t channels = args.shape(0)[3];
  Shape shape = args.shape(1);
  shape.set(shape.rank() - 1, channels);
  dispatch<kFloats>(args.dtype(0), [&]<class T>() {
    const T* data = args.input<T>(0);
    T* result = args.zeroed_output<T>(0, shape);
    for_each_warp_corner<T>(args, [&](const WarpCorner<T>& corner) {
      for (std::int64_t c = 0; c < channels; ++c) {
        result[(corner.sample * channels) + c] += corner.weight * data[corner.offset + c];
      }
    });
  });
}

void infer_resampler_grad(InferContext& context) {
  merge_shapes(resampled_shape(context), context.shape(2),
               "the shapes of the result and its gradient");
  context.add_output(context.dtype(0), context.shape(0));
  context.add_output(context.dtype(0), context.shape(1));
}

void run_resampler_grad(const KernelArgs& args) {
  const std::int64_t channels = args.shape(0)[3];
  dispatch<kFloats>(args.dtype(0), [&]<class T>() {
    const T* data = args.input<T>(0);
    T* of_data = args.zeroed_output<T>(0, args.shape(0));
    T* of_warp = args.zeroed_output<T>(1, args.shape(1));
    for_each_warp_corner<T>(args, [&](const WarpCorner<T>& corner) {
      for (std::int64_t c = 0; c < channels; ++c) {
        const T grad = args.input<T>(2)[(corner.sample * channels) + c];
        of_data[corner.offset + c] += corner.weight * grad;
        of_warp[2 * corner.sample] += corner.weight_by_x * data[corner.offset + c] * grad;
        of_warp[(2 * corner.sample) + 1] += corner.weight_by_y * data[corner.offset + c] * grad;
      }
    });
  });
}

void resampler_gradient(GradientContext& context) {
  const Operation grads =
      add_op("ResamplerGrad", {context.input(0), context.input(1), context.grad()}, {}, {},
             Location::here());
  for (const int i : {0, 1}) {
    if (context.needs(i)) context.set(i, grads.output(i));
  }
}

}  // namespace

void register_resampler_ops(OpRegistry& registry) {
  const Param floats = input("T", kFloats);
  registry.add({.name = "Resampler",
                .inputs = {floats, floats},
                .infer =
                    [](InferContext& context) {
                      context.add_output(context.dtype(0), resampled_shape(context));
                    },
                .prepare = prepare_with_args<run_resampler>,
                .gradient = resampler_gradient});
  registry.add({.name = "ResamplerGrad",
                .inputs = {floats, floats, floats},
                .infer = infer_resampler_grad,
                .prepare = prepare_with_args<run_resampler_grad>,
                .gradient = refuse_gradient});
}

}  // namespace kiln
