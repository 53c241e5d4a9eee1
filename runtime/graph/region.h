#pragma once

#include <cstddef>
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
  // that the region writes come through one input.
  struct Capture {
    Edge edge;
    int input = 0;
  };

  const Region* parent = nullptr;
  int depth = 1;
  std::vector<const Node*> nodes;  // Its own, without those of regions inside it.
  std::vector<Edge> params;
  std::vector<Capture> captures;
  std::vector<Edge> results;
  std::vector<const Node*> effects;  // These run though no result needs them.

  std::size_t bytes() const override {
    return sizeof(Region) + (nodes.size() + effects.size()) * sizeof(void*) +
           (params.size() + results.size()) * sizeof(Edge) + captures.size() * sizeof(Capture);
  }
};

// Whether code in `region` (null for the top level) may use a node that is in `other`.
inline bool can_see(const Region* region, const Region* other) {
  while (region != nullptr && region != other) region = region->parent;
  return region == other;
}

}  // namespace kiln
