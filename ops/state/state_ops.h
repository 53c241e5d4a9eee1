// What the files of the state family share.
#pragma once

#include <string_view>

#include "kiln/operand.h"
#include "runtime/graph/op.h"

namespace kiln {

void register_source_ops(OpRegistry& registry);
void register_variable_ops(OpRegistry& registry);
void register_assign_ops(OpRegistry& registry);
void register_apply_ops(OpRegistry& registry);
void register_scatter_update_ops(OpRegistry& registry);

// The gradient of an op whose output is its input. Sparse rows stay sparse through it.
void pass_gradient_through(GradientContext& context);

// Adds whichever of the two ops suits the kind of variable in inputs[0], and returns the variable's
// value after it.
Output add_variable_update(std::string_view reference_op, std::string_view resource_op,
                           const OperandList& inputs, const Attrs& attrs, std::string_view name,
                           Location where);

}  // namespace kiln
