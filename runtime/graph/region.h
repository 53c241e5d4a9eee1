#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/graph/node.h"

namespace kiln {

// A branch or a loop's body: the one structured form of control flow. Its nodes are in the same
// store as all others, marked with the region. They may use tensors from outside, but only the op
// that holds the region, as an attribute, gives their values to the outside.
//
// That op has every tensor that the region captures among its inputs, so a region is planned like
// any run: parameters and captures are its feeds, and results its fetches.
struct Region : AttrObject, std::enable_shared_from_this<Region> {
  static constexpr int kMaxDepth = 100;

  // A tensor from outside, and the input of the op that brings it in. All aliases of a variable
  // that the op writes come through one input.
  struct Capture {
    Edge edge;
    int input = 0;
    bool written = false;  // Whether this region writes it.
  };

  const Region* parent = nullptr;
  int depth = 1;
  int position = 0;  // Among its owner's regions.
  bool in_scratch = false;
  bool is_condition = false;  // Of a loop. Its result is none of the op's outputs.
  // Its own, without those of regions inside it. A gradient may add more, under the store's lock.
  std::vector<const Node*> nodes;
  std::vector<Edge> params;
  std::vector<Capture> captures;
  std::vector<Edge> results;
  std::vector<const Node*> effects;  // These run though no result needs them.

  // While the gradient of the region `forward` is being built here: what stands for its tensors.
  const Region* forward = nullptr;
  std::function<Edge(Edge)> recall;

  std::size_t bytes() const override {
    return sizeof(Region) + ((nodes.size() + effects.size()) * sizeof(void*)) +
           ((params.size() + results.size()) * sizeof(Edge)) + (captures.size() * sizeof(Capture));
  }
};

// The attribute "recalled" of a "_Tape" node, which is how a gradient looks into a region without
// changing it. The node stands beside `owner`, with a control edge from it. Its output is a tensor
// list with the value that `edge` had each time its region ran: none or one for a branch. Only a
// run that needs the node makes `owner` keep these.
struct Tape : AttrObject {
  static constexpr const char* kAttr = "recalled";

  const Node* owner = nullptr;
  Edge edge;

  std::size_t bytes() const override { return sizeof(Tape); }
};

// The attribute "recalls" that the planner gives such a owner. It has one more output for each.
struct TapedEdges : AttrObject {
  static constexpr const char* kAttr = "recalls";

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
    if (region->forward == edge.node->region) return region->recall(edge);
  }
  return edge;
}

}  // namespace kiln
