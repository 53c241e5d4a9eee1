// QuantizedMaxPool, QuantizedAvgPool and QuantizedResizeBilinear, on NHWC images of codes. They
// compute on the codes themselves, so the range stays as it is.
#include "ops/common/window.h"
#include "ops/extended/quantization/codes.h"
#include "ops/image/sampling.h"

namespace kiln {
namespace {

// Sets each code of output 0 to `compute(pixel, y, x)`, where `pixel(y, x)` reads the input in the
// same image and channel.
template <class Compute>
Kernel image_code_kernel(const PrepareContext& context, int range_input, Compute compute) {
  return [=, in = context.shape(0), out = context.output_shape(0),
          dtype = context.dtype(0)](RunContext& run) {
    const std::int64_t count = out.num_elements();
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t row = i / out[3] / out[2];
      const auto pixel = [&](std::int64_t y, std::int64_t x) -> std::int64_t {
        const std::int64_t index = (((row / out[1] * in[1]) + y) * in[2]) + x;
        return widened_code(load_code(dtype, run.input(0), (index * in[3]) + (i % in[3])));
      };
      store_code(dtype, run.output(0), i, compute(pixel, row % out[1], i / out[3] % out[2]));
    }
    set_output_range(run, 1, input_range(run, range_input));
  };
}

void infer_quantized_pool(InferContext& context) {
  check_range_inputs(context, 1, 2);
  add_quantized_outputs(context, context.dtype(0), shape_of_float_op(context, {0}));
}

// The part of a window that is inside the image.
struct PooledSpan {
  PooledSpan(const WindowAxis& axis, std::int64_t output)
      : begin(std::max<std::int64_t>((output * axis.stride) - axis.pad_before, 0)),
        end(std::min((output * axis.stride) - axis.pad_before + axis.size, axis.input)) {}

  std::int64_t begin;
  std::int64_t end;
};

Kernel prepare_quantized_pool(PrepareContext& context) {
  const std::vector<std::int64_t>& size = context.attrs().get_ints("ksize");
  const Window window = window_of(context.attrs(), context.shape(0), {size[1], size[2]});
  const bool takes_max = context.op().name == "QuantizedMaxPool";
  const std::int64_t lowest = CodeLimits(context.dtype(0)).lowest;
  return image_code_kernel(context, 1, [=](auto pixel, std::int64_t row, std::int64_t column) {
    const PooledSpan ys(window.rows, row);
    const PooledSpan xs(window.columns, column);
    std::int64_t greatest = lowest;
    std::int64_t sum = 0;
    std::int64_t count = 0;
    for (std::int64_t y = ys.begin; y < ys.end; ++y) {
      for (std::int64_t x = xs.begin; x < xs.end; ++x, ++count) {
        const std::int64_t code = pixel(y, x);
        greatest = std::max(greatest, code);
        sum += code;
      }
    }
    return takes_max ? greatest : sum / std::max<std::int64_t>(count, 1);
  });
}

void infer_quantized_resize(InferContext& context) {
  check_range_inputs(context, 2, 2);
  add_quantized_outputs(context, context.dtype(0), shape_of_float_op(context, {0, 1}));
}

// The two pixels around a position, and the second one's weight in units of 1 / `one`.
struct FixedPointTaps {
  FixedPointTaps(const ResizeAxis& axis, std::int64_t pixel, std::int64_t one) {
    const float position = axis.position(pixel);
    low = axis.clamp(std::floor(position));
    high = axis.clamp(std::ceil(position));
    weight = static_cast<std::int64_t>((position - std::floor(position)) * static_cast<float>(one));
  }

  std::int64_t low;
  std::int64_t high;
  std::int64_t weight;
};

Kernel prepare_quantized_resize(PrepareContext& context) {
  const ResizeAxis rows(context.attrs(), context.shape(0)[1], context.output_shape(0)[1]);
  const ResizeAxis columns(context.attrs(), context.shape(0)[2], context.output_shape(0)[2]);
  const std::int64_t one = context.dtype(0) == DType::kQUInt8 ? 1 << 7 : 1 << 30;
  return image_code_kernel(context, 2, [=](auto pixel, std::int64_t row, std::int64_t column) {
    const FixedPointTaps y(rows, row, one);
    const FixedPointTaps x(columns, column, one);
    const auto along_row = [&](std::int64_t at) {
      const std::int64_t left = pixel(at, x.low);
      return (left * one) + ((pixel(at, x.high) - left) * x.weight);
    };
    const std::int64_t top = along_row(y.low);
    return (top + ((along_row(y.high) - top) / one * y.weight) + (one / 2)) / one;
  });
}

}  // namespace

void register_quantized_image_ops(OpRegistry& registry) {
  // AvgPool's shape rule serves both, and refuses a window over the channels.
  const FloatOp pool = {&registry.get("AvgPool"), {"ksize", "strides", "padding"}};
  const FloatOp resize = {&registry.get("ResizeBilinear"), {"align_corners", "half_pixel_centers"}};
  for (const char* name : {"QuantizedMaxPool", "QuantizedAvgPool"}) {
    registry.add({.name = name,
                  .inputs = with_range_inputs({input("T", kByteCodes)}, 2),
                  .attrs = pool.attrs,
                  .infer = infer_quantized_pool,
                  .prepare = prepare_quantized_pool,
                  .gradient = kNoGradient,
                  .data = pool});
  }
  registry.add({.name = "QuantizedResizeBilinear",
                .inputs = with_range_inputs(
                    {input("T", kQUInt8s | kQInt32s), input(DType::kInt32).at_plan_time()}, 2),
                .attrs = resize.attrs,
                .defaults = {{"align_corners", false}, {"half_pixel_centers", false}},
                .infer = infer_quantized_resize,
                .prepare = prepare_quantized_resize,
                .gradient = kNoGradient,
                .data = resize});
}

}  // namespace kiln
