// Reverse-mode differentiation, for gradients(), optimizers and ops that differentiate a subgraph.
//
// It finds the nodes on a path from an x to a y, and visits them newest first. At each, it sums the
// gradients that the consumers gave the node's outputs, and calls the op's gradient function.
// For y = a * x + x:
//   1. y starts with a gradient of ones, g.
//   2. The addition gives g to the product, and g to x.
//   3. The product gives g * a to x. It builds nothing for a, which does not depend on an x.
//   4. The gradient of x is the sum of its two parts, g + g * a.
#pragma once

#include <string>
#include <vector>

#include "ops/autodiff/accumulate.h"

namespace kiln {

// Whether a tensor of this dtype has a gradient: floats and complex numbers do.
constexpr bool is_differentiable(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

struct BackpropSpec {
  std::vector<Output> ys{};
  std::vector<Output> grad_ys{};  // As in GradientOptions.
  std::vector<Output> xs{};
  std::vector<Output> stops{};  // No gradient flows from these to the inputs of their nodes.
};

// Adds to `graph` the gradient for each of the xs, which is empty where none flows. Call it inside
// a Composite that has all of the spec's tensors as its inputs.
std::vector<Gradient> backpropagate(const Graph& graph, const BackpropSpec& spec);

// Why no gradient flows to `x`: "node 'Floor' (Floor, train.cc:12) has no gradient".
std::string explain_unconnected(const BackpropSpec& spec, const Output& x);

}  // namespace kiln
