#include "runtime/session/resolved_spec.h"

#include <algorithm>
#include <utility>

#include "runtime/graph/handle_access.h"

namespace kiln {

ResolvedSpec::ResolvedSpec(const StepSpec& spec) {
  const auto edge_of = [this](const auto& handle) {
    const Resolved resolved = HandleAccess::resolve(handle);
    store = join_stores(std::move(store), resolved);
    return resolved.edge;
  };
  for (const Output& feed : spec.feeds) query.fed.insert({edge_of(feed), 0});
  for (const Output& fetch : spec.fetches) query.fetches.push_back(edge_of(fetch));
  for (const Operation& target : spec.targets) query.targets.push_back(edge_of(target).node);
}

std::vector<const Node*> working_nodes(const PrunedGraph& needs) {
  std::vector<const Node*> nodes(needs.nodes.size() + needs.inner_nodes.size());
  std::ranges::merge(needs.nodes, needs.inner_nodes, nodes.begin(), {}, &Node::serial,
                     &Node::serial);
  std::erase_if(nodes, [&](const Node* node) { return needs.is_idle(*node); });
  return nodes;
}

std::vector<Output> outputs_as_built(const std::shared_ptr<GraphStore>& store,
                                     std::vector<Edge> edges) {
  const auto order = [](const Edge& edge) { return std::pair(edge.node->serial, edge.index); };
  std::ranges::sort(edges, {}, order);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  std::vector<Output> outputs;
  outputs.reserve(edges.size());
  for (const Edge& edge : edges) outputs.push_back(HandleAccess::output(store, edge));
  return outputs;
}

}  // namespace kiln
