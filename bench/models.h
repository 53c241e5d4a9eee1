/// \file
/// Small models with seeded weights, for the benchmarks to share.
#pragma once

#include <kiln/kiln.h>

#include <cstdint>

namespace kiln::bench {

/// Normally distributed numbers; the same for the same shape.
Tensor noise(const Shape& shape, float stddev = 1.0F);

/// A variable of small random numbers.
Variable weights(const Graph& graph, const Shape& shape);

/// A float32 placeholder with a value to feed it.
Feed input(const Graph& graph, const Shape& shape);

/// A 3 x 3 convolution to `channels` channels, and a ReLU.
Output conv_layer(const Output& images, std::int64_t channels, std::int64_t stride = 1);

/// For each query, the mean of the values, weighted by how well their keys match it.
Output attend(const Output& queries, const Output& keys, const Output& values);

/// One layer of a transformer, on a sequence of shape [length, width].
Output attention_layer(const Output& rows);

/// A two-layer network that scores its input together with a label.
class LabelledNet {
 public:
  /// The width of the input.
  static constexpr std::int64_t kFeatures = 64;

  /// Makes the variables for `labels` labels and `units` units in each layer.
  LabelledNet(const Graph& graph, std::int64_t labels, std::int64_t units);

  /// The cost of `x` summed over all labels: one branch a label, every branch on the same weights.
  Output cost(const Output& x) const;
  /// The first layer's weights, whose gradient passes through all the rest.
  const Variable& first_layer() const { return first_; }

 private:
  Variable first_;
  Variable label_biases_;
  Variable second_;
};

/// A plain recurrent net over sequences of shape [steps, batch, kUnits].
class RecurrentNet {
 public:
  /// The width of the input and of the state.
  static constexpr std::int64_t kUnits = 64;

  /// Makes the variables.
  explicit RecurrentNet(const Graph& graph);

  /// The last state, with nodes of its own for every step.
  Output unrolled(const Output& sequence) const;
  /// The same, with the nodes of one step in a while_loop.
  Output looped(const Output& sequence) const;

 private:
  Output next_state(const Output& state, const Output& x) const;

  Variable kernel_;
};

}  // namespace kiln::bench
