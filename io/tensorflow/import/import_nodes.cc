#include "io/tensorflow/import/import_nodes.h"

#include "io/tensorflow/import/functions.h"
#include "io/tensorflow/import/lifter.h"

namespace kiln::io {

NodesByName import_nodes(Change& change, NodeDefs& nodes, const NodeImport& import) {
  const std::size_t first_node = change.store().node_count();
  NodeAdder adder(change, nodes, import);
  Functions functions(adder);
  NodeList list(nodes, adder, import.bindings, functions.implied_bytes());
  functions.check_calls(nodes);
  Lifter lifter(list, adder, functions);
  lifter.add_all();
  NodesByName added;
  added.reserve(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    if (const Node* node = lifter.named_node(i)) added.emplace(nodes[i].name(), node);
  }
  adder.name_other_nodes(change.store().nodes(first_node), added);
  return added;
}

Edge find_edge(const NodesByName& nodes, std::string_view name) {
  const TensorName parsed = TensorName::parse(name);
  const auto found = nodes.find(std::string(parsed.node));
  if (found == nodes.end()) return {};
  if (parsed.node == name) return {found->second, Edge::kWholeNode};
  return parsed.index < std::ssize(found->second->outputs) ? Edge{found->second, parsed.index}
                                                           : Edge{};
}

}  // namespace kiln::io
