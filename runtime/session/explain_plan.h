// Making an Explanation. The request is planned once more, this time with a record of where each
// instruction came from, so an ordinary plan pays nothing for being explainable.
#pragma once

#include <cstddef>

#include "kiln/explanation.h"
#include "runtime/exec/environment.h"
#include "runtime/plan/request.h"

namespace kiln {

// Leaves `nodes_in_graph` to the caller, except in the regions.
Explanation explain_plan(const PlanRequest& request, const PlanEnvironment& environment,
                         const ExplainOptions& options);

}  // namespace kiln
