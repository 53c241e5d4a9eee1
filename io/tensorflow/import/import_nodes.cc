#include "io/tensorflow/import/import_nodes.h"

#include "io/tensorflow/import/functions.h"
#include "io/tensorflow/import/lifter.h"

namespace kiln::io {

NodesByName import_nodes(Change& change, NodeDefs& nodes, const NodeImport& import) {
  const std::size_t first_node = change.store().node_count();
  NodeAdder adder(change, nodes, import);
  Functions functions(adder);
  NodeList list(nodes, adder, import.bindings, functions.implied_bytes());
  list.add_weights(import.weights);
  functions.check_calls(nodes);
  Lifter lifter(list, adder, functions);
  lifter.add_all();
  const std::vector<const Node*> new_nodes = change.store().nodes(first_node);
  NodesByName added(change.store().shared_from_this(), new_nodes, import.prefix);
  for (int i = 0; i < nodes.size(); ++i) {
    const Node* node = lifter.named_node(i);
    if (node != nullptr && !added.kept_name(*node, nodes[i].name())) {
      added.list(nodes[i].name(), node);
    }
  }
  adder.list_renamed(new_nodes, added);
  return added;
}

Edge find_edge(const NodesByName& nodes, std::string_view name) {
  const TensorName parsed = TensorName::parse(name);
  const Node* node = nodes.find(parsed.node);
  if (node == nullptr) return {};
  if (parsed.node == name) return {node, Edge::kWholeNode};
  return parsed.index < std::ssize(node->outputs) ? Edge{node, parsed.index} : Edge{};
}

}  // namespace kiln::io
