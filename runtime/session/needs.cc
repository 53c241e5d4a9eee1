#include "kiln/needs.h"

#include <map>
#include <utility>

#include "runtime/graph/blocked_tensors.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/resolved_spec.h"

namespace kiln {

std::vector<Operation> needed_operations(const StepSpec& run) {
  const ResolvedSpec spec(run);
  std::vector<Operation> operations;
  for (const Node* node : working_nodes(find_needs(spec.query))) {
    operations.push_back(HandleAccess::operation(spec.store, node));
  }
  return operations;
}

std::vector<MissingOp> missing_ops(const std::vector<Operation>& operations) {
  std::map<std::pair<std::string, std::string>, std::vector<Operation>> groups;
  for (const Operation& operation : operations) {
    const Resolved resolved = HandleAccess::resolve(operation);
    const Node& node = *resolved.edge.node;
    if (!node.runnable()) groups[{node.op->name, unsupported_reason(node)}].push_back(operation);
  }
  std::vector<MissingOp> missing;
  missing.reserve(groups.size());
  for (auto& [key, nodes] : groups) missing.push_back({key.first, key.second, std::move(nodes)});
  return missing;
}

std::vector<Output> feeds_past_missing_ops(const StepSpec& run) {
  const ResolvedSpec spec(run);
  if (!spec.store) return {};
  const PrunedGraph needs = BlockedTensors(*spec.store).needs_when_fed_past(spec.query);
  std::vector<Edge> feeds;
  for (const Edge& edge : needs.used_feeds) {
    if (!spec.query.fed.contains(edge)) feeds.push_back(edge);
  }
  return outputs_as_built(spec.store, std::move(feeds));
}

}  // namespace kiln
