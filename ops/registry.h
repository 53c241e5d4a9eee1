// The ops that Kiln comes with.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

const OpRegistry& builtin_ops();

// Each calls every `void register_NAME(OpRegistry& registry)` of one library. The build writes them
// (see kiln_list_ops in tools/cmake), because static linking would drop an op that registered
// itself.
void add_core_ops(OpRegistry& registry);
void add_extended_ops(OpRegistry& registry);
void add_io_ops(OpRegistry& registry);
void add_mpi_ops(OpRegistry& registry);

}  // namespace kiln
