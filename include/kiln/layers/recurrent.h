/// \file
/// Recurrent layers over a batch of sequences. Each is a loop in the graph, so its number of nodes
/// is the same for any length. kiln/layers.h says how layers are named and shared.
///
/// The variables are Keras's: "lstm/lstm_cell/kernel", "recurrent_kernel" and "bias". With
/// Direction::kBoth the default name is "bidirectional", and they are in its scopes
/// "forward_lstm/lstm_cell" and "backward_lstm/lstm_cell". A GRU has "gru" in place of "lstm".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/initializers.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::layers {

/// The order in which a recurrent layer reads each sequence.
enum class Direction : std::uint8_t {
  kForward,   ///< From the first step to the last.
  kBackward,  ///< From the last step within its length to the first.
  kBoth,      ///< Each way, with weights of its own. The outputs are joined, forward first.
};

/// The options of lstm() and gru().
struct RecurrentOptions {
  /// An integer for each sequence, from 0 to the number of steps; a run refuses any other. Later
  /// steps are ignored, whatever they hold. By default, every step counts.
  Output lengths{};
  std::vector<Output> initial_state{};        ///< As in RecurrentResult::state. By default, zeros.
  Direction direction = Direction::kForward;  ///< See Direction.
  bool time_major = false;  ///< Whether the inputs and outputs are `[steps, batch, features]`.
  bool use_bias = true;     ///< Whether there is a "bias".
  Initializer kernel_initializer{};     ///< By default, glorot_uniform().
  Initializer recurrent_initializer{};  ///< By default, orthogonal().
  Initializer bias_initializer{};       ///< By default zeros, with ones for an LSTM's forget gate.
  bool trainable = true;                ///< Whether optimizers update the weights by default.
  std::string name{};                   ///< The layer's name.
};

/// What lstm() and gru() give.
struct RecurrentResult {
  /// `[batch, steps, units]`, or twice the units for both directions. They are in the order of the
  /// inputs whatever the direction, and are zeros past a sequence's length.
  Output outputs;
  /// `[batch, units]`, or twice the units: the `h` of each direction's final state, joined.
  Output last;
  /// The state after each sequence's last step, as tensors of `[batch, units]`: `{h, c}` for an
  /// LSTM and `{h}` for a GRU. For both directions, the backward state follows the forward one.
  std::vector<Output> state;
};

/// Keras's `LSTM` over `inputs` of `[batch, steps, features]`, whose last size must be known:
///
///     i, f, g, o = split(matmul(x, kernel) + matmul(h, recurrent_kernel) + bias)
///     c = sigmoid(f) * c + sigmoid(i) * tanh(g)
///     h = sigmoid(o) * tanh(c)
RecurrentResult lstm(const Output& inputs, std::int64_t units, const RecurrentOptions& options = {},
                     Location where = Location::here());

/// Keras's `GRU`, in its default form `reset_after`, over inputs like those of lstm():
///
///     xz, xr, xg = split(matmul(x, kernel) + bias[0])
///     hz, hr, hg = split(matmul(h, recurrent_kernel) + bias[1])
///     z = sigmoid(xz + hz)
///     h = z * h + (1 - z) * tanh(xg + sigmoid(xr + hr) * hg)
RecurrentResult gru(const Output& inputs, std::int64_t units, const RecurrentOptions& options = {},
                    Location where = Location::here());

}  // namespace kiln::layers

#pragma GCC visibility pop
