// The ops that Kiln comes with. Each family is called by name, because static linking would drop a
// registrar that nothing refers to.
#pragma once

#include "runtime/graph/op.h"

namespace kiln {

const OpRegistry& builtin_ops();

// A family's function calls one such function for each of its source files.
void register_control_ops(OpRegistry& registry);
void register_image_ops(OpRegistry& registry);
void register_nn_ops(OpRegistry& registry);
void register_random_ops(OpRegistry& registry);
void register_array_ops(OpRegistry& registry);
void register_state_ops(OpRegistry& registry);
void register_math_ops(OpRegistry& registry);

}  // namespace kiln
