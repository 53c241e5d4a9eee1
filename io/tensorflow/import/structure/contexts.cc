#include "io/tensorflow/import/structure/contexts.h"

#include <algorithm>
#include <tuple>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/import/nodes/attr_check.h"
#include "io/tensorflow/import/nodes/tensor_arrays.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/region.h"

namespace kiln::io {
namespace {

Role role_of(std::string_view op) {
  if (op.starts_with("Ref")) op.remove_prefix(3);
  if (op == "Switch") return Role::kSwitch;
  if (op == "Merge") return Role::kMerge;
  if (op == "Enter") return Role::kEnter;
  if (op == "Exit") return Role::kExit;
  if (op == "LoopCond") return Role::kLoopCond;
  if (op == "NextIteration") return Role::kNextIteration;
  if (op == "TensorArrayV3") return Role::kArray;
  return array_op_inputs(op) > 0 ? Role::kArrayOp : Role::kPlain;
}

// TensorFlow's gradients of loops are made of these. They pass values through hidden state.
bool has_hidden_state(std::string_view op) {
  return op.starts_with("StackPush") || op.starts_with("StackPop") ||
         op.starts_with("TensorArray") || op == "ControlTrigger";
}

// Whether a value of the dtype that `type_attr` gives can come out of an If or go round a While.
bool can_carry(const tf::NodeDef& def, std::string_view type_attr) {
  const DType dtype = dtype_from_proto(attr_or_empty(def, type_attr).type());
  return is_supported(dtype) || dtype == DType::kVariant || dtype == DType::kInvalid ||
         (dtype == DType::kResource && !def.op().ends_with("Merge"));
}

class ContextFinder {
 public:
  ContextFinder(const NodeDefs& defs, const SortedNodes& sorted)
      : defs_(defs),
        sorted_(sorted),
        found_{.contexts = {Context{}}, .nodes = std::vector<Placement>(defs.size())},
        sources_(defs.size()) {}

  Contexts run() {
    for (const int place : sorted_.order) place_node(place);
    for (const int place : sorted_.order) {
      if (found_.nodes[place].role == Role::kLoopMerge) check_back_edge(place);
    }
    return std::move(found_);
  }

 private:
  // A tensor, whatever Identity nodes it has gone through.
  using Source = std::tuple<int, int, const Node*>;

  Source source_of(const InputRef& input) const {
    if (input.node == InputRef::kBound) return {input.node, input.bound.index, input.bound.node};
    const bool is_identity = defs_[input.node].op() == "Identity";
    return is_identity ? sources_[input.node] : Source{input.node, input.index, nullptr};
  }

  Role role_at(const InputRef& input) const {
    return input.node == InputRef::kBound ? Role::kPlain : found_.nodes[input.node].role;
  }

  const Context& context(int id) const { return found_.contexts[id]; }

  int add_context(int place, Context::Kind kind, int parent) {
    if (context(parent).depth >= Region::kMaxDepth) {
      throw ResourceExhaustedError(cat(describe(defs_[place]),
                                       " is past the limit of control flow nested ",
                                       Region::kMaxDepth, " deep"));
    }
    found_.contexts.push_back({.kind = kind, .parent = parent, .depth = context(parent).depth + 1});
    return static_cast<int>(found_.contexts.size()) - 1;
  }

  // A node is in the innermost of its inputs' contexts, which must lie within each other.
  void join(Placement& node, const InputRef& input) const {
    if (input.node == InputRef::kBound || input.back_edge) return;
    const int other = found_.context_of(input);
    if (found_.encloses(other, node.context)) return;
    node.broken |= !found_.encloses(node.context, other);
    node.context = other;
    node.via_switch = found_.switch_of(input);
  }

  // Whether the node at `place` may take `input` at `position`. An output of the wiring or of a
  // TensorArray has only certain proper consumers.
  bool may_take(int place, Role role, const InputRef& input, int position) const {
    const Role from = role_at(input);
    if (from == Role::kNextIteration) return input.back_edge;
    if (from == Role::kLoopSwitch && input.index == 0) return role == Role::kExit;
    if (from == Role::kEnter && !attr_or_empty(defs_[input.node], "is_constant").b()) {
      return role == Role::kLoopMerge;
    }
    const bool is_switch = role == Role::kSwitch || role == Role::kLoopSwitch;
    if (from != Role::kPlain && input.index >= output_count(input.node)) return false;
    if (!found_.is_handle(input) && !found_.is_flow(input)) return true;
    if (role == Role::kArrayOp) return position == 0 || position == data_count(place) - 1;
    if (role == Role::kMerge || role == Role::kLoopMerge) return found_.is_flow(input);
    if (role == Role::kPlain) return defs_[place].op() == "Identity";
    return role != Role::kArray && role != Role::kLoopCond && (!is_switch || position == 0);
  }

  int output_count(int place) const {
    switch (found_.nodes[place].role) {
      case Role::kEnter:
      case Role::kExit:
      case Role::kLoopCond:
      case Role::kLoopMerge:  // Its second output is never used in a loop that TensorFlow built.
        return 1;
      default:
        return 2;
    }
  }

  int data_count(int place) const {
    const auto& inputs = sorted_.inputs[place];
    return static_cast<int>(std::ranges::find_if(inputs, &InputRef::is_control) - inputs.begin());
  }

  Role exact_role(int place) const {
    const Role role = role_of(defs_[place].op());
    const auto& inputs = sorted_.inputs[place];
    if (role == Role::kMerge && std::ranges::any_of(inputs, &InputRef::back_edge)) {
      return Role::kLoopMerge;
    }
    const bool on_loop_cond = inputs.size() > 1 && role_at(inputs[1]) == Role::kLoopCond;
    return role == Role::kSwitch && on_loop_cond ? Role::kLoopSwitch : role;
  }

  bool has_right_inputs(int place, Role role) const {
    const auto& inputs = sorted_.inputs[place];
    const int count = data_count(place);
    const auto is_control = [](const InputRef& input) { return input.is_control(); };
    if (!std::all_of(inputs.begin() + count, inputs.end(), is_control)) return false;
    switch (role) {
      case Role::kPlain:
        return !has_hidden_state(defs_[place].op());
      case Role::kSwitch:
      case Role::kMerge:
        return count == 2;
      case Role::kLoopMerge:
      case Role::kLoopSwitch:
        return count == 2 && inputs.size() == 2;
      case Role::kExit:
        return count == 1 && inputs.size() == 1;
      case Role::kArrayOp:
        return count == array_op_inputs(defs_[place].op());
      default:
        return count == 1;
    }
  }

  void place_node(int place) {
    Placement& node = found_.nodes[place];
    const auto& inputs = sorted_.inputs[place];
    const Role role = exact_role(place);
    const bool well_formed = has_right_inputs(place, role) &&
                             (role == Role::kPlain || refused_attrs(defs_[place]).empty());
    node.role = well_formed ? role : Role::kPlain;
    node.broken = !well_formed;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (node.role != Role::kMerge) join(node, inputs[i]);
      if (inputs[i].is_control() || inputs[i].back_edge) continue;
      node.broken |= !may_take(place, node.role, inputs[i], i);
    }
    if (node.role == Role::kMerge) place_merge(place, node);
    if (node.role == Role::kExit) place_exit(inputs[0], node);
    node.entered = node.context;
    enter(place, node);
    trace_arrays(place, node);
    const bool forwards = defs_[place].op() == "Identity" && data_count(place) == 1;
    sources_[place] = forwards ? source_of(inputs[0]) : Source{place, 0, nullptr};
  }

  void place_merge(int place, Placement& node) const {
    const auto& inputs = sorted_.inputs[place];
    const auto [low, high] =
        std::minmax({found_.context_of(inputs[0]), found_.context_of(inputs[1])});
    if (context(low).kind != Context::Kind::kIfFalse || high != low + 1 ||
        found_.switch_of(inputs[0]) == kNoNode) {
      node.broken = true;
      for (node.context = low; !found_.encloses(node.context, high);) {
        node.context = context(node.context).parent;
      }
      return;
    }
    node.context = context(low).parent;
    node.via_switch = found_.nodes[found_.switch_of(inputs[0])].via_switch;
    node.broken |= !can_carry(defs_[place], "T");
    for (std::size_t i = 2; i < inputs.size(); ++i) {
      node.broken |= !found_.encloses(found_.context_of(inputs[i]), node.context);
    }
  }

  void place_exit(const InputRef& input, Placement& node) const {
    node.broken |= role_at(input) != Role::kLoopSwitch || input.index != 0 ||
                   role_at(sorted_.inputs[input.node][0]) != Role::kLoopMerge ||
                   found_.context_of(sorted_.inputs[input.node][0]) != node.context;
    if (context(node.context).kind == Context::Kind::kLoop) {
      node.context = context(node.context).parent;
    } else {
      node.broken = true;
    }
  }

  // Makes or finds the context that the node leads into, and checks the wiring of a loop.
  void enter(int place, Placement& node) {
    const auto& inputs = sorted_.inputs[place];
    if (node.role == Role::kSwitch) {
      const auto [entry, is_new] = branches_.try_emplace({node.context, source_of(inputs[1])});
      if (is_new) {
        entry->second = add_context(place, Context::Kind::kIfFalse, node.context);
        add_context(place, Context::Kind::kIfTrue, node.context);
      }
      node.entered = entry->second;
    } else if (node.role == Role::kEnter) {
      const std::string& frame = attr_or_empty(defs_[place], "frame_name").s();
      const auto [entry, is_new] = loops_.try_emplace({node.context, frame});
      if (is_new) entry->second = add_context(place, Context::Kind::kLoop, node.context);
      node.entered = entry->second;
    } else if (node.role == Role::kLoopCond) {
      Context& loop = found_.contexts[node.context];
      node.broken |= loop.kind != Context::Kind::kLoop || loop.loop_cond != kNoNode;
      if (!node.broken) loop.loop_cond = place;
    } else if (node.role == Role::kNextIteration) {
      node.broken |= context(node.context).kind != Context::Kind::kLoop;
    } else if (node.role == Role::kLoopSwitch) {
      node.broken |= context(node.context).loop_cond != inputs[1].node;
    } else if (node.role == Role::kLoopMerge) {
      const InputRef& initial = inputs[inputs[0].back_edge ? 1 : 0];
      node.broken |= initial.back_edge || role_at(initial) != Role::kEnter;
      node.broken |= !can_carry(defs_[place], "T") &&
                     attr_or_empty(defs_[place], "T").type() != tf::DT_RESOURCE;
    }
  }

  int array_of_flow(const InputRef& input) const {
    return found_.is_flow(input) ? found_.nodes[input.node].flow_array : kNoNode;
  }

  // Notes which of the node's outputs are the handle or the flow of a TensorArray.
  void trace_arrays(int place, Placement& node) const {
    const tf::NodeDef& def = defs_[place];
    const auto& inputs = sorted_.inputs[place];
    if (node.role == Role::kArray) {
      node.array = node.flow_array = place;
      node.flow_output = 1;
      node.broken |= !is_supported(dtype_from_proto(attr_or_empty(def, "dtype").type()));
    } else if (node.role == Role::kArrayOp) {
      node.flow_array = array_of_flow(inputs[data_count(place) - 1]);
      node.broken |=
          !found_.is_handle(inputs[0]) || found_.nodes[inputs[0].node].array != node.flow_array;
      const tf::AttrValue* dtype = find_attr(def, "dtype");
      node.broken =
          node.broken || (dtype != nullptr &&
                          dtype->type() != attr_or_empty(defs_[node.flow_array], "dtype").type());
      if (writes_array(def.op())) node.flow_output = 0;
    } else if (node.role != Role::kPlain || (def.op() == "Identity" && data_count(place) == 1)) {
      const InputRef& input = inputs[inputs[0].back_edge ? 1 : 0];
      if (found_.is_handle(input)) node.array = found_.nodes[input.node].array;
      if (found_.is_flow(input)) node.flow_output = 0;
      node.flow_array = array_of_flow(input);
      node.broken |= node.role == Role::kMerge && array_of_flow(inputs[1]) != node.flow_array;
    }
  }

  void check_back_edge(int place) {
    Placement& node = found_.nodes[place];
    const auto& inputs = sorted_.inputs[place];
    const InputRef& next = inputs[inputs[0].back_edge ? 0 : 1];
    node.broken |=
        found_.context_of(next) != node.context || role_at(next) != Role::kNextIteration ||
        found_.is_flow(next) != (node.flow_output == 0) || array_of_flow(next) != node.flow_array ||
        found_.is_handle(next) || context(node.context).loop_cond == kNoNode;
  }

  const NodeDefs& defs_;
  const SortedNodes& sorted_;
  Contexts found_;
  std::vector<Source> sources_;
  HashMap<std::pair<int, Source>, int> branches_;
  HashMap<std::pair<int, std::string_view>, int> loops_;
};

// Both outputs of a Switch carry its first input.
int carried_output(const Placement& node, int index) {
  return node.role == Role::kSwitch || node.role == Role::kLoopSwitch ? std::min(index, 0) : index;
}

}  // namespace

bool Contexts::encloses(int outer, int inner) const {
  while (contexts[inner].depth > contexts[outer].depth) inner = contexts[inner].parent;
  return inner == outer;
}

int Contexts::context_of(const InputRef& input) const {
  if (input.node == InputRef::kBound) return Context::kTop;
  const Placement& node = nodes[input.node];
  if (node.role != Role::kSwitch) return node.entered;
  return input.is_control() ? node.context : node.entered + std::min(input.index, 1);
}

bool Contexts::is_flow(const InputRef& input) const {
  if (input.node == InputRef::kBound || input.is_control()) return false;
  return nodes[input.node].flow_output == carried_output(nodes[input.node], input.index);
}

bool Contexts::is_handle(const InputRef& input) const {
  return input.node != InputRef::kBound && nodes[input.node].array != kNoNode &&
         carried_output(nodes[input.node], input.index) == 0;
}

int Contexts::switch_of(const InputRef& input) const {
  const Placement& node = nodes[input.node];
  return node.role == Role::kSwitch && !input.is_control() ? input.node : node.via_switch;
}

bool has_flat_control_flow(const NodeDefs& defs) {
  return std::ranges::any_of(
      defs, [](const tf::NodeDef& def) { return role_of(def.op()) != Role::kPlain; });
}

Contexts find_contexts(const NodeDefs& defs, const SortedNodes& sorted) {
  return ContextFinder(defs, sorted).run();
}

}  // namespace kiln::io
