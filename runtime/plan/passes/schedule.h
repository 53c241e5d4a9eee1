#pragma once

#include "runtime/plan/program.h"

namespace kiln {

// Puts Program::order() in the order to run. A variable's readers come before the update that would
// otherwise have to copy it, and within that the order is chosen for low peak memory.
void schedule(Program& program);

}  // namespace kiln
