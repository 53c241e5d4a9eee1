// Structured control flow. A region is a branch, or a loop's condition or body. Its owner is the
// If, Case or While node that has it as an attribute.
//
//   y = cond(p, [&] { return x * 2; }, [&] { return x; })
//
// makes one If node, with the inputs p and x, that owns two regions. The Mul is in the first, and x
// is a capture of both: a tensor from outside that the region's nodes refer to directly. A region's
// nodes are in the same store as all others, but only the owner gives their values to the outside.
//
// Every capture is among the owner's inputs, so a region is planned like any run: its parameters
// and captures are the feeds, and its results the fetches.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln {

struct Region : AttrObject, std::enable_shared_from_this<Region> {
  static constexpr int kMaxDepth = 100;

  // A tensor from outside, and the input of the owner that brings it in. All aliases of a variable
  // that the owner writes come through one input.
  struct Capture {
    Edge edge;
    int input = 0;
    bool written = false;  // Whether this region writes it.
  };

  const Region* parent = nullptr;
  int depth = 1;
  int position = 0;  // Among its owner's regions.
  bool in_scratch = false;
  bool is_condition = false;  // Of a loop. Its result is none of the owner's outputs.
  // Its own, without those of regions inside it. A gradient may add more, under the store's lock.
  std::vector<const Node*> nodes;
  std::vector<Edge> params;
  std::vector<Capture> captures;
  std::vector<Edge> results;
  std::vector<const Node*> effects;  // These run though no result needs them.

  // While the gradient of the region `forward` is being built here: gives, for a tensor of that
  // region, the tensor here that has the value which it had in the forward pass.
  const Region* forward = nullptr;
  std::function<Edge(Edge)> forward_value;

  std::string describe() const override { return "region"; }
  std::size_t bytes() const override {
    return sizeof(Region) + ((nodes.size() + effects.size()) * sizeof(void*)) +
           ((params.size() + results.size()) * sizeof(Edge)) + (captures.size() * sizeof(Capture));
  }
};

// A tape lists the value that `edge`, a tensor inside a region, had each time the region ran: once
// for each iteration of a loop, and at most once for a branch. The backward pass reads it.
//
// A gradient cannot change the owner, which is already in the graph. So the tape is a node of its
// own, with Traits::is_tape, this attribute, and a control edge from the owner. Only in a run that
// needs that node does the planner make the owner record the values, as a further output.
struct Tape : AttrObject {
  static constexpr const char* kAttr = "tape";

  const Node* owner = nullptr;
  Edge edge;

  std::size_t bytes() const override { return sizeof(Tape); }
};

// The attribute by which the planner tells an owner what to record. It has one more output for
// each.
struct TapedEdges : AttrObject {
  static constexpr const char* kAttr = "taped_edges";

  std::vector<Edge> edges;

  std::size_t bytes() const override { return sizeof(TapedEdges) + (edges.size() * sizeof(Edge)); }
};

// The regions of an If (then, else), a Case, or a While (cond, body); none for any other op.
std::vector<std::shared_ptr<const Region>> regions_of(const OpDef& op, const Attrs& attrs);

// Whether code in `region` (null for the top level) may use a node that is in `other`.
inline bool can_see(const Region* region, const Region* other) {
  while (region != nullptr && region != other) region = region->parent;
  return region == other;
}

// `edge`, or what stands for it if it is in a region whose gradient `region` is a part of.
inline Edge as_seen_from(const Region* region, Edge edge) {
  for (; region != nullptr && edge.node->region != nullptr; region = region->parent) {
    if (region->forward == edge.node->region) return region->forward_value(edge);
  }
  return edge;
}

}  // namespace kiln
