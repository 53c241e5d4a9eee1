// The builders of windows, frames and the short-time Fourier transform, which have no ops of their
// own.
#include <algorithm>
#include <bit>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/signal.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/extended/signal/fourier.h"
#include "ops/extended/signal/windows.h"
#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

void require_signal_length(std::int64_t length, const char* what) {
  require(length >= 1 && length <= kMaxFourierLength, what, " must be from 1 to ",
          kMaxFourierLength, ", but is ", length);
}

Output add_window(const char* what, double mean, const Graph& graph, std::int64_t length,
                  const ops::SignalWindowOptions& options, Location where) {
  const Composite composite(graph, what, {}, where);
  check_call(what, where, [&] {
    require_signal_length(length, "window_length");
    require(is_floating(options.dtype), "a window must have floats, not ", options.dtype);
  });
  const std::int64_t period = options.periodic && length % 2 == 0 ? length : length - 1;
  const std::vector<double> weights =
      length == 1 ? std::vector{1.0} : raised_cosine(length, period, mean);
  Tensor window(DType::kFloat64, {length});
  std::ranges::copy(weights, window.mutable_values<double>().begin());
  return ops::constant(graph, window.converted(options.dtype),
                       {.name = name_or(options.name, what)});
}

// The shape of frame()'s result, as far as it is known.
Shape framed_shape(const Shape& shape, std::int64_t length, std::int64_t step,
                   const ops::FrameOptions& options) {
  if (!shape.has_rank()) return shape;
  const int axis = normalize_axis(options.axis, shape.rank());
  const std::int64_t starts =
      options.pad_end ? shape[axis] : std::max<std::int64_t>(shape[axis] - length + 1, 0);
  const Shape frames = {shape[axis] == kAny ? kAny : divide_up(starts, step), length};
  return concat_shapes(concat_shapes(sub_shape(shape, 0, axis), frames),
                       sub_shape(shape, axis + 1, shape.rank()));
}

}  // namespace

namespace ops {

Output hann_window(const Graph& graph, std::int64_t window_length,
                   const SignalWindowOptions& options, Location where) {
  return add_window("hann_window", kHannMean, graph, window_length, options, where);
}

Output hamming_window(const Graph& graph, std::int64_t window_length,
                      const SignalWindowOptions& options, Location where) {
  return add_window("hamming_window", kHammingMean, graph, window_length, options, where);
}

Output frame(const Operand& signal, std::int64_t frame_length, std::int64_t frame_step,
             const FrameOptions& options, Location where) {
  const Composite composite("frame", {signal, options.pad_value}, options.name, where);
  Output samples = composite.tensor(signal);
  Shape result;
  check_call("frame", where, [&] {
    require_signal_length(frame_length, "frame_length");
    require_signal_length(frame_step, "frame_step");
    result = framed_shape(samples.shape(), frame_length, frame_step, options);
  });
  Output starts_end = shape(samples)[options.axis];
  if (options.pad_end) {
    const Output axes = rank(samples);
    const Output after = one_hot(floormod(options.axis, axes), axes, {.dtype = DType::kInt32});
    samples = pad(samples, stack({zeros_like(after), after * (frame_length - 1)}, {.axis = 1}),
                  {.constant_values = options.pad_value});
  } else {
    starts_end = maximum(starts_end - (frame_length - 1), 0);
  }
  const Output indices =
      expand_dims(range(0, starts_end, frame_step), 1) + range(composite.graph(), frame_length);
  const Output frames = gather(samples, indices, {.axis = options.axis});
  return composite.result(result.has_rank() ? ensure_shape(frames, result) : frames);
}

Output stft(const Operand& signals, std::int64_t frame_length, std::int64_t frame_step,
            const StftOptions& options, Location where) {
  const Composite composite("stft", {signals, options.window}, options.name, where);
  const Output frames =
      frame(composite.tensor(signals), frame_length, frame_step, {.pad_end = options.pad_end});
  const Output window =
      options.window.has_value()
          ? composite.tensor(options.window, frames.dtype())
          : hann_window(composite.graph(), frame_length, {.dtype = frames.dtype()});
  const std::int64_t fft_length =
      options.fft_length.value_or(std::bit_ceil(static_cast<std::uint64_t>(frame_length)));
  return composite.result(rfft(frames * window, {fft_length}));
}

}  // namespace ops
}  // namespace kiln
