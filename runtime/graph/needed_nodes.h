// The walk from a run's fetches and targets back to the nodes that they need. It stops at a feed:
//
//   x -> a -> b -> c       Fetching c with b fed needs only c. Fetching c and d needs x, a and d
//   too.
//         '-> d
#pragma once

#include <vector>

#include "runtime/base/flat_map.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/node_index.h"

namespace kiln {

// What a run, or one call of a region, is given and asked for.
struct RunQuery {
  FlatMap<Edge, int> fed{};  // Each with a number of the caller's choice.
  std::vector<Edge> fetches{};
  std::vector<const Node*> targets{};
  const Region* region = nullptr;
  HashSet<const Node*> already_run{};  // A control edge from one of these does not run it again.
};

// The part of a graph that a query needs. See runtime/graph/on_demand.h for nodes that are needed
// in part.
struct PrunedGraph {
  std::vector<const Node*> nodes;    // Of the query's region, in the order they were built.
  NodeIndex places;                  // In `nodes`.
  FlatMap<Edge, int> fed;            // As in the query.
  HashSet<const Node*> already_run;  // Likewise.
  NodeIndex fed_nodes;               // For a quick test that rules most edges out.
  FlatSet<Edge> used_feeds;
  std::vector<const Node*> inner_nodes;  // In the regions of on-demand nodes.
  HashSet<const Node*> started;          // The on-demand nodes that compute anything.
  FlatSet<Edge> demanded;                // Their outputs that are computed.
  HashSet<const Node*> skipped;          // Assertions; see fed_past.h.

  // The number that the query gives the tensor, or null if it is not fed.
  const int* feed_of(const Edge& edge) const;
  // Whether a control edge from `node` makes it run.
  bool follows_control(const Node* node, const Region* region) const;
  // Whether one of the nodes only passes its control inputs on.
  bool is_idle(const Node& node) const;
  // Whether the run feeds or computes the tensor.
  bool has(const Edge& edge) const;
};

// Whether the node is a branch or a loop that may do more than compute its outputs.
bool holds_effects(const Node& node);

// Takes time in proportion to what it finds.
PrunedGraph find_needs(RunQuery query);

// The nodes that one call of the region runs for these tensors, and for its effects.
PrunedGraph nodes_run_for(const Region& region, std::vector<Edge> fetches);
// Whether running the node a second time would give other results, or change anything.
bool has_effects_or_draws(const Node& node);

// For some outputs of an on-demand branch or loop: the other outputs that they need (`demanded`),
// and the inputs (`used_feeds`). It looks no further.
PrunedGraph find_needs_within(const Node& owner, const std::vector<Edge>& outputs);

}  // namespace kiln
