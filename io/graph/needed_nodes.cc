#include "io/graph/needed_nodes.h"

#include <algorithm>

#include "io/graph/back_edges.h"
#include "ops/control/regions.h"
#include "runtime/tensor/hash_table.h"

namespace kiln::io {
namespace {

void add_needs_in_regions(const Node& node, std::vector<Edge>& pending) {
  for (const auto& region : regions_of(*node.op, node.attrs)) {
    pending.insert(pending.end(), region->results.begin(), region->results.end());
    for (const Node* effect : region->effects) pending.push_back({effect, Edge::kWholeNode});
  }
  if (node.runnable() && node.op->name == "_Recall") {
    pending.push_back(node.attrs.get_object<Recalled>(Recalled::kAttr)->edge);
  }
}

}  // namespace

std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots,
                                      const std::vector<Edge>& fed) {
  const HashSet<Edge> given(fed.begin(), fed.end());
  HashSet<const Node*> seen;
  std::vector<const Node*> needed;
  for (std::vector<Edge> pending = roots; !pending.empty();) {
    const Edge edge = pending.back();
    pending.pop_back();
    if (given.contains(edge) || !seen.insert(edge.node).second) continue;
    needed.push_back(edge.node);
    for (const Edge& input : inputs_with_back_edges(*edge.node)) pending.push_back(input);
    add_needs_in_regions(*edge.node, pending);
    for (const Node* control : edge.node->controls) pending.push_back({control, Edge::kWholeNode});
  }
  std::ranges::sort(needed, {}, &Node::serial);
  return needed;
}

}  // namespace kiln::io
