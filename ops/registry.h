// The ops that Kiln comes with.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

const OpRegistry& builtin_ops();

// Calls every `void register_NAME(OpRegistry& registry)` under ops/. The build writes it (see
// tools/cmake/write_op_list.cmake), because static linking would drop an op that registered itself.
void add_builtin_ops(OpRegistry& registry);

}  // namespace kiln
