// What runs can compute in a graph that has nodes which Kiln cannot run.
#pragma once

#include <vector>

#include "runtime/graph/needed_nodes.h"
#include "tools/kiln/bloat.h"

namespace kiln::cli {

// Whether a run may name the tensor as a feed or a fetch.
bool can_feed_or_fetch(const Edge& edge);

// What a run needs. A root is a tensor to fetch, or a whole node to run.
PrunedGraph needs_of_run(const std::vector<Edge>& roots, const std::vector<Edge>& fed);

// A tensor is blocked if no run can compute it, even one that feeds the blocked tensors before it.
class Reach {
 public:
  // `nodes` are all of a graph's, in order.
  explicit Reach(const Nodes& nodes);

  // Takes a whole node too. A branch's result is blocked only if every branch blocks it.
  bool is_blocked(const Edge& edge) const { return blocked_.contains(edge); }
  // The blocked tensors that a run can feed, to get past them.
  const std::vector<Edge>& ways_past() const { return ways_past_; }

 private:
  bool can_have(const Edge& edge) const { return !is_blocked(edge) || can_feed_or_fetch(edge); }
  bool can_wait_for(const std::vector<const Node*>& nodes) const;
  bool can_compute(const Edge& output) const;
  bool can_compute_loop_value(const Edge& output) const;

  HashSet<Edge> blocked_;
  std::vector<Edge> ways_past_;
};

}  // namespace kiln::cli
