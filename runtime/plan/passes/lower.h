#pragma once

#include <vector>

#include "runtime/exec/plan.h"
#include "runtime/plan/passes/fold.h"

namespace kiln {

// Prepares the kernels of a program in its present order, and gives every tensor its place.
Plan lower(Program& program, std::vector<Hoisted> hoisted);

}  // namespace kiln
