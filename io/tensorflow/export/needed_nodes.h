// The part of a graph that an export must hold.
#pragma once

#include <vector>

#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln::io {

// `roots` and all that they depend on, loops included. In the graph's order.
std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots);

// The same, but without the results of imported calls, and the reads in them, that nothing uses.
class UsedPart {
 public:
  explicit UsedPart(const std::vector<Edge>& roots);

  const std::vector<const Node*>& nodes() const { return nodes_; }
  // Whether only the node's control inputs are left.
  bool is_idle(const Node& node) const;
  // A call's unused results repeat a used one, so that the others keep their numbers.
  std::vector<Edge> inputs_of(const Node& node) const;

 private:
  HashSet<Edge> used_;  // Of the nodes that can be cut down.
  std::vector<const Node*> nodes_;
};

}  // namespace kiln::io
