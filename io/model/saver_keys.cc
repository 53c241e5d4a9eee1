#include "io/model/saver_keys.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "io/graph/attr_proto.h"
#include "io/graph/sort_nodes.h"
#include "runtime/tensor/hash_table.h"

namespace kiln::io {
namespace {

// In a function an input is "node:argument:index"; in a graph, "node:index".
TensorName parse_input(std::string_view input) {
  TensorName name = TensorName::parse(input);
  name.node = name.node.substr(0, name.node.find(':'));
  return name;
}

bool is_restore(const tf::NodeDef& node) {
  return node.op() == "RestoreV2" || node.op() == "RestoreSlice" || node.op() == "Restore";
}

// The graph, or the body of a function in one call.
class Body {
 public:
  // `arguments` gives the graph's node for each of a function's.
  using Arguments = HashMap<std::string_view, std::string_view>;
  Body(const NodeDefs& nodes, std::optional<Arguments> arguments)
      : nodes_(nodes), arguments_(std::move(arguments)) {
    for (const tf::NodeDef& node : nodes) by_name_.emplace(node.name(), &node);
  }

  const tf::NodeDef* find(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found != by_name_.end() ? found->second : nullptr;
  }

  // What `root` needs, or everything if there is no such node; in the file's order.
  std::vector<const tf::NodeDef*> needed_by(std::string_view root) const {
    HashSet<const tf::NodeDef*> seen;
    for (std::vector<const tf::NodeDef*> pending = {find(root)}; !pending.empty();) {
      const tf::NodeDef* node = pending.back();
      pending.pop_back();
      if (node == nullptr || !seen.insert(node).second) continue;
      for (const std::string& input : node->input())
        pending.push_back(find(parse_input(input).node));
    }
    std::vector<const tf::NodeDef*> needed;
    for (const tf::NodeDef& node : nodes_) {
      if (seen.empty() || seen.contains(&node)) needed.push_back(&node);
    }
    return needed;
  }

  // Where input `index` comes from, past any Identity.
  TensorName origin(const tf::NodeDef& consumer, int index) const {
    constexpr int kLongestChain = 16;  // A damaged file may have a cycle.
    if (index >= consumer.input_size()) return {};
    TensorName name = parse_input(consumer.input(index));
    for (int step = 0; step < kLongestChain; ++step) {
      const tf::NodeDef* node = find(name.node);
      if (node == nullptr || node->op() != "Identity" || node->input().empty()) break;
      name = parse_input(node->input(0));
    }
    return name;
  }

  // The graph's node that input `index` stands for; empty if there is none.
  std::string_view graph_node(const tf::NodeDef& consumer, int index) const {
    const std::string_view name = origin(consumer, index).node;
    if (!arguments_) return name;
    const auto found = arguments_->find(name);
    return found != arguments_->end() ? found->second : std::string_view();
  }

  // An element of a constant of strings, whose last value repeats.
  std::string string_at(const tf::NodeDef& consumer, int index, int element) const {
    const tf::NodeDef* node = find(origin(consumer, index).node);
    const tf::AttrValue* value = node != nullptr ? find_attr(*node, "value") : nullptr;
    if (value == nullptr || value->tensor().string_val().empty()) return {};
    return value->tensor().string_val(std::min(element, value->tensor().string_val_size() - 1));
  }

 private:
  const NodeDefs& nodes_;
  std::optional<Arguments> arguments_;
  HashMap<std::string_view, const tf::NodeDef*> by_name_;
};

class KeyFinder {
 public:
  explicit KeyFinder(const tf::GraphDef& graph) {
    for (const tf::FunctionDef& function : graph.library().function()) {
      unvisited_.emplace(function.signature().name(), &function);
    }
    bodies_.emplace_back(graph.node(), std::nullopt);
  }

  std::vector<SaverKey> run(std::string_view restore_op) {
    for (; !bodies_.empty(); bodies_.pop_front(), restore_op = {}) {
      const Body& body = bodies_.front();
      for (const tf::NodeDef* node : body.needed_by(restore_op)) {
        if (node->op() == "Assign" || node->op() == "AssignVariableOp")
          note_assignment(body, *node);
        if (node->op().ends_with("PartitionedCall")) enter_call(body, *node);
      }
    }
    return std::move(keys_);
  }

 private:
  void note_assignment(const Body& body, const tf::NodeDef& assign) {
    const TensorName value = body.origin(assign, 1);
    const tf::NodeDef* restore = body.find(value.node);
    if (restore == nullptr || !is_restore(*restore) || value.index < 0) return;
    SaverKey key{.variable = std::string(body.graph_node(assign, 0)),
                 .key = body.string_at(*restore, 1, value.index),
                 .slice = body.string_at(*restore, 2, value.index)};
    if (!key.key.empty() && variables_.insert(key.variable).second) keys_.push_back(std::move(key));
  }

  // Each function is entered once, so one that calls itself ends too.
  void enter_call(const Body& body, const tf::NodeDef& call) {
    const tf::AttrValue* callee = find_attr(call, "f");
    const auto found =
        callee != nullptr ? unvisited_.find(callee->func().name()) : unvisited_.end();
    if (found == unvisited_.end()) return;
    const tf::FunctionDef& function = *found->second;
    unvisited_.erase(found);
    Body::Arguments arguments;
    for (int i = 0; i < function.signature().input_arg_size(); ++i) {
      arguments[function.signature().input_arg(i).name()] = body.graph_node(call, i);
    }
    bodies_.emplace_back(function.node_def(), std::move(arguments));
  }

  HashMap<std::string_view, const tf::FunctionDef*> unvisited_;
  std::deque<Body> bodies_;
  HashSet<std::string> variables_;
  std::vector<SaverKey> keys_;
};

}  // namespace

std::vector<SaverKey> find_saver_keys(const tf::MetaGraphDef& meta) {
  if (!meta.has_saver_def() && std::ranges::none_of(meta.graph_def().node(), is_restore)) return {};
  return KeyFinder(meta.graph_def())
      .run(TensorName::parse(meta.saver_def().restore_op_name()).node);
}

}  // namespace kiln::io
