// Building the gradient of a region.
//
// Say that a loop's body computes h = tanh(a). The gradient of Tanh needs h, but it is built in
// another region, the body of the backward loop. When it refers to h, GradientRegion adds a tape of
// h beside the forward loop (see Tape in runtime/graph/region.h), and gives it tape[iteration]
// instead.
#pragma once

#include <vector>

#include "ops/autodiff/gradient_context.h"
#include "ops/control/regions.h"
#include "runtime/base/hash_table.h"

namespace kiln {

// Marks an If, a Case or a While that computes a gradient.
inline constexpr const char* kIsGradient = "_kiln_gradient";

// A region for the gradient of `forward`. In it, gradient functions use the forward region's
// tensors as they would anywhere, and get the values that those had.
class GradientRegion {
 public:
  GradientRegion(Change& change, const Node& owner, const Region& forward);

  RegionBuilder& builder() { return builder_; }
  // Says which of the forward region's runs this is the gradient of. By default, the first.
  void set_iteration(const Output& iteration) { iteration_ = iteration; }

  // The gradients of the region's parameters, then of the op's inputs, given those of its results.
  // Each is empty where none flows, and `result_gradients` may be.
  struct Gradients {
    std::vector<Output> params;
    std::vector<Output> inputs;
  };
  Gradients differentiate(const GradientContext& context,
                          const std::vector<Output>& result_gradients);

 private:
  Edge forward_value(Edge edge);
  Edge skip_aliases(Edge edge) const;

  Change& change_;
  const Graph graph_;
  const Node& owner_;
  const Region& forward_;
  RegionBuilder builder_;
  Output iteration_;
  HashMap<Edge, Edge> forward_values_;
};

// A list, beside `owner`, of the value that `edge` had each time that its region ran.
Output add_tape(Change& change, const Node& owner, Edge edge);

// For each input of the op, whether the outputs that have a gradient may depend on it. An imported
// op may have other outputs that cannot run, and its gradient must leave those alone.
std::vector<bool> inputs_behind_gradients(const GradientContext& context, const Node& owner);

// Throws UnimplementedError if the node is itself a gradient.
const Node& differentiable_owner(const GradientContext& context);

}  // namespace kiln
