// Running one small kernel on constants, without a Plan or a Frame.
#pragma once

#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/graph/node.h"

namespace kiln {

// False for a kernel that needs a frame, since it works on whole tensors or on strings. Every input
// must be a constant, and every output's shape known.
bool can_call_directly(const SizedContext& context, const Preparation& preparation);

// Returns the outputs. An error names `origin`.
std::vector<Tensor> call_directly(const SizedContext& context, const Preparation& preparation,
                                  const Node* origin, const PlanEnvironment& environment);

}  // namespace kiln
