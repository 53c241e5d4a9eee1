// What the files of the state family share.
#pragma once

#include <string_view>

#include "kiln/operand.h"
#include "runtime/op/op.h"

namespace kiln {

// Adds whichever of the two ops suits the kind of variable in inputs[0], and returns the variable's
// value after it.
Output add_variable_update(std::string_view reference_op, std::string_view resource_op,
                           const OperandList& inputs, const Attrs& attrs, std::string_view name,
                           Location where);

}  // namespace kiln
