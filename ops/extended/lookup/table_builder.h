// What the builders of tables share.
#pragma once

#include <string>

#include "kiln/ops/lookup.h"
#include "ops/common/builder.h"

namespace kiln {

// Adds a static table, and the node that `add_initializer` makes for its handle.
LookupTable add_static_table(const Composite& composite, DType key_dtype, DType value_dtype,
                             const Operand& default_value, const std::string& name,
                             FunctionRef<Operation(const Output&)> add_initializer);

}  // namespace kiln
