// For the functions that take the results of Optimizer::compute_gradients().
#pragma once

#include <vector>

#include "kiln/train/optimizer.h"

namespace kiln::train {

// Every variable, gradient and vector of rows, as the inputs of a Composite.
OperandList tensors_of(const std::vector<VariableGradient>& gradients);

// Refuses a gradient whose dtype or shape does not fit its variable.
void check_gradient(const VariableGradient& item);

}  // namespace kiln::train
