// Reverse-mode differentiation, for gradients(), optimizers and ops that differentiate a subgraph.
//
// It finds the nodes on a path from an x to a y, and visits them newest first. At each, it sums the
// gradients that the consumers gave the node's outputs, and calls the op's gradient function.
// For y = a * x + x:
//   1. y starts with a gradient of ones, g.
//   2. The addition gives g to the product, and g to x.
//   3. The product gives g * a to x. It builds nothing for a, which does not depend on an x.
//   4. The gradient of x is the sum of its two parts, g + g * a.
//
// A backward loop keeps a running sum for each tensor that the body captures. Backpropagation hands
// that sum down to the branches and loops inside, which add to it and hand it back. So a branch
// that is not taken, or a read of one slice, does not cost a tensor of zeros in each iteration.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/autodiff/accumulate.h"
#include "runtime/graph/node.h"

namespace kiln {

// Whether a tensor of this dtype has a gradient: floats and complex numbers do.
constexpr bool is_differentiable(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

struct BackpropSpec {
  std::vector<Output> ys{};
  std::vector<Output> grad_ys{};  // As in GradientOptions.
  std::vector<Output> xs{};
  std::vector<Output> stops{};  // No gradient flows from these to the inputs of their nodes.
  // Only for the gradient of a branch or a loop: one for each x, which may be empty. A dense result
  // includes its x's running sum, and rows stay beside it as they are.
  std::vector<Output> running_sums{};
};

// The context that backpropagate() gives to gradient functions.
class BackpropContext : public GradientContext {
 public:
  using GradientContext::GradientContext;

  static BackpropContext& of(GradientContext& context) {
    return static_cast<BackpropContext&>(context);
  }

  // By input, for those that have one. A function may replace a sum with one that includes a term
  // of the input's gradient, in place of giving that term to set().
  std::map<int, Output> running_sums;
};

// The input that gets the gradient of `edge` as it is, as for an Identity; no node if there is
// none.
Edge passes_gradient_to(Edge edge, const OpRegistry& ops);

// Adds to `graph` the gradient for each of the xs, which is empty where none flows. Call it inside
// a Composite that has all of the spec's tensors as its inputs.
std::vector<Gradient> backpropagate(const Graph& graph, const BackpropSpec& spec);

// Why no gradient flows to `x`: "node 'Floor' (Floor, train.cc:12) has no gradient".
std::string explain_unconnected(const BackpropSpec& spec, const Output& x);

}  // namespace kiln
