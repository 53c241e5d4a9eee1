// Zeros, ones and sums of gradients. Call these inside a gradient function or a Composite.
#pragma once

#include <vector>

#include "ops/autodiff/gradient_context.h"

namespace kiln {

using Gradient = GradientContext::Gradient;

inline bool exists(const Gradient& gradient) { return gradient.dense || gradient.rows.values; }

// These depend only on the tensor's shape, so once the planner has folded that shape they do not
// keep the tensor alive, or wait for it.
Output zero_gradient(const Output& tensor);
Output unit_gradient(const Output& tensor);

// The gradient of `tensor` as a dense tensor; zeros if it has none.
Output densify(const Gradient& gradient, const Output& tensor);

// The sum of the gradients that the consumers of `tensor` give it: sparse if they all are, else one
// AddN.
Gradient sum_gradients(const std::vector<Gradient>& parts, const Output& tensor);

}  // namespace kiln
