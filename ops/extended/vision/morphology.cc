// Dilation2D and its two gradients: a depthwise convolution with max and + in place of + and *.
//
// The filter [0 1] over the row [5 3 7] gives [max(5, 4) max(3, 8)]. Each result's gradient goes
// to the pixel and the filter element that gave the first largest sum.
#include <algorithm>
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/vision.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/scalar_math.h"
#include "ops/extended/vision/sliding.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

struct Dilation {
  explicit Dilation(const OpContext& context) {
    const Shape images = with_rank(context.shape(0), 4, "the images");
    const Shape filter = with_rank(context.shape(1), 3, "the filter");
    batch = images[0];
    channels = merge_dims(images[3], filter[2], "the channels of the images and the filter");
    rows = sliding_axis(context.attrs(), images, 1, filter[0]);
    columns = sliding_axis(context.attrs(), images, 2, filter[1]);
  }

  Shape result_shape() const { return {batch, rows.output, columns.output, channels}; }
  std::int64_t result_pixels() const { return batch * rows.output * columns.output; }

  // Calls `visit(pixel, tap)` with the offsets, in the images and the filter, of each element of a
  // result pixel's window that is not padding.
  template <class Visit>
  void for_each_tap(std::int64_t result_pixel, const Visit& visit) const {
    const std::int64_t x = result_pixel % columns.output;
    const std::int64_t y = result_pixel / columns.output % rows.output;
    const std::int64_t image = result_pixel / columns.output / rows.output;
    for (std::int64_t i = 0; i < rows.size; ++i) {
      const std::int64_t row = input_under(rows, y, i);
      for (std::int64_t j = 0; row >= 0 && j < columns.size; ++j) {
        const std::int64_t column = input_under(columns, x, j);
        if (column >= 0) visit(offset_of(image, row, column), ((i * columns.size) + j) * channels);
      }
    }
  }

  // The pixel that takes the gradient if no sum is above the lowest number: the window's first,
  // moved out of the padding.
  std::int64_t first_pixel(std::int64_t result_pixel) const {
    const auto first = [](const WindowAxis& axis, std::int64_t output) {
      return std::max<std::int64_t>(input_under(axis, output % axis.output, 0), 0);
    };
    return offset_of(result_pixel / columns.output / rows.output,
                     first(rows, result_pixel / columns.output), first(columns, result_pixel));
  }

  std::int64_t offset_of(std::int64_t image, std::int64_t row, std::int64_t column) const {
    return ((((image * rows.input) + row) * columns.input) + column) * channels;
  }

  std::int64_t batch = 0;
  std::int64_t channels = 0;
  WindowAxis rows;
  WindowAxis columns;
};

template <class T>
void dilate(const Dilation& dilation, const RunContext& run, std::int64_t begin, std::int64_t end) {
  const std::int64_t channels = dilation.channels;
  const T* images = run.input<T>(0);
  const T* filter = run.input<T>(1);
  for (std::int64_t i = begin; i < end; ++i) {
    T* largest = run.output<T>(0) + (i * channels);
    std::fill_n(largest, channels, std::numeric_limits<T>::lowest());
    dilation.for_each_tap(i, [&](std::int64_t pixel, std::int64_t tap) {
      for (std::int64_t c = 0; c < channels; ++c) {
        largest[c] = std::max(largest[c], scalar::add(images[pixel + c], filter[tap + c]));
      }
    });
  }
}

// Adds to the channels [begin, end) of the filter's gradient, or else the images'.
template <class T>
void route_gradient(const Dilation& dilation, const RunContext& run, bool to_filter,
                    std::int64_t begin, std::int64_t end) {
  const T* images = run.input<T>(0);
  const T* filter = run.input<T>(1);
  T* result = run.output<T>(0);
  for (std::int64_t i = 0; i < dilation.result_pixels(); ++i) {
    const T* gradient = run.input<T>(2) + (i * dilation.channels);
    const std::int64_t fallback = to_filter ? 0 : dilation.first_pixel(i);
    for (std::int64_t c = begin; c < end; ++c) {
      T largest = std::numeric_limits<T>::lowest();
      std::int64_t winner = fallback;
      dilation.for_each_tap(i, [&](std::int64_t pixel, std::int64_t tap) {
        const T sum = scalar::add(images[pixel + c], filter[tap + c]);
        if (sum > largest) {
          largest = sum;
          winner = to_filter ? tap : pixel;
        }
      });
      result[winner + c] = scalar::add(result[winner + c], gradient[c]);
    }
  }
}

void infer_dilation(InferContext& context) {
  context.add_output(context.dtype(0), Dilation(context).result_shape());
}

// `kInput` is the input whose gradient the op gives.
template <int kInput>
void infer_dilation_backprop(InferContext& context) {
  merge_shapes(context.shape(2), Dilation(context).result_shape(),
               "the shapes of out_backprop and of the dilation");
  context.add_output(context.dtype(0), with_rank(context.shape(kInput), 4 - kInput, "the input"));
}

double dilation_cost(const SizedContext& context) {
  return 2 * known_elements(Dilation(context).result_shape()) *
         known_elements(sub_shape(context.shape(1), 0, 2));
}

Kernel prepare_dilation(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const auto loop = dispatch<kNumbers>(context.dtype(0), []<class T>() { return &dilate<T>; });
  return [loop, dilation = Dilation(context),
          cycles = 50 + known_elements(context.shape(1))](RunContext& run) {
    run.parallel_ranges(dilation.result_pixels(), cycles,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          loop(dilation, run, begin, end);
                        });
  };
}

template <int kInput>
Kernel prepare_dilation_backprop(PrepareContext& context) {
  const std::size_t bytes = byte_size(context.dtype(0), context.output_shape(0));
  if (bytes == 0) return {};
  const auto loop =
      dispatch<kNumbers>(context.dtype(0), []<class T>() { return &route_gradient<T>; });
  const Dilation dilation(context);
  const double cycles = 4 * dilation_cost(context) / static_cast<double>(dilation.channels);
  return [=](RunContext& run) {
    std::fill_n(run.output(0), bytes, std::byte{0});
    run.parallel_ranges(dilation.channels, cycles,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          loop(dilation, run, /*to_filter=*/kInput == 1, begin, end);
                        });
  };
}

void dilation_gradient(GradientContext& context) {
  const OperandList inputs = {context.input(0), context.input(1), context.grad()};
  if (context.needs(0)) {
    context.set(0, add_tensor("Dilation2DBackpropInput", inputs, context.attrs()));
  }
  if (context.needs(1)) {
    context.set(1, add_tensor("Dilation2DBackpropFilter", inputs, context.attrs()));
  }
}

}  // namespace

void register_morphology_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, int inputs, InferFn infer, PrepareFn prepare,
                       GradientRule gradient) {
    registry.add({.name = name,
                  .inputs = std::vector<Param>(inputs, input("T", kNumbers)),
                  .attrs = {"strides", "rates", "padding"},
                  .infer = infer,
                  .prepare = prepare,
                  .cost = dilation_cost,
                  .gradient = gradient});
  };
  add("Dilation2D", 2, infer_dilation, prepare_dilation, dilation_gradient);
  add("Dilation2DBackpropInput", 3, infer_dilation_backprop<0>, prepare_dilation_backprop<0>,
      refuse_gradient);
  add("Dilation2DBackpropFilter", 3, infer_dilation_backprop<1>, prepare_dilation_backprop<1>,
      refuse_gradient);
}

namespace ops {

Output dilation2d(const Operand& images, const Operand& filter, const SlidingWindowOptions& options,
                  Location where) {
  return add_tensor("Dilation2D", {images, filter}, sliding_attrs(options), options.name, where);
}

Output erosion2d(const Operand& images, const Operand& filter, const SlidingWindowOptions& options,
                 Location where) {
  const Composite composite("erosion2d", {images, filter}, options.name, where);
  const Output original = composite.tensor(images);
  const Output turned = reverse(composite.tensor(filter, original.dtype()), {0, 1});
  return composite.result(-add_tensor("Dilation2D", {-original, turned}, sliding_attrs(options)));
}

}  // namespace ops
}  // namespace kiln
