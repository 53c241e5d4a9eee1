#include "node_table.h"

#include <utility>

namespace kiln::cli {
namespace {

std::uint32_t position_of(const Operation& operation) {
  return static_cast<std::uint32_t>(operation.position());
}

}  // namespace

NodeTable::NodeTable(const Graph& graph) {
  nodes_.reserve(graph.node_count());
  for (Operation& operation : graph.get_operations()) {
    Node& node = nodes_.emplace_back();
    node.name = operation.name();
    node.op = *ops_.insert(operation.type()).first;
    for (const Output& input : operation.inputs()) {
      node.inputs.push_back({position_of(input.op()), input.index()});
    }
    for (const Operation& control : operation.control_inputs()) {
      node.inputs.push_back({position_of(control), Input::kControl});
    }
    node.bytes = static_cast<std::int64_t>(operation.bytes());
    node.position = position_of(operation);
    node.is_variable = operation.is_variable();
    node.runnable = operation.runnable();
    node.operation = std::move(operation);
  }
}

Nodes NodeTable::all() const {
  Nodes nodes;
  nodes.reserve(nodes_.size());
  for (const Node& node : nodes_) nodes.push_back(&node);
  return nodes;
}

Nodes NodeTable::select(const std::vector<Operation>& operations) const {
  Nodes nodes;
  nodes.reserve(operations.size());
  for (const Operation& operation : operations) nodes.push_back(&nodes_[operation.position()]);
  return nodes;
}

}  // namespace kiln::cli
