// The part of an LSTM that must go step by step, as two internal ops. All the LSTM ops expand into
// one of them, and into ordinary products for the rest, which take all steps at once.
//
// The gates of a step are [batch, 4 * units]: the input gate, then the forget gate and the cell's
// input in either order, then the output gate.
#pragma once

#include <cstdint>

namespace kiln {

// The results of an LSTM, in TensorFlow's order: the three gates, the cell's input after its tanh
// (ci), the cell state (cs), its tanh (co), and the output. Each is [time, batch, units].
enum LstmResult : std::uint8_t {
  kLstmI,
  kLstmCs,
  kLstmF,
  kLstmO,
  kLstmCi,
  kLstmCo,
  kLstmH,
  kLstmResultCount,
};

// The inputs of _LstmSteps and _LstmStepsBack begin alike. Both have the attributes "use_peephole"
// and "forget_gate_first".
enum LstmStepsInput : std::uint8_t {
  kStepsLength,   // An int64 scalar: the steps to take.
  kStepsCsPrev,   // [batch, units]
  kStepsWeights,  // The rows of w that multiply h, packed; for _LstmStepsBack, their transpose.
  kStepsWci,
  kStepsWcf,
  kStepsWco,

  // _LstmSteps gives the seven results. It also has the attributes "forget_bias" and "cell_clip".
  kStepsGates,  // [time, batch, 4 * units]: what x and the bias add to the gates.
  kStepsHPrev,

  // _LstmStepsBack takes the results up to co from here on, and then the gradients of cs and h. It
  // gives the gradients of the gates, cs_prev, wci, wcf and wco.
  kStepsResults = kStepsGates,
  kStepsCsGradient = kStepsResults + static_cast<int>(kLstmH),
  kStepsHGradient,
};

}  // namespace kiln
