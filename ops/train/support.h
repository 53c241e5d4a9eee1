// What optimizers, schedules and layers share. Call these inside a Composite.
#pragma once

#include <string>
#include <string_view>

#include "kiln/get_variable.h"
#include "kiln/operand.h"
#include "kiln/scopes.h"
#include "runtime/base/check.h"
#include "runtime/base/function_ref.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

// `value`, which must be a scalar, in `dtype`. A tensor is cast. `what` names it in an error.
Output scalar_in(const Graph& graph, const Operand& value, DType dtype, std::string_view what);

// Refuses a scalar that is known as the graph is built, and is negative or not finite.
void require_not_negative(const Operand& value, std::string_view what);

struct VariableSpec {
  std::string name;  // From the root, whatever scopes are open. If it is taken, it gets a suffix.
  Shape shape{};
  GetVariableOptions options{};  // With a dtype and an initializer.
  bool resource = false;
};

// Control dependencies in force apply neither to the variable nor to its initial value.
Variable make_variable(const Graph& graph, const VariableSpec& spec);

// A variable "primary/name" of the same kind, dtype and shape, that is not trained.
Variable make_slot(const Output& primary, std::string_view name, const Initializer& initializer);

// A node called `name` that runs what `add_nodes` returns. The nodes that `add_nodes` adds
// are in the name scope `name`.
Operation group_in_scope(const Graph& graph, std::string_view name,
                         FunctionRef<std::vector<Operation>()> add_nodes);

// Whether the handle refers to a node that still exists. A change that fails removes its nodes.
bool is_alive(const Output& tensor);

// The innermost VariableScope of this thread, or null.
std::shared_ptr<VariableScopeState> current_variable_scope(const Graph& graph);

}  // namespace kiln
