/// \file
/// Fused recurrent cells, in float32, with the weights of TensorFlow's `LSTMBlockCell` and
/// `GRUBlockCell`.
#pragma once

#include <optional>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The weights with which an LSTM's gates see the cell state. Each is `[units]`.
struct LSTMPeepholes {
  Operand wci;  ///< For the input gate.
  Operand wcf;  ///< For the forget gate.
  Operand wco;  ///< For the output gate, which sees the new state.
};

/// The options of lstm_block_cell() and block_lstm().
struct LSTMOptions {
  double forget_bias = 1;  ///< Is added to the forget gate's bias.
  /// If positive, the cell state is clipped to `[-cell_clip, cell_clip]`. As in TensorFlow, the
  /// gradient takes no account of that.
  double cell_clip = -1;
  std::optional<LSTMPeepholes> peepholes{};  ///< None by default.
  std::string name{};                        ///< The node's name.
};

/// The state of an LSTM.
struct LSTMState {
  Output cs;  ///< The cell state.
  Output h;   ///< The output.
};

/// One step of an LSTM. `x` is `[batch, inputs]`, and the states are `[batch, units]`. `w` is
/// `[inputs + units, 4 * units]` and `b` is `[4 * units]`, with the gates in the order i, c, f, o:
///
///     i, c, f, o = split(matmul(concat(x, h_prev), w) + b)
///     cs = sigmoid(i) * tanh(c) + sigmoid(f + forget_bias) * cs_prev
///     h = sigmoid(o) * tanh(cs)
LSTMState lstm_block_cell(const Operand& x, const Operand& cs_prev, const Operand& h_prev,
                          const Operand& w, const Operand& b, const LSTMOptions& options = {},
                          Location where = Location::here());

/// lstm_block_cell() over the first `seq_len_max` steps of `x`, which is `[time, batch, inputs]`.
/// `seq_len_max` is an int64 scalar. The results are `[time, batch, units]`, with zeros for the
/// later steps.
LSTMState block_lstm(const Operand& seq_len_max, const Operand& x, const Operand& cs_prev,
                     const Operand& h_prev, const Operand& w, const Operand& b,
                     const LSTMOptions& options = {}, Location where = Location::here());

/// One step of a GRU; returns the new state. `x` is `[batch, inputs]` and `h_prev` is
/// `[batch, units]`. `w_ru` is `[inputs + units, 2 * units]` and `w_c` is `[inputs + units,
/// units]`:
///
///     r, u = split(sigmoid(matmul(concat(x, h_prev), w_ru) + b_ru))
///     c = tanh(matmul(concat(x, r * h_prev), w_c) + b_c)
///     h = u * h_prev + (1 - u) * c
Output gru_block_cell(const Operand& x, const Operand& h_prev, const Operand& w_ru,
                      const Operand& w_c, const Operand& b_ru, const Operand& b_c,
                      const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
