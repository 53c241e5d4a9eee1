// The walk behind gradients(), for optimizers and for ops that differentiate a subgraph.
#pragma once

#include <string>
#include <vector>

#include "ops/autodiff/accumulate.h"

namespace kiln {

struct BackpropSpec {
  std::vector<Output> ys{};
  std::vector<Output> grad_ys{};  // As in GradientOptions.
  std::vector<Output> xs{};
  std::vector<Output> stops{};  // The walk does not look behind these.
};

// Adds to `graph` the gradient for each of the xs, which is empty where none flows. Call it inside
// a Composite that has all of the spec's tensors as its inputs.
std::vector<Gradient> backpropagate(const Graph& graph, const BackpropSpec& spec);

// Why no gradient flows to `x`: "node 'Floor' (Floor, train.cc:12) has no gradient".
std::string explain_unconnected(const BackpropSpec& spec, const Output& x);

}  // namespace kiln
