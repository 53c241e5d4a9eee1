// The planner's passes, in order.
#pragma once

#include "runtime/exec/plan.h"
#include "runtime/plan/program.h"
#include "runtime/plan/request.h"

namespace kiln {

Plan make_plan(const PlanRequest& request, const PlanEnvironment& environment);

// The passes after specialization.
Plan optimize_and_lower(Program& program);

}  // namespace kiln
