// Building the gradient of a region.
//
// Say that a loop's body computes h = tanh(a). The gradient of Tanh needs h, but it is built in
// another region, the body of the backward loop. When it refers to h, GradientRegion adds a tape of
// h beside the forward loop (see Tape in runtime/graph/region.h), and gives it tape[iteration]
// instead.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/autodiff/accumulate.h"
#include "ops/control/regions.h"
#include "runtime/base/function_ref.h"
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

  struct Gradients {
    std::vector<Output> params;  // Each is empty where none flows.
    // By input of the owner, for those that get any. The dense part includes the running sum.
    std::map<int, Gradient> inputs;
  };
  // `result_gradients` is empty where a result has none. `params` are those to differentiate by;
  // `unchanged` are the indices of others, which count as captures. `running_sum` gives an input's,
  // or nothing.
  Gradients differentiate(const GradientContext& context,
                          const std::vector<Output>& result_gradients,
                          FunctionRef<Output(int input)> running_sum,
                          const std::vector<Output>& params = {},
                          const std::vector<int>& unchanged = {});

 private:
  Edge forward_value(Edge edge);
  Edge skip_aliases(Edge edge) const;
  Output element_shape(const Shape& shape);
  Output seen_here(const Output& tensor);

  Change& change_;
  const Graph graph_;
  const Node& owner_;
  const Region& forward_;
  RegionBuilder builder_;
  Output iteration_;
  HashMap<Edge, Edge> forward_values_;
  HashMap<std::string, Output> element_shapes_;
};

// Until the guard ends, nodes go into a region that has been finished; null is the top level.
ScopeGuard reopen(const Graph& graph, const Region* region);

// The shape of some rows of `tensor`, as an int32 vector whose first size is `count`.
Output shape_of_rows(const Output& tensor, int count);

// A list, beside `owner`, of the value that `edge` had each time that its region ran.
Output add_tape(Change& change, const Node& owner, Edge edge);

// For each input of the op, whether the outputs that have a gradient may depend on it. An imported
// op may have other outputs that cannot run, and its gradient must leave those alone.
std::vector<bool> inputs_behind_gradients(const GradientContext& context, const Node& owner);

// Throws UnimplementedError if the node is itself a gradient.
const Node& differentiable_owner(const GradientContext& context);

// The gradient functions of While, and of If and Case.
void differentiate_loop(GradientContext& context);
void differentiate_branches(GradientContext& context);

}  // namespace kiln
