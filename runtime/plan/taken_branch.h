// A branch whose selector is known while the run is planned. The pass specialize puts the region
// that it takes in its place, so that the ops inside and outside can fuse.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "runtime/graph/needed_nodes.h"
#include "runtime/plan/request.h"

namespace kiln {

// The OpDef::data of an op that runs one of its regions: which, for this value of its input 0.
using ChooseRegion = std::size_t (*)(const Tensor& selector, std::size_t region_count);

struct TakenBranch {
  PlanRequest request;  // Without inputs: `graph.fed` has the owner's input for each capture.
  PrunedGraph graph;
};

// Empty if the op is no branch, or must stay one: if the run tapes it, or the region writes a
// variable. `attrs` are those for this run. Throws if the region has a node that cannot run.
std::optional<TakenBranch> taken_branch(const OpDef& op, const Attrs& attrs, const Tensor& selector,
                                        bool allows_file_ops);

}  // namespace kiln
