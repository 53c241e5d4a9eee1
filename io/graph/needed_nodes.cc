#include "io/graph/needed_nodes.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "io/graph/back_edges.h"

namespace kiln::io {

std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots,
                                      const std::vector<Edge>& fed) {
  const absl::flat_hash_set<Edge> given(fed.begin(), fed.end());
  absl::flat_hash_set<const Node*> seen;
  std::vector<const Node*> needed;
  for (std::vector<Edge> pending = roots; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    if (given.contains(edge) || !seen.insert(edge.node).second) continue;
    needed.push_back(edge.node);
    for (const Edge& input : inputs_with_back_edges(*edge.node)) pending.push_back(input);
    for (const Node* control : edge.node->controls) pending.push_back({control, Edge::kWholeNode});
  }
  std::ranges::sort(needed, {}, &Node::serial);
  return needed;
}

}  // namespace kiln::io
