#pragma once

#include <vector>

#include "runtime/plan/program.h"
#include "runtime/plan/request.h"

namespace kiln {

// Builds the program for a request, on its actual shapes. The program's inputs are the request's,
// then the variables; its results are the fetches, then the variables that it writes.
//
// This is also where variables become values. Writes to one variable form a chain in the order they
// were built, and a reader gets the last link that it is ordered after.
std::vector<VariableUse> specialize(const PlanRequest& request, Program& program);

}  // namespace kiln
