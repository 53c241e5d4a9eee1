#include "io/model/main_op.h"

#include "io/tensorflow/export/needed_nodes.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/node.h"

namespace kiln::io {
namespace {

std::string main_op_name(const tf::MetaGraphDef& meta) {
  for (const auto& signature : meta.signature_def()) {
    const auto& outputs = signature.value().outputs();
    if (signature.key() == "__saved_model_init_op" && !outputs.empty()) {
      return outputs[0].value().name();
    }
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op"}) {
    for (const auto& collection : meta.collection_def()) {
      const auto& names = collection.value().node_list().value();
      if (collection.key() == key && !names.empty()) return names[0];
    }
  }
  return {};
}

}  // namespace

std::string main_op_warning(const tf::MetaGraphDef& meta, const NodesByName& nodes,
                            const SaverSpec& saver) {
  const std::string name = main_op_name(meta);
  const Edge main_op = find_edge(nodes, name);
  if (main_op.node == nullptr) return {};
  HashSet<const Node*> written;
  for (const Node* node : needed_nodes({main_op})) {
    for (const int input : written_inputs(*node)) {
      written.insert(variable_behind(node->inputs[input]));
    }
  }
  std::vector<std::string> changed;
  for (const SavedVariable& saved : saver.variables) {
    const Node* variable = HandleAccess::resolve(saved.variable).edge.node;
    if (written.contains(variable)) changed.push_back(variable->name);
  }
  if (changed.empty()) return {};
  return cat("Kiln does not run the SavedModel's main op ", quote(name), ", which changes ",
             list_some(changed), ". For TensorFlow's values, run it once after restoring.");
}

}  // namespace kiln::io
