/// \file
/// What all optimizers share.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::train {

/// A variable with its gradient. That of an embedding is sparse: it holds only the rows used.
struct VariableGradient {
  Variable variable;  ///< What to update.
  Output gradient;    ///< In the variable's shape; or, if `rows` is set, one row for each of those.
  Output rows{};      ///< Empty, or the vector of rows that `gradient` is for. They may repeat.
};

/// The gradient in the shape of its variable, with zeros in the rows that it leaves out.
Output to_dense(const VariableGradient& gradient, Location where = Location::here());

/// The options of Optimizer::compute_gradients().
struct ComputeGradientsOptions {
  std::vector<Variable> var_list{};  ///< By default, the graph's trainable variables.
  Output grad_loss{};                ///< The gradient that the loss starts with. By default, ones.
};

/// The options of Optimizer::apply_gradients().
struct ApplyGradientsOptions {
  Variable global_step{};  ///< If set, each run adds one to it, after the updates.
  std::string name{};      ///< The node's name. By default, the optimizer's.
};

/// The options of Optimizer::minimize().
struct MinimizeOptions {
  Variable global_step{};            ///< If set, each run adds one to it, after the updates.
  std::vector<Variable> var_list{};  ///< By default, the graph's trainable variables.
  Output grad_loss{};                ///< The gradient that the loss starts with. By default, ones.
  std::string name{};                ///< The node's name. By default, the optimizer's.
};

/// Builds training steps. What it keeps between steps, such as momentum, is in variables of the
/// graph with TensorFlow's names ("w/Momentum"), so training can go on without the optimizer
/// object, and resume from a checkpoint. Those that belong to one trained variable are called its
/// slots. All training steps that an optimizer or its copies build share these variables.
///
/// An optimizer is for one thread at a time. For one of your own, override add_updates().
class Optimizer {
 public:
  virtual ~Optimizer();

  /// A node that takes one step to lower the sum of `loss`: compute_gradients(), then
  /// apply_gradients(). As in TensorFlow, it does not run collections::kUpdateOps by itself.
  Operation minimize(const Output& loss, const MinimizeOptions& options = {},
                     Location where = Location::here());

  /// The gradients of the sum of `loss`, leaving out the variables that it does not depend on.
  /// Throws InvalidArgumentError if that leaves none.
  std::vector<VariableGradient> compute_gradients(const Output& loss,
                                                  const ComputeGradientsOptions& options = {},
                                                  Location where = Location::here()) const;

  /// A node that updates each variable from its gradient. Each gradient, and whatever else the run
  /// fetches, is computed from the values before the step.
  Operation apply_gradients(const std::vector<VariableGradient>& gradients,
                            const ApplyGradientsOptions& options = {},
                            Location where = Location::here());

  /// What the optimizer keeps for `variable` under `name`, such as Adam's "m"; or an empty handle.
  Variable get_slot(const Variable& variable, std::string_view name) const;
  /// Every variable that the optimizer made, for Session::initialize_only().
  std::vector<Variable> variables() const;

 protected:
  /// `name` is the default name of its training steps, and the last part of its slots' names.
  explicit Optimizer(std::string name);
  Optimizer(const Optimizer& other);             ///< Shares the slots.
  Optimizer& operator=(const Optimizer& other);  ///< Shares the slots.

  /// Adds the nodes of one step, and returns those that must run. The gradients are checked, and
  /// there is at least one.
  virtual std::vector<Operation> add_updates(const std::vector<VariableGradient>& gradients) = 0;

  /// The slot `name` of `variable`. The first call makes it, filled with `initial_value`.
  Variable slot(const Variable& variable, std::string_view name, double initial_value = 0);
  /// A scalar that the optimizer keeps once in a graph. The first call makes it.
  Variable shared_slot(std::string_view name, const Output& initial_value);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln::train

#pragma GCC visibility pop
