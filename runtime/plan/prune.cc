#include "runtime/plan/prune.h"

#include <algorithm>
#include <map>

namespace kiln {
namespace {

void refuse_unsupported(const std::vector<const Node*>& nodes) {
  std::map<std::string, std::vector<const Node*>> by_op;
  for (const Node* node : nodes) {
    if (node->runnable()) continue;
    const std::string& reason = unsupported_reason(*node);
    by_op[cat(node->op->name, reason.empty() ? "" : " ", reason)].push_back(node);
  }
  if (by_op.empty()) return;
  std::string message = "The run needs ops that Kiln cannot run:";
  for (const auto& [op, users] : by_op) {
    message += cat("\n  ", printable(op), ": ", users.front()->describe());
    if (users.size() > 1) message += cat(" and ", users.size() - 1, " more");
  }
  throw UnimplementedError(message +
                           "\nFeed a tensor that comes after them, and they are left out.");
}

void refuse_unfed(const std::vector<const Node*>& nodes) {
  std::string message;
  for (const Node* node : nodes) {
    if (!node->op->traits.feedable || !node->inputs.empty()) continue;
    const TensorInfo& info = *node->outputs.front();
    message += cat(message.empty() ? "" : "\n", "You must feed a value for placeholder tensor '",
                   printable(node->name), "' with dtype ", info.dtype, " and shape ", info.shape,
                   ": ", node->describe());
  }
  require(message.empty(), message);
}

}  // namespace

bool PrunedGraph::follows_control(const Node* node, const Region* region) const {
  // An edge from outside a region is on the op that holds the region.
  if (node->region != region) return false;
  for (int i = 0; i < std::ssize(node->outputs); ++i) {
    if (!fed.contains(Edge{node, i})) return true;
  }
  return node->outputs.empty();
}

PrunedGraph prune(const PlanRequest& request) {
  PrunedGraph graph;
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    for (const Edge& edge : request.inputs[i].edges) graph.fed[edge] = i;
  }
  std::vector<std::pair<std::uint64_t, const Node*>> found;  // With their serial numbers.
  const auto need = [&](const Node* node) {
    if (std::exchange(graph.places[node], 0) != NodeIndex::kNone) return;
    if (node->region != request.region) {
      fail(node->describe(),
           " is in a branch or a loop's body, so only the op that holds it can run it");
    }
    found.emplace_back(node->serial, node);
  };
  for (const Edge& edge : request.fetches) {
    if (!graph.fed.contains(edge)) need(edge.node);
  }
  for (const Node* target : request.targets) {
    if (graph.follows_control(target, target->region)) need(target);
  }
  for (std::size_t next = 0; next < found.size();) {
    const Node* node = found[next++].second;
    for (const Edge& edge : node->inputs) {
      if (!graph.fed.contains(edge)) need(edge.node);
    }
    for (const Node* control : node->controls) {
      if (graph.follows_control(control, request.region)) need(control);
    }
  }
  std::sort(found.rbegin(), found.rend());  // From that end they are nearly in order.
  graph.nodes.reserve(found.size());
  for (auto entry = found.rbegin(); entry != found.rend(); ++entry) {
    graph.places[entry->second] = static_cast<std::uint32_t>(graph.nodes.size());
    graph.nodes.push_back(entry->second);
  }
  refuse_unsupported(graph.nodes);
  refuse_unfed(graph.nodes);
  return graph;
}

}  // namespace kiln
