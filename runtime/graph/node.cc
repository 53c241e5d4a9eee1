#include "runtime/graph/node.h"

#include "runtime/graph/unrunnable.h"

namespace kiln {

std::string Edge::name() const {
  return index == kWholeNode ? node->name : cat(node->name, ":", index);
}

std::string Node::describe() const {
  const std::string origin = source != nullptr ? "from " + *source : location.to_string();
  return printable(cat("node '", name, "' (", op->name, ", ", origin, ")"));
}

const Node* variable_behind(Edge edge) {
  while (true) {
    const Traits& traits = edge.node->op->traits;
    if (traits.is_variable) return edge.node;
    if (traits.feedable || (!traits.forwards_inputs && !traits.returns_variable)) return nullptr;
    const auto input = static_cast<std::size_t>(traits.forwards_inputs ? edge.index : 0);
    if (input >= edge.node->inputs.size()) return nullptr;
    edge = edge.node->inputs[input];
  }
}

const std::string& unsupported_reason(const Node& node) { return why_unrunnable(node).reason; }

}  // namespace kiln
