/// \file
/// Where values come from: constants, placeholders and variables.
#pragma once

#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of constant().
struct ConstantOptions {
  DType dtype = DType::kInvalid;  ///< Converts the value, if it fits. By default, see Operand.
  std::string name{};             ///< The node's name.
};

/// A tensor with a fixed value: a Tensor (shared, not copied), a number or a braced list of them.
Output constant(const Graph& graph, const Operand& value, const ConstantOptions& options = {},
                Location where = Location::here());

/// A tensor that every run which needs it must feed. Sizes may be kAny, and the whole shape may be
/// Shape::unknown().
Output placeholder(const Graph& graph, DType dtype, const Shape& shape,
                   const OpOptions& options = {}, Location where = Location::here());

/// A tensor that is `input` unless it is fed with a value of `shape`.
Output placeholder_with_default(const Operand& input, const Shape& shape,
                                const OpOptions& options = {}, Location where = Location::here());

/// `input` under a new name, after the control dependencies in force. The identity of a variable is
/// an alias: the op that consumes it reads the variable. See read_value().
Output identity(const Operand& input, const OpOptions& options = {},
                Location where = Location::here());

/// A node that does nothing, after the control dependencies in force.
Operation no_op(const Graph& graph, const OpOptions& options = {},
                Location where = Location::here());

/// A node that runs all of `operations`, of which there must be at least one.
Operation group(const std::vector<Operation>& operations, const OpOptions& options = {},
                Location where = Location::here());

/// The options of variable().
struct VariableOptions {
  bool trainable = true;  ///< Whether optimizers update it by default. Only floats are trained.
  bool local = false;     ///< A local variable is left out of checkpoints, and is not trainable.
  std::string name{};     ///< The variable's name, and so its key in a checkpoint.
};

/// A new variable with the dtype and shape of `initial_value`. It has no value in a session until
/// Session::initialize(), its initializer or a Saver gives it one. Control dependencies in force do
/// not apply to it.
Variable variable(const Output& initial_value, const VariableOptions& options = {},
                  Location where = Location::here());

/// A copy of the variable as it is at this point in the run, which later writes leave alone.
Output read_value(const Variable& variable, const OpOptions& options = {},
                  Location where = Location::here());

/// The options of assign().
struct AssignOptions {
  bool validate_shape = true;  ///< If false, the variable takes the value's shape.
  std::string name{};          ///< The node's name.
};

/// Sets the variable when run. As in TensorFlow 1, the result is an alias of the variable, not a
/// copy: an op that uses it also sees any later write that the op is ordered after. To set a
/// variable from C++ without adding nodes, use Session::write().
Output assign(const Variable& variable, const Operand& value, const AssignOptions& options = {},
              Location where = Location::here());

/// Adds `value` to the variable when run. The result is as for assign().
Output assign_add(const Variable& variable, const Operand& value, const OpOptions& options = {},
                  Location where = Location::here());

/// Subtracts `value` from the variable when run. The result is as for assign().
Output assign_sub(const Variable& variable, const Operand& value, const OpOptions& options = {},
                  Location where = Location::here());

/// A bool scalar: whether the variable has a value.
Output is_variable_initialized(const Variable& variable, const OpOptions& options = {},
                               Location where = Location::here());

/// A node that initializes `variables`.
Operation variables_initializer(const Graph& graph, const std::vector<Variable>& variables,
                                const OpOptions& options = {}, Location where = Location::here());

/// A node that initializes the global variables made so far. Session::initialize() needs no node.
Operation global_variables_initializer(const Graph& graph, Location where = Location::here());

/// A node that initializes the local variables made so far.
Operation local_variables_initializer(const Graph& graph, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
