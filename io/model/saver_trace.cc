#include "io/model/saver_trace.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "io/tensorflow/checkpoint/reader.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/node_def.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

// In a function an input is "node:argument:index"; in a graph, "node:index".
TensorName parse_input(std::string_view input) {
  TensorName name = TensorName::parse(input);
  name.node = name.node.substr(0, name.node.find(':'));
  return name;
}

// The ops that save and restore take a file's name, the keys and the slices; then any values.
constexpr int kKeysInput = 1;
constexpr int kSlicesInput = 2;
constexpr int kFirstValueInput = 3;

using Root = std::optional<std::string_view>;
using Strings = google::protobuf::RepeatedPtrField<std::string>;

// The values of a constant of strings; none for any other node.
const Strings& strings_of(const tf::NodeDef* node) {
  const tf::AttrValue* value = node != nullptr ? find_attr(*node, "value") : nullptr;
  return (value != nullptr ? *value : tf::AttrValue::default_instance()).tensor().string_val();
}

// A constant's last value repeats.
std::string string_at(const tf::NodeDef* node, int element) {
  const Strings& values = strings_of(node);
  return values.empty() ? "" : values[std::min(element, values.size() - 1)];
}

// The graph, or the body of a function in one call.
class Body {
 public:
  // What a function's argument stands for. Either may be empty.
  struct Argument {
    std::string_view graph_node;
    std::string restored_key;
  };
  using Arguments = HashMap<std::string_view, Argument>;
  Body(const NodeDefs& nodes, std::optional<Arguments> arguments)
      : nodes_(nodes), arguments_(std::move(arguments)) {
    for (const tf::NodeDef& node : nodes) by_name_.emplace(node.name(), &node);
  }

  const tf::NodeDef* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }

  // What `root` needs, in the file's order. Without a root, or in a function, everything.
  std::vector<const tf::NodeDef*> needed_by(Root root) const {
    HashSet<const tf::NodeDef*> seen;
    for (std::vector<const tf::NodeDef*> pending = {find(root.value_or(""))}; !pending.empty();) {
      const tf::NodeDef* node = pending.back();
      pending.pop_back();
      if (node == nullptr || !seen.insert(node).second) continue;
      for (const std::string& input : node->input()) {
        pending.push_back(find(parse_input(input).node));
      }
    }
    std::vector<const tf::NodeDef*> needed;
    for (const tf::NodeDef& node : nodes_) {
      if (arguments_ || !root || seen.contains(&node)) needed.push_back(&node);
    }
    return needed;
  }

  // Where input `index` comes from, past any Identity.
  TensorName origin(const tf::NodeDef& consumer, int index) const {
    constexpr int kLongestChain = 16;  // A damaged file may have a cycle.
    if (index >= consumer.input_size()) return {};
    TensorName name = parse_input(consumer.input(index));
    for (int i = 0; i < kLongestChain; ++i) {
      const tf::NodeDef* node = find(name.node);
      if (node == nullptr || node->op() != "Identity" || node->input().empty()) break;
      name = parse_input(node->input(0));
    }
    return name;
  }

  // The node that makes input `index`, past any Identity; null for a function's argument.
  const tf::NodeDef* producer(const tf::NodeDef& consumer, int index) const {
    return find(origin(consumer, index).node);
  }

  // The graph's node that input `index` stands for; empty if there is none.
  std::string_view graph_node(const tf::NodeDef& consumer, int index) const {
    const std::string_view name = origin(consumer, index).node;
    if (!arguments_) return name;
    const auto found = arguments_->find(name);
    return found != arguments_->end() ? found->second.graph_node : std::string_view();
  }

  // The key of the checkpoint's tensor that input `index` is; empty if it is none.
  std::string restored_key(const tf::NodeDef& consumer, int index) const {
    const TensorName value = origin(consumer, index);
    if (const tf::NodeDef* node = find(value.node)) {
      const bool is_restored = is_restore(*node) && value.index >= 0;
      return is_restored ? string_at(producer(*node, kKeysInput), value.index) : "";
    }
    if (!arguments_) return {};
    const auto found = arguments_->find(value.node);
    return found != arguments_->end() ? found->second.restored_key : "";
  }

 private:
  const NodeDefs& nodes_;
  std::optional<Arguments> arguments_;
  HashMap<std::string_view, const tf::NodeDef*> by_name_;
};

class SaverTracer {
 public:
  explicit SaverTracer(const tf::GraphDef& graph)
      : graph_(graph), top_(graph.node(), std::nullopt) {}

  SaverTrace run(Root restore_op, std::string_view save_op) {
    visit_needed(restore_op, [&](const Body& body, const tf::NodeDef& node) {
      if (node.op() == "Assign" || node.op() == "AssignVariableOp") note_assignment(body, node);
      if (node.op().starts_with("LookupTableImport")) note_table_import(body, node);
      if (!is_restore(node)) return;
      const Strings& keys = strings_of(body.producer(node, kKeysInput));
      trace_.keys_read.insert(keys.begin(), keys.end());
    });
    visit_needed(save_op, [&](const Body& body, const tf::NodeDef& node) {
      if (node.op() == "SaveV2") note_save(body, node);
    });
    return std::move(trace_);
  }

 private:
  using Visit = FunctionRef<void(const Body&, const tf::NodeDef&)>;

  // Each function is entered once, so one that calls itself ends too.
  void visit_needed(Root root, Visit visit) const {
    HashMap<std::string_view, const tf::FunctionDef*> unvisited;
    for (const tf::FunctionDef& function : graph_.library().function()) {
      unvisited.emplace(function.signature().name(), &function);
    }
    std::deque<Body> called;
    const auto visit_body = [&](const Body& body) {
      for (const tf::NodeDef* node : body.needed_by(root)) {
        visit(body, *node);
        const bool is_call = node->op().ends_with("PartitionedCall");
        const auto callee =
            unvisited.find(is_call ? attr_or_empty(*node, "f").func().name() : node->op());
        if (callee == unvisited.end()) continue;
        const tf::OpDef& signature = callee->second->signature();
        Body::Arguments arguments;
        for (int i = 0; i < signature.input_arg_size(); ++i) {
          arguments[signature.input_arg(i).name()] = {body.graph_node(*node, i),
                                                      body.restored_key(*node, i)};
        }
        called.emplace_back(callee->second->node_def(), std::move(arguments));
        unvisited.erase(callee);
      }
    };
    visit_body(top_);
    for (; !called.empty(); called.pop_front()) visit_body(called.front());
  }

  void note_assignment(const Body& body, const tf::NodeDef& assign) {
    const std::string variable(body.graph_node(assign, 0));
    const tf::NodeDef* source = body.producer(assign, 1);
    const bool reshape = source != nullptr && source->op() == "Reshape";
    const TensorName value = reshape ? body.origin(*source, 0) : body.origin(assign, 1);
    const tf::NodeDef* restore = body.find(value.node);
    StoredAs stored{.reshape = reshape};
    if (restore != nullptr && is_restore(*restore) && value.index >= 0) {
      stored.key = string_at(body.producer(*restore, kKeysInput), value.index);
      stored.slice = string_at(body.producer(*restore, kSlicesInput), value.index);
    }
    if (stored.key.empty()) {
      trace_.computed.push_back(variable);
    } else if (places_.try_emplace(variable, trace_.variables.size()).second) {
      trace_.variables.push_back({variable, std::move(stored)});
    }
  }

  void note_table_import(const Body& body, const tf::NodeDef& import) {
    TableStoredAs stored{.keys = body.restored_key(import, 1),
                         .values = body.restored_key(import, 2)};
    if (stored.keys.empty() || stored.values.empty()) return;
    trace_.tables.push_back({std::string(body.graph_node(import, 0)), std::move(stored)});
  }

  // Finds the object graph, and the keys under which a variable is saved but not restored.
  void note_save(const Body& body, const tf::NodeDef& save) {
    const Strings& keys = strings_of(body.producer(save, kKeysInput));
    for (int i = 0; i < keys.size(); ++i) {
      const int input = kFirstValueInput + i;
      const tf::NodeDef* value = body.producer(save, input);
      if (keys[i] == kObjectGraphKey) {
        trace_.object_graph =
            string_at(value != nullptr ? value : top_.find(body.graph_node(save, input)), 0);
      } else if (!trace_.keys_read.contains(keys[i])) {
        const bool is_read = value != nullptr && value->op() == "ReadVariableOp";
        const auto place =
            places_.find(is_read ? body.graph_node(*value, 0) : body.graph_node(save, input));
        if (place != places_.end()) {
          trace_.variables[place->second].stored.aliases.push_back(keys[i]);
        }
      }
    }
  }

  const tf::GraphDef& graph_;
  Body top_;
  SaverTrace trace_;
  HashMap<std::string, std::size_t> places_;  // Of each variable in the trace.
};

}  // namespace

SaverTrace trace_saver(const tf::GraphDef& graph, std::string_view restore_op,
                       std::string_view save_op) {
  return SaverTracer(graph).run(TensorName::parse(restore_op).node,
                                TensorName::parse(save_op).node);
}

bool is_restore(const tf::NodeDef& node) {
  return (node.op() == "RestoreV2" || node.op() == "RestoreSlice" || node.op() == "Restore") &&
         node.name().find("checkpoint_initializer") == std::string::npos;
}

std::vector<FileVariable> trace_restore_ops(const tf::GraphDef& graph) {
  return SaverTracer(graph).run(std::nullopt, "").variables;
}

}  // namespace kiln::io
