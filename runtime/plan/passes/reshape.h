// Making the plan for new input shapes from one that was planned in full.
//
// Pruning, expanding, folding, fusing, packing and scheduling are done once. What is kept is the
// final program, and a trace of what planning did with sizes (see runtime/plan/size_trace.h). For
// new shapes the trace gives every value's shape, or shows that the planner would have decided
// something otherwise. Then each distinct kernel is prepared once, and the passes of Stage::kLower
// place the tensors. So the kernels, and the results to the last bit, are those of a plan made in
// full.
#pragma once

#include <memory>

#include "runtime/exec/plan_cache.h"
#include "runtime/plan/passes/compilation.h"

namespace kiln {

// Returns the plan that `compile` makes of a new Compilation. See MakePlan for `reshaper`.
Plan plan_program(const PlanEnvironment& environment, std::unique_ptr<Reshaper>* reshaper,
                  FunctionRef<void(Compilation&)> compile);

}  // namespace kiln
