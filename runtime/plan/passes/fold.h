// Constant folding, as an instruction is added; see builder.h.
//
// With x fed as [8, 5], Shape(x) is the constant [8, 5] by its shape rule. The slice that takes its
// first element then has only constant inputs, so its kernel runs here, once, and gives 8. Large
// results are left to the pass hoist_invariants, so that only the last of a chain is kept.
#pragma once

#include <span>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/plan/size_trace.h"

namespace kiln {

// Whether the op's results can be had without an instruction: it passes its inputs on, its shape
// rule gave the values, or it is small and has only constant inputs.
Folding folding_of(const PlanEnvironment& environment, const OpContext& context,
                   std::span<const TensorInfo> outputs);

// The results for Folding::kByKernel.
std::vector<Tensor> evaluate(const PlanEnvironment& environment, const OpContext& context,
                             std::span<const TensorInfo> outputs, const Node* origin);

// Whether the op neither has an effect nor gives another result each time.
bool is_pure(const OpContext& context);

}  // namespace kiln
