/// \file
/// Optimizers with the formulas of TensorFlow 1's `tf.train`. A dense update is one fused kernel.
///
/// A hyperparameter that is an Operand may be a number or a scalar tensor, such as a placeholder or
/// a schedule. A sparse gradient changes only its own rows; for Adam, see AdamOptions::lazy.
#pragma once

#include <string>
#include <vector>

#include "kiln/train/optimizer.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// The options of GradientDescent.
struct GradientDescentOptions {
  Operand learning_rate = 0.01;  ///< The size of an update.
  std::string name{};            ///< For its nodes and slots. By default, "GradientDescent".
};

/// `variable -= learning_rate * gradient`.
class GradientDescent final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit GradientDescent(const GradientDescentOptions& options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  GradientDescentOptions options_;
};

/// Stochastic gradient descent, under its other name.
using SGD = GradientDescent;

/// The options of Momentum.
struct MomentumOptions {
  Operand learning_rate = 0.01;  ///< The size of an update.
  Operand momentum = 0.9;        ///< The share of the previous update to keep.
  bool use_nesterov = false;     ///< Uses Nesterov's look-ahead momentum.
  std::string name{};            ///< For its nodes and slots. By default, "Momentum".
};

/// `momentum = options.momentum * momentum + gradient; variable -= learning_rate * momentum`, with
/// the slot "momentum".
class Momentum final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit Momentum(const MomentumOptions& options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  MomentumOptions options_;
};

/// The options of Adam.
struct AdamOptions {
  Operand learning_rate = 0.001;  ///< The size of an update.
  Operand beta1 = 0.9;            ///< The decay of the mean gradient.
  Operand beta2 = 0.999;          ///< The decay of the mean squared gradient.
  Operand epsilon = 1e-8;         ///< Keeps the divisor above zero.
  /// Makes a sparse gradient change only its own rows. Otherwise, as in TensorFlow, the rows of
  /// earlier steps go on moving, which takes time in proportion to the whole variable.
  bool lazy = false;
  std::string name{};  ///< For its nodes and slots. By default, "Adam".
};

/// Adam, with the slots "m" and "v". As in TensorFlow, `epsilon` is added to the root of `v` before
/// its bias is corrected.
class Adam final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit Adam(const AdamOptions& options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  AdamOptions options_;
};

/// The options of RMSProp.
struct RMSPropOptions {
  Operand learning_rate = 0.001;  ///< The size of an update.
  Operand decay = 0.9;            ///< The decay of the mean squared gradient.
  Operand momentum = 0;           ///< The share of the previous update to keep.
  Operand epsilon = 1e-10;        ///< Added under the root.
  bool centered = false;          ///< Divides by the gradient's standard deviation, not its RMS.
  std::string name{};             ///< For its nodes and slots. By default, "RMSProp".
};

/// RMSProp, with the slots "rms", which starts at 1, "momentum" and, if centered, "mg".
class RMSProp final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit RMSProp(const RMSPropOptions& options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  RMSPropOptions options_;
};

/// The options of Adagrad.
struct AdagradOptions {
  Operand learning_rate = 0.001;           ///< The size of an update.
  double initial_accumulator_value = 0.1;  ///< Must be positive.
  std::string name{};                      ///< For its nodes and slots. By default, "Adagrad".
};

/// `accumulator += gradient^2; variable -= learning_rate * gradient / sqrt(accumulator)`, with the
/// slot "accumulator".
class Adagrad final : public Optimizer {
 public:
  /// Adds nothing to any graph.
  explicit Adagrad(const AdagradOptions& options = {});

 private:
  std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) override;

  AdagradOptions options_;
};

}  // namespace kiln::train

#pragma GCC visibility pop
