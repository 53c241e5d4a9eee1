#include "io/model/collections.h"

#include <algorithm>
#include <array>
#include <map>

#include "io/model/imported_keys.h"
#include "io/tensorflow/checkpoint/slice.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/tables.h"

namespace kiln::io {
namespace {

// Whether TensorFlow expects VariableDefs in the collection. If it held names, TensorFlow would
// load them as plain tensors, not variables.
bool holds_variables(std::string_view collection) {
  constexpr auto kNames =
      std::to_array<std::string_view>({collections::kGlobalVariables, collections::kLocalVariables,
                                       collections::kTrainableVariables, collections::kGlobalStep,
                                       "model_variables", "moving_average_variables"});
  return std::ranges::find(kNames, collection) != kNames.end();
}

Edge find_tensor(const NodesByName& nodes, std::string_view name) {
  Edge edge = find_edge(nodes, name);
  if (edge.node == nullptr || edge.node->outputs.empty()) return {};
  edge.index = std::max(edge.index, 0);
  return edge;
}

// Null for a variable that Kiln cannot hold, such as one of variants.
const Node* find_variable(const NodesByName& nodes, std::string_view name) {
  const Edge edge = find_tensor(nodes, name);
  return edge.node != nullptr && table_behind(edge) == nullptr ? variable_behind(edge) : nullptr;
}

class CollectionImporter {
 public:
  CollectionImporter(Change& change, const NodesByName& nodes) : change_(change), nodes_(nodes) {}

  void add(const std::string& name, const tf::CollectionDef& collection) {
    for (const std::string& item : collection.node_list().value()) {
      if (holds_variables(name)) {
        add_variable(name, {.node = find_variable(nodes_, item)});
      } else if (const Edge edge = find_edge(nodes_, item); edge.node != nullptr) {
        change_.add_to_collection(name, edge);
      }
    }
    for (const std::string& item : collection.bytes_list().value()) {
      tf::VariableDef def;
      if (!def.ParseFromString(item)) continue;
      add_variable(name, {.node = find_variable(nodes_, def.variable_name()),
                          .initializer = find_edge(nodes_, def.initializer_name()).node,
                          .initial_value = find_tensor(nodes_, def.initial_value_name()),
                          .snapshot = find_tensor(nodes_, def.snapshot_name())});
    }
  }

  void finish() {
    for (const auto& [node, record] : records_) change_.record_variable(record);
  }

 private:
  void add_variable(const std::string& collection, VariableRecord record) {
    if (record.node == nullptr) return;
    // Older files do not name the initial value.
    if (record.initial_value.node == nullptr && record.initializer != nullptr &&
        record.initializer->inputs.size() == 2) {
      record.initial_value = record.initializer->inputs[1];
    }
    VariableRecord& known = records_.try_emplace(record.node, record).first->second;
    known.trainable |= collection == collections::kTrainableVariables;
    // Several of the file's variables may be one, by their shared name. It is trained once.
    if (collected_.emplace(collection, record.node).second) {
      change_.add_to_collection(collection, {record.node, 0});
    }
  }

  Change& change_;
  const NodesByName& nodes_;
  HashMap<const Node*, VariableRecord> records_;
  HashSet<std::pair<std::string, const Node*>> collected_;
};

// TensorFlow needs an initializer and a snapshot, so the file gets those that the graph lacks.
std::string variable_def(const VariableRecord& record, const StoredAs* stored,
                         GraphWriter& writer) {
  const Edge variable{record.node, 0};
  const std::string& name = record.node->name;
  tf::VariableDef def;
  def.set_variable_name(variable.name());
  def.set_is_resource(is_resource(variable));
  def.set_trainable(record.trainable);
  if (stored != nullptr && !stored->slice.empty()) {
    Slice::parse(stored->slice).to_proto(*def.mutable_save_slice_info_def());
    def.mutable_save_slice_info_def()->set_full_name(stored->key);
  }
  def.set_initializer_name(record.initializer != nullptr
                               ? record.initializer->name
                               : writer.add(name + "/no_initializer", "NoOp").name());
  if (record.initial_value.node != nullptr) def.set_initial_value_name(record.initial_value.name());
  if (record.snapshot.node != nullptr) {
    def.set_snapshot_name(record.snapshot.name());
  } else if (is_resource(variable)) {
    def.set_snapshot_name(writer.value_of(variable, name + "/Read") + ":0");
  } else {
    const Attrs attrs = {{"T", variable.info().dtype}};
    def.set_snapshot_name(writer.add(name + "/read", "Identity", {name}, attrs).name() + ":0");
  }
  return def.SerializeAsString();
}

}  // namespace

void import_collections(Change& change, const tf::MetaGraphDef& meta, const NodesByName& nodes) {
  CollectionImporter importer(change, nodes);
  for (const auto& entry : meta.collection_def()) importer.add(entry.key(), entry.value());
  importer.finish();
}

void export_collections(const GraphStore& store, GraphWriter& writer, tf::MetaGraphDef& meta) {
  const auto is_variable = [](const Edge& item) { return item.node->op->traits.is_variable; };
  HashMap<const Node*, std::string> variable_defs;
  const auto imported = imported_keys(store);
  for (const std::string& name : store.collection_names()) {
    const std::vector<Edge> items = store.collection(name);
    if (items.empty()) continue;
    auto& entry = *meta.add_collection_def();
    entry.set_key(name);
    tf::CollectionDef& collection = *entry.mutable_value();
    const bool as_variables = holds_variables(name) && std::ranges::all_of(items, is_variable);
    for (const Edge& item : items) {
      if (!as_variables) {
        collection.mutable_node_list()->add_value(item.index == Edge::kWholeNode ? item.node->name
                                                                                 : item.name());
        continue;
      }
      std::string& def = variable_defs[item.node];
      if (def.empty()) {
        def = variable_def(store.variable_record(item.node), imported->find(item.node), writer);
      }
      collection.mutable_bytes_list()->add_value(def);
    }
  }
}

void export_bare_variables(const GraphStore& store, const std::vector<SavedVariable>& variables,
                           GraphWriter& writer, tf::MetaGraphDef& meta) {
  std::map<std::string_view, tf::CollectionDef> lists;
  for (const SavedVariable& saved : variables) {
    const Node* node = HandleAccess::resolve(saved.variable).edge.node;
    VariableRecord record{.node = node};
    record.trainable = store.variable_record(node).trainable;
    const std::string def = variable_def(record, nullptr, writer);
    lists[collections::kGlobalVariables].mutable_bytes_list()->add_value(def);
    if (record.trainable)
      lists[collections::kTrainableVariables].mutable_bytes_list()->add_value(def);
  }
  for (auto& [name, list] : lists) {
    auto& entry = *meta.add_collection_def();
    entry.set_key(std::string(name));
    *entry.mutable_value() = std::move(list);
  }
}

}  // namespace kiln::io
