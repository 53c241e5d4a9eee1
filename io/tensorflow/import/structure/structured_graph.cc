#include "io/tensorflow/import/structure/structured_graph.h"

#include <algorithm>
#include <optional>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/import/nodes/tensor_arrays.h"
#include "io/tensorflow/import/structure/missed_writes.h"
#include "ops/registry.h"

namespace kiln::io {
namespace {

// Whether the node is a placeholder or a variable. These are always added at the top level: in a
// region, one could not be fed, and the other would not be the session's.
bool belongs_at_top(const tf::NodeDef& def) {
  // A damaged one that takes a tensor would lead into a loop by another way than its exits.
  const auto is_data = [](const std::string& input) { return !input.starts_with('^'); };
  if (std::ranges::any_of(def.input(), is_data)) return false;
  const OpDef* op = builtin_ops().find(def.op());
  if (op == nullptr) return false;
  return op->traits.is_variable || (op->traits.feedable && !op->traits.forwards_inputs);
}

bool is_wiring(Role role) {
  return role == Role::kSwitch || role == Role::kEnter || role == Role::kLoopCond ||
         role == Role::kLoopSwitch || role == Role::kNextIteration;
}

InputRef control_on(int place) { return {.node = place, .index = Edge::kWholeNode}; }

// Marks all that `visit` leads to from the nodes that are marked already.
template <class Visit>
void spread(std::vector<bool>& marked, const Visit& visit) {
  std::vector<int> pending;
  for (int place = 0; place < std::ssize(marked); ++place) {
    if (marked[place]) pending.push_back(place);
  }
  const auto mark = [&](int place) {
    if (place == InputRef::kBound || marked[place]) return;
    marked[place] = true;
    pending.push_back(place);
  };
  while (!pending.empty()) {
    const int place = pending.back();
    pending.pop_back();
    visit(place, mark);
  }
}

class StructureBuilder {
 public:
  StructureBuilder(const NodeDefs& defs, const SortedNodes& sorted)
      : defs_(defs),
        sorted_(sorted),
        found_(find_contexts(defs, sorted)),
        shortcuts_(defs.size()),
        graph_{.contexts = found_.contexts,
               .nodes = std::vector<StructuredNode>(defs.size()),
               .order = {},
               .loops = {}} {}

  StructuredGraph run() {
    const HashMap<int, MissedWrites> missed = find_missed_writes(defs_, sorted_, found_);
    for (const auto& [reader, writes] : missed) {
      graph_.nodes[reader].unrepeatable_write = writes.unrepeatable;
    }
    find_broken();
    for (const int place : sorted_.order) {
      if (!broken_[place]) strip_wiring(place);
    }
    close_loops();
    for (const auto& [reader, writes] : missed) repeat_writes(reader, writes.repeatable);
    find_lifted();
    find_flat();
    gather_loops();
    sort();
    return std::move(graph_);
  }

 private:
  // What the consumers of a removed wiring node take instead, as a data input and as a control
  // input.
  struct Shortcut {
    InputRef data;
    std::optional<InputRef> control;
  };

  // Whether the input comes from inside a branch, a loop or a TensorArray. Both ends of such an
  // edge must then be flat, or both lifted.
  bool is_inner(const InputRef& input) const {
    if (input.node == InputRef::kBound || belongs_at_top(defs_[input.node])) return false;
    return found_.context_of(input) != Context::kTop || found_.is_flow(input) ||
           found_.is_handle(input) || is_wiring(found_.nodes[input.node].role);
  }

  // A node that takes an inner edge from a broken node is broken too.
  void find_broken() {
    std::vector<absl::InlinedVector<int, 2>> users(defs_.size());
    for (int place = 0; place < defs_.size(); ++place) {
      broken_.push_back(found_.nodes[place].broken ||
                        graph_.nodes[place].unrepeatable_write != kNoNode);
      for (const InputRef& input : sorted_.inputs[place]) {
        if (is_inner(input)) users[input.node].push_back(place);
      }
      const int loop_cond = found_.contexts[found_.nodes[place].context].loop_cond;
      if (found_.nodes[place].role == Role::kLoopMerge && loop_cond != kNoNode) {
        users[loop_cond].push_back(place);
      }
    }
    spread(broken_,
           [&](int place, const auto& mark) { std::ranges::for_each(users[place], mark); });
  }

  InputRef data(InputRef input) const {
    if (input.node == InputRef::kBound) return input;
    if (shortcuts_[input.node]) return shortcuts_[input.node]->data;
    if (graph_.nodes[input.node].is_identity) input.index = 0;
    input.back_edge = false;
    return input;
  }

  std::optional<InputRef> control(const InputRef& input) const {
    if (input.node == InputRef::kBound) {
      return InputRef{.index = Edge::kWholeNode, .bound = {input.bound.node, Edge::kWholeNode}};
    }
    if (shortcuts_[input.node]) return shortcuts_[input.node]->control;
    if (graph_.nodes[input.node].role == Role::kLoopMerge) return std::nullopt;
    return control_on(input.node);
  }

  // Whether the Switch gives a "pivot": a tensor that TensorFlow 1 makes only so that control edges
  // from it keep other nodes inside the branch or the loop. A region needs no such edges.
  bool is_pivot_switch(int place) const {
    if (place == InputRef::kBound) return false;
    const Role role = found_.nodes[place].role;
    return role == Role::kLoopSwitch ||
           (role == Role::kSwitch && defs_[place].input(0) == defs_[place].input(1));
  }

  // Fills in the StructuredNode at `place`, or notes a shortcut past it if it is wiring.
  void strip_wiring(int place) {
    const Placement& placement = found_.nodes[place];
    const InputRefs& inputs = sorted_.inputs[place];
    StructuredNode& node = graph_.nodes[place];
    const bool is_source = std::ranges::all_of(inputs, &InputRef::is_control);
    if (placement.context != Context::kTop && is_source && belongs_at_top(defs_[place])) return;
    node.context = placement.context;
    const bool marks_pivot =
        defs_[place].op() == "Identity" && !is_source && is_pivot_switch(inputs[0].node);
    const bool forwards = is_wiring(placement.role) || marks_pivot;
    if (forwards) {
      node.inputs = {data(inputs[0])};
    } else {
      node.role = placement.role;
      set_data_inputs(place, node);
    }
    for (const InputRef& input : inputs) {
      if (!input.is_control()) continue;
      if (const auto kept = control(input)) node.inputs.push_back(*kept);
    }
    node.is_identity = forwards && node.inputs.size() > 1;
    if (forwards && !node.is_identity) {
      shortcuts_[place] = {.data = node.inputs[0],
                           .control = is_pivot_switch(place) ? std::nullopt : control(inputs[0])};
    }
  }

  void set_data_inputs(int place, StructuredNode& node) const {
    const InputRefs& inputs = sorted_.inputs[place];
    if (node.role == Role::kMerge) {
      const int if_true = found_.context_of(inputs[0]) > found_.context_of(inputs[1]) ? 0 : 1;
      node.inputs = {data(inputs[1 - if_true]), data(inputs[if_true]),
                     data(sorted_.inputs[found_.switch_of(inputs[0])][1])};
      node.branches = found_.context_of(inputs[1 - if_true]);
      node.true_input = if_true;
    } else if (node.role == Role::kLoopMerge) {
      const int next = inputs[0].back_edge ? 0 : 1;
      node.inputs = {data(inputs[1 - next]), inputs[next]};
    } else {
      const bool has_handle = node.role == Role::kArrayOp;
      if (has_handle) node.array = found_.nodes[inputs[0].node].array;
      for (std::size_t i = has_handle ? 1 : 0; i < inputs.size(); ++i) {
        if (!inputs[i].is_control()) node.inputs.push_back(data(inputs[i]));
      }
    }
  }

  void close_loops() {
    for (StructuredNode& node : graph_.nodes) {
      if (node.role == Role::kLoopMerge) node.inputs[1] = data(node.inputs[1]);
    }
  }

  void repeat_writes(int reader, const std::vector<int>& writes) {
    StructuredNode& node = graph_.nodes[reader];
    for (const int write : writes) {
      if (broken_[reader] || broken_[write]) continue;  // A run that needs the reader fails anyway.
      node.missed_writes.push_back(write);
      const InputRefs& inputs = graph_.nodes[write].inputs;
      node.inputs.insert(node.inputs.end(), inputs.begin(),
                         inputs.begin() + array_op_inputs(defs_[write].op()) - 2);
    }
  }

  InputRef condition_of(int context) const {
    return data({.node = found_.contexts[context].loop_cond});
  }

  // Lifts each node that is visible from the top level, and all that it needs.
  void find_lifted() {
    std::vector<bool> lifted(defs_.size());
    for (int place = 0; place < defs_.size(); ++place) {
      const bool visible =
          found_.nodes[place].entered == Context::kTop || belongs_at_top(defs_[place]);
      lifted[place] = visible && !broken_[place];
    }
    spread(lifted, [&](int place, const auto& mark) {
      const StructuredNode& node = graph_.nodes[place];
      for (const InputRef& input : node.inputs) mark(input.node);
      if (node.role == Role::kLoopMerge) mark(condition_of(node.context).node);
    });
    for (int place = 0; place < defs_.size(); ++place) {
      graph_.nodes[place].lifted = lifted[place] && !broken_[place];
    }
  }

  // Marks the nodes to add flat: the broken ones, those of a branch or a loop with no lifted
  // output, a NoOp in a branch (which may be a run's target), and all that these need from inside.
  // Any other node that is not lifted is left out, as no run could ask for it.
  void find_flat() {
    std::vector<bool> has_lifted_output(found_.contexts.size());
    for (const StructuredNode& node : graph_.nodes) {
      if (!node.lifted) continue;
      if (node.role == Role::kLoopMerge) has_lifted_output[node.context] = true;
      if (node.role == Role::kMerge) {
        has_lifted_output[node.branches] = has_lifted_output[node.branches + 1] = true;
      }
    }
    std::vector<bool> flat = broken_;
    for (int place = 0; place < defs_.size(); ++place) {
      const int entered = found_.nodes[place].entered;
      const Context& context = found_.contexts[entered];
      if (graph_.nodes[place].lifted || context.depth != 1) continue;
      const bool may_be_target =
          defs_[place].op() == "NoOp" && context.kind != Context::Kind::kLoop;
      if (!has_lifted_output[entered] || may_be_target) flat[place] = true;
    }
    spread(flat, [&](int place, const auto& mark) {
      for (const InputRef& input : sorted_.inputs[place]) {
        if (is_inner(input)) mark(input.node);
      }
    });
    for (int place = 0; place < defs_.size(); ++place) graph_.nodes[place].flat = flat[place];
  }

  void gather_loops() {
    for (const int place : sorted_.order) {
      const StructuredNode& node = graph_.nodes[place];
      if (!node.lifted) continue;
      if (node.role == Role::kLoopMerge) graph_.loops[node.context].values.push_back(place);
      if (node.role != Role::kExit) continue;
      graph_.loops[graph_.nodes[node.inputs[0].node].context].exits.push_back(place);
    }
    for (auto& [context, loop] : graph_.loops) {
      loop.condition = condition_of(context);
      for (const int exit : loop.exits) {
        if (exit != loop.exits[0]) graph_.nodes[exit].inputs.push_back(control_on(loop.exits[0]));
      }
      // This cannot happen: a loop is lifted only because one of its exits is.
      if (loop.exits.empty()) throw InternalError("a lifted loop has no exit");
      InputRefs& whole = graph_.nodes[loop.exits[0]].inputs;
      const auto wait_for = [&](int place) {
        if (place != InputRef::kBound) whole.push_back(control_on(place));
      };
      wait_for(loop.condition.node);
      for (const int value : loop.values) {
        wait_for(value);
        wait_for(graph_.nodes[value].inputs[1].node);
      }
    }
  }

  void sort() {
    std::vector<InputRefs> inputs = sorted_.inputs;
    for (int place = 0; place < defs_.size(); ++place) {
      const StructuredNode& node = graph_.nodes[place];
      if (!node.lifted) continue;
      for (const InputRef& input : node.inputs) {
        if (node.role == Role::kExit) inputs[place].push_back(input);
        if (input.node == InputRef::kBound) continue;
        graph_.nodes[input.node].consumers.push_back({.node = place, .index = input.index});
      }
    }
    graph_.order = order_nodes(defs_, inputs);
    for (int i = 0; i < std::ssize(graph_.order); ++i) graph_.nodes[graph_.order[i]].position = i;
  }

  const NodeDefs& defs_;
  const SortedNodes& sorted_;
  const Contexts found_;
  std::vector<bool> broken_;
  std::vector<std::optional<Shortcut>> shortcuts_;
  StructuredGraph graph_;
};

}  // namespace

StructuredGraph find_structure(const NodeDefs& defs, const SortedNodes& sorted) {
  return StructureBuilder(defs, sorted).run();
}

}  // namespace kiln::io
