// The way into the planner. passes.h lists what it does.
#pragma once

#include <memory>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/exec/plan_cache.h"
#include "runtime/plan/request.h"

namespace kiln {

// See MakePlan for `reshaper`.
Plan make_plan(const PlanRequest& request, const PlanEnvironment& environment,
               std::unique_ptr<Reshaper>* reshaper = nullptr);

// What the request's fetches would be, as far as shape inference and folding can tell. It prepares
// no kernel.
std::vector<TensorInfo> infer_fetches(const PlanRequest& request,
                                      const PlanEnvironment& environment);

}  // namespace kiln
