#include "runtime/graph/node.h"

#include "runtime/base/error_access.h"
#include "runtime/graph/origin.h"
#include "runtime/graph/unrunnable.h"

namespace kiln {

std::string Edge::name() const {
  return index == kWholeNode ? node->name : cat(node->name, ":", index);
}

Location Node::location() const { return origin->location; }
const std::string* Node::source() const { return origin->source; }

std::string Node::describe() const {
  const std::string place = source() != nullptr ? "from " + *source() : location().to_string();
  return printable(cat("node '", name, "' (", op->name, ", ", place, ")"));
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

std::vector<int> written_inputs(const Node& node) {
  const std::vector<Param>& params = node.op->inputs;
  std::vector<int> written =
      updated_inputs(*node.op, node.attrs, static_cast<int>(node.inputs.size()));
  for (int i = 0; i < std::ssize(params); ++i) {
    if (params[i].use == Param::Use::kOverwritten) written.push_back(i);
  }
  return written;
}

Attrs derived_attrs(const Node& node) {
  std::vector<const TensorInfo*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Edge& input : node.inputs) inputs.push_back(&input.info());
  return derived_attrs(*node.op, inputs);
}

void name_node_in(Error& error, const Node* node) {
  if (node == nullptr || ErrorAccess::names_node(error)) return;
  error.add_context(node->describe());
  ErrorAccess::names_node(error) = true;
}

const std::string& unsupported_reason(const Node& node) { return why_unrunnable(node).reason; }

}  // namespace kiln
