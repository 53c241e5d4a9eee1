#pragma once

#include <vector>

#include "runtime/plan/node_index.h"
#include "runtime/plan/request.h"
#include "runtime/tensor/hash_table.h"

namespace kiln {

// The part of a graph that a request needs.
struct PrunedGraph {
  std::vector<const Node*> nodes;  // In the order they were built.
  NodeIndex places;                // In `nodes`.
  HashMap<Edge, int> fed;          // To the request's input.

  // Whether a control edge from `node` makes it run.
  bool follows_control(const Node* node, const Region* region) const;
};

// Takes time in proportion to what it keeps. Throws UnimplementedError, listing every op that Kiln
// cannot run, and InvalidArgumentError for a placeholder that is not fed.
PrunedGraph prune(const PlanRequest& request);

}  // namespace kiln
