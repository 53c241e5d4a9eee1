#include "io/model/imported_saver.h"

#include <algorithm>

#include "io/model/imported_keys.h"
#include "io/model/saved_tables.h"
#include "ops/extended/lookup/table_type.h"
#include "runtime/graph/handle_access.h"

namespace kiln::io {
namespace {

// Null for a variable that Kiln cannot hold, such as one of variants.
const Node* held_variable(const NodesByName& nodes, const std::string& name) {
  const Node* node = find_edge(nodes, name).node;
  return node != nullptr && node->op->traits.is_variable && !is_table(*node) ? node : nullptr;
}

std::vector<SavedVariable> held_variables(GraphStore& store, const NodesByName& nodes,
                                          const std::vector<FileVariable>& variables) {
  std::vector<SavedVariable> held;
  for (const auto& [name, stored] : variables) {
    const Node* node = held_variable(nodes, name);
    if (node == nullptr) continue;
    held.push_back({Variable(HandleAccess::output(store.shared_from_this(), {node, 0})), stored});
  }
  return held;
}

// Each mutable table once, however many nodes stand for it.
std::vector<SavedTable> held_tables(GraphStore& store, const NodesByName& nodes,
                                    const std::vector<FileTable>& tables) {
  std::vector<SavedTable> held;
  HashSet<const Node*> seen;
  HashSet<std::string> keys;
  for (const auto& [name, stored] : tables) {
    const Node* named = find_edge(nodes, name).node;
    const Node* table = named != nullptr ? table_behind({named, 0}) : nullptr;
    if (table == nullptr || type_of_table(*table).kind == TableKind::kStatic) continue;
    if (!seen.insert(table).second || !keys.insert(stored.keys).second) continue;
    held.push_back({Variable(HandleAccess::output(store.shared_from_this(), {table, 0})), stored});
  }
  return held;
}

// The file's saver under its new names, if TensorFlow could restore Kiln's checkpoints with it.
std::optional<tf::SaverDef> reusable_saver(tf::SaverDef saver, const NodesByName& nodes) {
  const Node* restore = find_edge(nodes, saver.restore_op_name()).node;
  if (saver.version() != tf::SaverDef::V2 || restore == nullptr || restore->op->name != "NoOp") {
    return std::nullopt;
  }
  saver.set_restore_op_name(restore->name);
  for (std::string* name :
       {saver.mutable_filename_tensor_name(), saver.mutable_save_tensor_name()}) {
    const Edge edge = find_edge(nodes, *name);
    if (edge.node == nullptr || edge.index == Edge::kWholeNode) return std::nullopt;
    *name = edge.name();
  }
  return saver;
}

// For the keys that the file's saver reads, and that `spec` does not write. Null if there are none.
std::shared_ptr<CarriedTensors> carried_tensors(std::set<std::string> keys, const SaverSpec& spec) {
  for (const SavedVariable& saved : spec.variables) {
    keys.erase(saved.stored.key);
    for (const std::string& alias : saved.stored.aliases) keys.erase(alias);
  }
  for (const SavedTable& saved : spec.tables) {
    keys.erase(saved.stored.keys);
    keys.erase(saved.stored.values);
    // An older object graph names both tensors by what their keys have in common.
    keys.erase(saved.stored.keys.substr(0, saved.stored.keys.rfind('-')));
  }
  if (spec.object_graph) keys.erase(std::string(kObjectGraphKey));
  return keys.empty() ? nullptr : std::make_shared<CarriedTensors>(std::move(keys));
}

std::string warning_of(const FileSaver& saver, const NodesByName& nodes) {
  std::vector<std::string> computed = saver.trace.computed;
  std::erase_if(computed,
                [&](const std::string& name) { return held_variable(nodes, name) == nullptr; });
  if (computed.empty()) return saver.warning;
  return cat("Kiln does not restore ", list_some(computed),
             ": the model's saver does not take the value straight from the checkpoint.");
}

KeysOfImport keys_to_record(const FileSaver& saver, const SaverSpec& spec,
                            const NodesByName& nodes) {
  KeysOfImport keys;
  for (const SavedTable& saved : spec.tables) {
    const std::string scope = is_object_key(saved.stored.keys) ? "" : spec.scope;
    keys.tables[&node_of(saved)] = {scope + saved.stored.keys, scope + saved.stored.values};
  }
  for (const auto& [name, stored] : saver.by_name) {
    const Node* node = held_variable(nodes, name);
    // A part that was renamed because its name was taken comes from a repeated import. It must not
    // get the key and the slice that the earlier import's part has.
    if (node == nullptr || stored.slice.empty() || node->name != spec.scope + name) continue;
    keys.stored[node] = {.key = spec.scope + stored.key, .slice = stored.slice};
  }
  if (!spec.object_graph || spec.variables.empty()) return keys;
  keys.object_graph = spec.object_graph;
  keys.carried = spec.carried;
  for (const SavedVariable& saved : spec.variables) {
    if (!is_object_key(saved.stored.key)) continue;
    keys.stored[HandleAccess::resolve(saved.variable).edge.node] = saved.stored;
  }
  return keys;
}

}  // namespace

SaverSpec import_saver(Change& change, const FileSaver& saver, const NodesByName& nodes,
                       const std::string& prefix, bool is_collected) {
  GraphStore& store = change.store();
  SaverSpec spec{.variables = held_variables(store, nodes, saver.trace.variables),
                 .tables = held_tables(store, nodes, saver.trace.tables),
                 .scope = prefix,
                 .restore_warning = warning_of(saver, nodes)};
  if (saver.trace.object_graph.empty()) {
    spec.by_name = held_variables(store, nodes, saver.by_name);
  } else {
    spec.object_graph = std::make_shared<const std::string>(saver.trace.object_graph);
  }
  spec.carried = carried_tensors(saver.trace.keys_read, spec);
  // A SavedModel's own saver would restore Keras's stand-ins in place of the weights.
  if (saver.def && saver.objects.empty()) spec.imported = reusable_saver(*saver.def, nodes);
  KeysOfImport keys = keys_to_record(saver, spec, nodes);
  keys.is_collected = is_collected;
  const bool has_keys = !keys.stored.empty() || !keys.tables.empty();
  if (has_keys && !store.is_scratch()) record_keys(change, std::move(keys));
  return spec;
}

}  // namespace kiln::io
