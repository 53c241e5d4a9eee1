// Zeros, ones and sums of gradients. Call these inside a gradient function or a Composite.
#pragma once

#include <string_view>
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
// The sum of the dense parts, and beside it the rows of the sparse ones.
Gradient sum_by_kind(const std::vector<Gradient>& parts, const Output& tensor);

// Adds an op with one input. If `tensor` is in a forward branch or loop body, the op goes there
// too, so that the tape records the op's small result and not the tensor.
Output add_beside(std::string_view type, const Output& tensor);

}  // namespace kiln
