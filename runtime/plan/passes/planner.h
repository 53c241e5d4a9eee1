// The way into the planner. passes.h lists what it does.
#pragma once

#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/exec/plan.h"
#include "runtime/plan/request.h"

namespace kiln {

Plan make_plan(const PlanRequest& request, const PlanEnvironment& environment);

// What the request's fetches would be, as far as shape inference and folding can tell. It prepares
// no kernel.
std::vector<TensorInfo> infer_fetches(const PlanRequest& request,
                                      const PlanEnvironment& environment);

}  // namespace kiln
