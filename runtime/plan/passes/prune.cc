// Finds the nodes that the request needs (see runtime/graph/needed_nodes.h), and refuses the run if
// any of them cannot run: UnimplementedError lists every op that Kiln lacks, and
// InvalidArgumentError names an invalid node or a placeholder that is not fed.
#include <algorithm>
#include <map>

#include "runtime/base/error_access.h"
#include "runtime/graph/unrunnable.h"
#include "runtime/plan/passes/passes.h"

namespace kiln {
namespace {

void refuse_unrunnable(const PrunedGraph& graph) {
  std::map<std::string, std::vector<const Node*>> by_op;
  const Node* invalid = nullptr;
  for (const Node* node : graph.nodes) {
    if (node->runnable() || graph.is_idle(*node)) continue;
    const auto& [reason, fault] = why_unrunnable(*node);
    if (fault.empty()) {
      by_op[cat(node->op->name, reason.empty() ? "" : " ", reason)].push_back(node);
    } else if (invalid == nullptr) {
      invalid = node;
    }
  }
  if (invalid != nullptr) {
    InvalidArgumentError error(why_unrunnable(*invalid).fault);
    ErrorAccess::names_node(error) = true;
    throw InvalidArgumentError(error);
  }
  if (by_op.empty()) return;
  std::string message = "The run needs ops that Kiln cannot run:";
  for (const auto& [op, users] : by_op) {
    message += cat("\n  ", printable(op), ": ", users.front()->describe());
    if (users.size() > 1) message += cat(" and ", users.size() - 1, " more");
  }
  // A node without outputs is there for its effect, and no tensor need come after it.
  const auto has_outputs = [](const auto& entry) { return !entry.second.front()->outputs.empty(); };
  if (std::ranges::any_of(by_op, has_outputs)) {
    message += "\nFeed a tensor that comes after them, and they are left out.";
  }
  throw UnimplementedError(message);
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

void passes::prune(Compilation& compilation) {
  const PlanRequest& request = *compilation.request;
  RunQuery query{.fetches = request.fetches, .targets = request.targets, .region = request.region};
  for (int i = 0; i < std::ssize(request.inputs); ++i) {
    for (const Edge& edge : request.inputs[i].edges) query.fed[edge] = i;
  }
  compilation.needed = find_needs(std::move(query));
  refuse_unrunnable(compilation.needed);
  refuse_unfed(compilation.needed.nodes);
}

}  // namespace kiln
