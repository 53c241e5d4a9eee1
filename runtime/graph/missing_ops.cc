#include "runtime/graph/missing_ops.h"

#include <algorithm>
#include <map>

#include "runtime/base/error_access.h"
#include "runtime/graph/unrunnable.h"

namespace kiln {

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

}  // namespace kiln
