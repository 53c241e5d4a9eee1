#include "io/model/object_variables.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "io/tensorflow/format/proto_file.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/tables.h"

namespace kiln::io {
namespace {

// The weight that each stand-in copies. No other variable of a SavedModel has an initializer.
HashMap<std::string, std::string> weights_of_stand_ins(const tf::GraphDef& graph) {
  HashMap<std::string_view, const tf::NodeDef*> by_name;
  for (const tf::NodeDef& node : graph.node()) by_name.emplace(node.name(), &node);
  const auto input_of = [&](const tf::NodeDef* node, int index, std::string_view op) {
    const auto found = node != nullptr && index < node->input_size()
                           ? by_name.find(TensorName::parse(node->input(index)).node)
                           : by_name.end();
    return found != by_name.end() && found->second->op() == op ? found->second : nullptr;
  };
  HashMap<std::string, std::string> weights;
  for (const tf::NodeDef& node : graph.node()) {
    if (node.op() != "AssignVariableOp") continue;
    const tf::NodeDef* stand_in = input_of(&node, 0, "VarHandleOp");
    const tf::NodeDef* weight = input_of(input_of(&node, 1, "ReadVariableOp"), 0, "VarHandleOp");
    if (stand_in != nullptr && weight != nullptr) weights[stand_in->name()] = weight->name();
  }
  return weights;
}

// A weight that has a key of its own is restored from that one, as by the file's saver.
void replace_stand_ins(const tf::GraphDef& graph, std::vector<FileVariable>& variables) {
  const auto weights = weights_of_stand_ins(graph);
  std::ranges::stable_sort(
      variables, {}, [&](const FileVariable& variable) { return weights.contains(variable.node); });
  std::vector<FileVariable> live;
  HashMap<std::string, std::size_t> places;
  for (FileVariable& variable : variables) {
    const auto weight = weights.find(variable.node);
    if (weight != weights.end()) variable.node = weight->second;
    const auto [place, is_new] = places.try_emplace(variable.node, live.size());
    if (is_new) {
      live.push_back(std::move(variable));
    } else {
      live[place->second].stored.aliases.push_back(variable.stored.key);
    }
  }
  variables = std::move(live);
}

// The saver's object graph calls each variable after its node, which may be a stand-in. The one in
// the SavedModel's checkpoint has the real names, and so should those that Kiln saves.
void restore_real_names(const tf::SavedObjectGraph& saved, tf::TrackableObjectGraph& objects) {
  for (int id = 0; id < std::min(objects.nodes_size(), saved.nodes_size()); ++id) {
    const std::string& name = saved.nodes(id).variable().name();
    auto& tensors = *objects.mutable_nodes(id)->mutable_attributes();
    if (!name.empty() && !tensors.empty()) tensors[0].set_full_name(name);
  }
}

// The objects in the root's list of this name; nothing if it has no such list.
std::optional<HashSet<int>> listed_by_root(const tf::SavedObjectGraph& saved,
                                           std::string_view name) {
  if (saved.nodes().empty()) return std::nullopt;
  for (const auto& list : saved.nodes(0).children()) {
    if (list.local_name() != name || list.node_id() < 0 || list.node_id() >= saved.nodes_size()) {
      continue;
    }
    if (saved.nodes(list.node_id()).has_function()) return std::nullopt;
    HashSet<int> ids;
    for (const auto& item : saved.nodes(list.node_id()).children()) ids.insert(item.node_id());
    return ids;
  }
  return std::nullopt;
}

// Keras leaves the variables of a frozen layer marked as trainable. Only the model's lists differ.
HashSet<int> frozen_objects(const tf::SavedObjectGraph& saved) {
  const auto all = listed_by_root(saved, "variables");
  const auto trainable = listed_by_root(saved, "trainable_variables");
  HashSet<int> frozen;
  if (!all || !trainable) return frozen;
  for (const int id : *all) {
    if (!trainable->contains(id)) frozen.insert(id);
  }
  return frozen;
}

// The objects of a file, by the keys of their tensors.
class ObjectIndex {
 public:
  ObjectIndex(const tf::MetaGraphDef& meta, const tf::TrackableObjectGraph& objects)
      : saved_(meta.object_graph_def().nodes()), frozen_(frozen_objects(meta.object_graph_def())) {
    for (int id = 0; id < objects.nodes_size(); ++id) {
      for (const auto& tensor : objects.nodes(id).attributes()) {
        by_key_[tensor.checkpoint_key()] = {id, tensor.full_name()};
      }
    }
    for (const auto& object : saved_) {
      if (object.variable().trainable()) trainable_names_.insert(object.variable().name());
    }
  }

  struct Object {
    int id = std::numeric_limits<int>::max();
    std::string name{};
  };
  const HashMap<std::string, Object>& by_key() const { return by_key_; }

  // The first object that holds the variable.
  Object object_of(const StoredAs& stored) const {
    Object first;
    const auto consider = [&](const std::string& key) {
      const auto found = by_key_.find(key);
      if (found != by_key_.end() && found->second.id < first.id) first = found->second;
    };
    consider(stored.key);
    std::ranges::for_each(stored.aliases, consider);
    return first;
  }

  bool is_trainable(const FileVariable& variable) const {
    const int id = object_of(variable.stored).id;
    if (frozen_.contains(id)) return false;
    if (id < saved_.size() && saved_[id].has_variable()) return saved_[id].variable().trainable();
    // The parts of a sharded variable are saved under the key of their whole.
    return trainable_names_.contains(variable.node);
  }

 private:
  const google::protobuf::RepeatedPtrField<tf::SavedObjectGraph::SavedObject>& saved_;
  HashSet<int> frozen_;
  HashMap<std::string, Object> by_key_;
  HashSet<std::string> trainable_names_;
};

}  // namespace

std::vector<ObjectVariable> apply_object_graph(const tf::MetaGraphDef& meta, SaverTrace& saver) {
  if (meta.has_object_graph_def()) replace_stand_ins(meta.graph_def(), saver.variables);
  tf::TrackableObjectGraph object_graph;
  parse_binary(saver.object_graph, object_graph);
  restore_real_names(meta.object_graph_def(), object_graph);
  saver.object_graph = object_graph.SerializeAsString();
  const ObjectIndex objects(meta, object_graph);
  for (const auto& [key, object] : objects.by_key()) saver.keys_read.insert(key);
  for (FileVariable& variable : saver.variables) {
    variable.stored.name = objects.object_of(variable.stored).name;
  }
  if (!meta.has_object_graph_def()) return {};
  std::ranges::stable_sort(saver.variables, {}, [&](const FileVariable& variable) {
    return objects.object_of(variable.stored).id;
  });
  std::vector<ObjectVariable> variables;
  variables.reserve(saver.variables.size());
  for (const FileVariable& variable : saver.variables) {
    variables.push_back({variable.node, objects.is_trainable(variable)});
  }
  return variables;
}

void collect_object_variables(Change& change, const std::vector<ObjectVariable>& variables,
                              const NodesByName& nodes, std::string_view prefix) {
  if (variables.empty()) return;
  const std::vector<Edge> globals = change.store().collection(collections::kGlobalVariables);
  HashSet<Edge> collected(globals.begin(), globals.end());
  // The file has no initial values. With an initializer that does nothing, initializing the graph
  // sets up what was added to it, such as an optimizer's slots, and leaves restored weights alone.
  const Node* no_initializer = nullptr;
  for (const ObjectVariable& variable : variables) {
    const Edge edge{find_edge(nodes, variable.node).node, 0};
    if (edge.node == nullptr || !edge.node->op->traits.is_variable || is_table(*edge.node))
      continue;
    if (!collected.insert(edge).second) continue;
    if (no_initializer == nullptr) {
      const std::string name = cat(prefix, "no_initializer");
      no_initializer = change.add_node({.op = &change.store().ops().get("NoOp"),
                                        .name = name,
                                        .naming = NodeSpec::Naming::kAbsolute});
    }
    const bool trainable = variable.trainable && is_floating(edge.info().dtype);
    change.record_variable(
        {.node = edge.node, .initializer = no_initializer, .trainable = trainable});
    change.add_to_collection(collections::kGlobalVariables, edge);
    if (trainable) change.add_to_collection(collections::kTrainableVariables, edge);
  }
}

}  // namespace kiln::io
