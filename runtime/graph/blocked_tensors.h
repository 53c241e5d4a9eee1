// Which tensors a run can still compute, in a graph that has nodes which Kiln cannot run.
//
// A tensor is blocked if no run can compute it, even one that feeds the blocked tensors before it.
// Say that Kiln lacks the first two ops here:
//
//     text = ReadFile(path)        blocked, and cannot be fed, as it is a string
//     image = DecodeJpeg(text)     blocked, but can be fed: it is a way past
//     scores = Conv2D(image, w)    not blocked, since a run can feed `image`
//
// One pass in the order of building decides it. An on-demand node (see on_demand.h) is decided for
// each output apart, since a run computes only those that it needs.
#pragma once

#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/graph_store.h"
#include "runtime/graph/needed_nodes.h"

namespace kiln {

// Whether a run may name the tensor as a feed or a fetch.
bool can_feed_or_fetch(const Edge& edge);

// The store's nodes in the order of building; for a scratch, after those of its graph.
std::vector<const Node*> nodes_with_graph(const GraphStore& store);

class BlockedTensors {
 public:
  // For a scratch, this covers its graph too.
  explicit BlockedTensors(const GraphStore& store);

  // Takes a whole node too. A branch's result is blocked only if every branch blocks it.
  bool contains(const Edge& edge) const { return blocked_.contains(edge); }

  // What `query` needs if it also feeds every blocked tensor that can be fed, and gives up its
  // blocked fetches and targets. The result's `used_feeds` tell which of those feeds matter.
  PrunedGraph needs_when_fed_past(RunQuery query) const;

 private:
  void decide(const Node& node);
  bool can_have(const Edge& edge) const { return !contains(edge) || can_feed_or_fetch(edge); }
  bool can_have_inputs(const Node& node) const;
  bool can_wait_for(const std::vector<const Node*>& nodes) const;
  bool can_compute_on_demand(const Edge& output) const;
  bool can_compute_loop_value(const Edge& output) const;

  HashSet<Edge> blocked_;
};

}  // namespace kiln
