/// \file
/// Moving averages of variables and other tensors.
#pragma once

#include <memory>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// The options of ExponentialMovingAverage.
struct MovingAverageOptions {
  Operand decay = 0.999;  ///< The share of the average that each update keeps.
  /// If given, the decay is at most `(1 + num_updates) / (10 + num_updates)`.
  Operand num_updates = std::nullopt;
  std::string name{};  ///< Of its updates and averages. By default, "ExponentialMovingAverage".
};

/// Keeps `average -= (1 - decay) * (average - value)`, in variables with TensorFlow's names
/// ("w/ExponentialMovingAverage"). Copies share the averages. It is for one thread at a time.
class ExponentialMovingAverage {
 public:
  /// Adds nothing to any graph.
  explicit ExponentialMovingAverage(const MovingAverageOptions& options = {});

  /// A node that updates the average of each of `var_list`: floats of known shape, at least one. A
  /// variable's average starts at its initial value, and any other tensor's at zero. To average the
  /// values after a training step, call this under ControlDependencies on that step.
  Operation apply(const OperandList& var_list, Location where = Location::here());

  /// The average of a tensor that apply() was given; else an empty handle.
  Variable average(const Output& tensor) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::train

#pragma GCC visibility pop
