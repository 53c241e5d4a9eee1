/// \file
/// Decoupled weight decay: before each update the weights shrink by a share of themselves. Unlike
/// an L2 term in the loss, that does not pass through the optimizer's averages.
///
/// Only the variables that have a gradient in the step decay.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kiln/train/optimizers.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// Says whether a variable is left out of weight decay. It is called as a step is built.
using VariableFilter = std::function<bool(const Variable& variable)>;

/// The usual VariableFilter: true for a scalar or a vector, and for a variable whose name's last
/// part is "bias", "beta" or "gamma", such as the biases of attention, which are matrices.
bool is_bias_or_norm(const Variable& variable);

/// The options of AdamW. The defaults are Keras's.
struct AdamWOptions {
  Operand learning_rate = 0.001;  ///< The size of an update.
  Operand weight_decay = 0.004;   ///< A step takes `learning_rate` times this share off a weight.
  VariableFilter exclude{};       ///< The variables that do not decay. By default, all do.
  Operand beta1 = 0.9;            ///< The decay of the mean gradient.
  Operand beta2 = 0.999;          ///< The decay of the mean squared gradient.
  Operand epsilon = 1e-7;         ///< Keeps the divisor above zero.
  bool lazy = false;              ///< Makes a sparse gradient decay and change only its own rows.
  std::string name{};             ///< For its nodes and slots. By default, "AdamW".
};

/// `variable -= learning_rate * weight_decay * variable`, and then Adam's update, with its slots.
class AdamW final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit AdamW(const AdamWOptions& options = {});

 private:
  AdamW(const Adam& adam, AdamWOptions options);
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  Adam adam_;
  AdamWOptions options_;
};

/// The options of WeightDecay.
struct WeightDecayOptions {
  VariableFilter exclude{};  ///< The variables that do not decay. By default, all do.
  bool lazy = false;         ///< Makes a sparse gradient decay only its own rows.
};

/// Any optimizer with weight decay: `variable -= rate * variable`, and then that optimizer's
/// update. It has the name and the slots of the optimizer that it wraps.
class WeightDecay final : public Optimizer {
 public:
  /// `optimizer` must live for as long as this one builds steps. `rate` is a number or a scalar
  /// tensor; Keras's `weight_decay` times the learning rate gives Keras's results.
  WeightDecay(Optimizer& optimizer, Operand rate, WeightDecayOptions options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  Optimizer* optimizer_;
  Operand rate_;
  WeightDecayOptions options_;
};

}  // namespace kiln::train

#pragma GCC visibility pop
