#include "bench/models.h"

#include <random>

namespace kiln::bench {

Tensor noise(const Shape& shape, float stddev) {
  std::mt19937 engine;
  std::normal_distribution<float> normal(0.0F, stddev);
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>()) value = normal(engine);
  return tensor;
}

Variable weights(const Graph& graph, const Shape& shape) {
  return ops::variable(ops::truncated_normal(graph, shape, {.stddev = 0.1, .seed = 1}));
}

Feed input(const Graph& graph, const Shape& shape) {
  return {ops::placeholder(graph, DType::kFloat32, shape), noise(shape)};
}

Output conv_layer(const Output& images, std::int64_t channels, std::int64_t stride) {
  const Variable filter = weights(images.graph(), {3, 3, images.known_size(3), channels});
  return ops::relu(
      ops::conv2d(images, filter, {.strides = stride, .padding = ops::Padding::kSame}));
}

Output attend(const Output& queries, const Output& keys, const Output& values) {
  return ops::matmul(ops::softmax(ops::matmul(queries, keys, {.transpose_b = true}) / 8), values);
}

Output attention_layer(const Output& rows) {
  const std::int64_t width = rows.known_size(1);
  const auto dense = [](const Output& x, std::int64_t units) {
    return ops::matmul(x, weights(x.graph(), {x.known_size(1), units})) +
           weights(x.graph(), {units});
  };
  const auto normalized = [](const Output& x) {
    const Output centred = x - ops::reduce_mean(x, 1, {.keepdims = true});
    return centred *
           ops::rsqrt(ops::reduce_mean(ops::square(centred), 1, {.keepdims = true}) + 1e-5);
  };
  const Output attended = attend(dense(rows, width), dense(rows, width), dense(rows, width));
  const Output middle = normalized(rows + dense(attended, width));
  return normalized(middle + dense(ops::relu(dense(middle, 4 * width)), width));
}

LabelledNet::LabelledNet(const Graph& graph, std::int64_t labels, std::int64_t units)
    : first_(weights(graph, {kFeatures, units})),
      label_biases_(weights(graph, {labels, units})),
      second_(weights(graph, {units, units})) {}

Output LabelledNet::cost(const Output& x) const {
  const std::int64_t labels = label_biases_.known_size(0);
  Output total;
  for (std::int64_t label = 0; label < labels; ++label) {
    // The label is a constant of x's graph, so that in a Scratch the whole branch joins it.
    const Output bias = ops::gather(label_biases_, ops::constant(x.graph(), label));
    const Output hidden = ops::relu(ops::matmul(x, first_) + bias);
    const Output term = ops::reduce_mean(ops::square(ops::tanh(ops::matmul(hidden, second_))));
    total = total ? total + term : term;
  }
  return total;
}

RecurrentNet::RecurrentNet(const Graph& graph) : kernel_(weights(graph, {2 * kUnits, kUnits})) {}

Output RecurrentNet::unrolled(const Output& sequence) const {
  Output state = ops::zeros_like(sequence[0]);
  for (std::int64_t t = 0; t < sequence.known_size(0); ++t) {
    state = next_state(state, ops::gather(sequence, t));
  }
  return state;
}

Output RecurrentNet::looped(const Output& sequence) const {
  const auto more = [&](const ops::LoopValues& loop) { return loop[0] < sequence.known_size(0); };
  const auto step = [&](const ops::LoopValues& loop) -> ops::LoopValues {
    return {loop[0] + 1, next_state(loop[1], ops::gather(sequence, loop[0]))};
  };
  return ops::while_loop(more, step, {0, ops::zeros_like(sequence[0])})[1];
}

Output RecurrentNet::next_state(const Output& state, const Output& x) const {
  return ops::tanh(ops::matmul(ops::concat({state, x}, 1), kernel_));
}

}  // namespace kiln::bench
