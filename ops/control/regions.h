// Building If, Case and While nodes, for the public builders, their gradients and the importer.
//
// The nodes hold their regions as attributes:
//   If     inputs: predicate, captures     "then_branch", "else_branch"
//   Case   inputs: index, captures         "branch_0" to "branch_<n>", and "branch_count"
//   While  inputs: loop values, captures   "cond", "body", whose parameters are the loop values
// "updated_inputs" lists the captured variables that a region writes. A While's outputs are its
// loop values alone.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kiln/scopes.h"
#include "runtime/graph/change.h"
#include "runtime/graph/region.h"

namespace kiln {

// From its construction until finish(), the nodes that this thread adds go into a new region. They
// may use any tensor from outside, a variable too, and may wait for any node outside.
class RegionBuilder {
 public:
  // Throws ResourceExhaustedError past Region::kMaxDepth.
  explicit RegionBuilder(Change& change);

  Region& region() const { return *region_; }
  // Adds a parameter: an "_Arg" node with the dtype and shape of `info`, a list if that is one. A
  // loop checks each new value against that shape. `name` is as in NodeSpec.
  Edge add_param(const TensorInfo& info, std::string_view name = {},
                 NodeSpec::Naming naming = NodeSpec::Naming::kInScope);
  // A result may be any tensor that the region can see. Only what the results and `effects` depend
  // on ever runs.
  std::shared_ptr<Region> finish(std::vector<Edge> results, std::vector<const Node*> effects = {});

 private:
  Change& change_;
  std::shared_ptr<Region> region_;
  std::unique_ptr<ScopeGuard> scope_;
};

// Each adds the node in the region that was open before its own were built. `spec` gives the name,
// control edges and source. A region belongs to one node.
const Node* add_if(Change& change, NodeSpec spec, Edge predicate,
                   const std::shared_ptr<Region>& then_branch,
                   const std::shared_ptr<Region>& else_branch);
// An index that is out of range runs the last branch.
const Node* add_case(Change& change, NodeSpec spec, Edge index,
                     const std::vector<std::shared_ptr<Region>>& branches);
// A Case or an If.
const Node* add_branches(Change& change, NodeSpec spec, bool is_case, Edge selector,
                         const std::vector<std::shared_ptr<Region>>& branches);
const Node* add_while(Change& change, NodeSpec spec, const std::vector<Edge>& initial_values,
                      const std::shared_ptr<Region>& cond, const std::shared_ptr<Region>& body);

}  // namespace kiln
