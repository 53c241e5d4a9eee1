#include "io/tensorflow/export/flat_writer.h"

#include <algorithm>

#include "io/tensorflow/export/dilations.h"
#include "io/tensorflow/export/flat_scope.h"
#include "io/tensorflow/export/input_ranks.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/special_forms.h"
#include "ops/control/regions.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/stack.h"
#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/tables.h"
#include "runtime/op/signature.h"

namespace kiln::io {
namespace {

using Regions = std::span<const std::shared_ptr<const Region>>;
using Names = std::vector<std::string>;

void append(Names& names, const Names& more) {
  names.insert(names.end(), more.begin(), more.end());
}

// An op that writes a variable, asks whether it has a value, or takes a table.
bool needs_variable(const Node& node, int index) {
  if (!node.runnable()) return false;
  if (index == 0 && takes_table(*node.op)) return true;
  const Param::Use use = param_of(*node.op, index, static_cast<int>(node.inputs.size())).use;
  return use == Param::Use::kUpdated || use == Param::Use::kOverwritten ||
         use == Param::Use::kProbed;
}

// Whether TensorFlow's op wants a variable's handle, not its value, as input `index`.
bool takes_handle(const Node& node, int index) {
  if (!node.runnable() || node.op->traits.forwards_inputs || needs_variable(node, index)) {
    return true;
  }
  const std::string& op = node.op->name;
  return index == 0 &&
         (op == "ReadVariableOp" || op == "VariableShape" || op.starts_with("Resource"));
}

// The nodes that a ReadVariableOp must wait for, if it is added in front of `consumer`. In Kiln the
// consumer itself reads the variable, so these are all that the consumer waits for.
std::vector<const Node*> awaited_by_read(const Node& consumer) {
  std::vector<const Node*> nodes = consumer.controls;
  for (const Edge& input : consumer.inputs) {
    if (!input.node->inputs.empty() || !input.node->controls.empty()) nodes.push_back(input.node);
  }
  return nodes;
}

Names controls_of_owner(const FlatScope& scope, const Node& owner) {
  const bool reads_variable = std::ranges::any_of(
      owner.inputs, [](const Edge& input) { return variable_behind(input) != nullptr; });
  return scope.controls(reads_variable ? awaited_by_read(owner) : owner.controls);
}

bool grows_list(const Node& node) {
  return node.runnable() && node.op->name == "TensorListSetItem" && node.attrs.has(kGrowsList) &&
         node.attrs.get_bool(kGrowsList);
}

const Tape& tape_attr(const Node& tape) { return *tape.attrs.get_object<Tape>(Tape::kAttr); }

// Its methods call each other once for each level of nesting, which is limited.
class FlatWriter {
 public:
  FlatWriter(GraphWriter& writer, const std::vector<const Node*>& nodes, AdjustNode adjust)
      : writer_(writer), adjust_(adjust) {
    for (const Node* node : nodes) {
      if (node->op->name != "_Arg" || node->region == nullptr) {
        members_[node->region].push_back(node);
      }
      if (node->op->traits.is_tape) tapes_[tape_attr(*node).owner].push_back(node);
    }
  }

  void write_members(FlatScope& scope, const Region* region) {
    require_stack("export branches and loops that are nested this deep");
    scope.set_region(region);
    const auto members = members_.find(region);
    if (members == members_.end()) return;
    for (const Node* node : members->second) {
      const auto regions = regions_of(*node->op, node->attrs);
      if (const auto list = tape_lists_.find(node); list != tape_lists_.end()) {
        writer_.add_as(*node, "Identity", {list->second}, {{"T", DType::kVariant}});
      } else if (writer_.is_idle(*node)) {
        Names inputs = scope.controls(node->controls);
        if (region != nullptr) inputs.push_back("^" + scope.pivot());
        writer_.add_as(*node, "NoOp", inputs, {});
      } else if (regions.empty()) {
        write_node(scope, *node);
      } else if (regions[0]->is_condition) {
        write_loop(scope, *node, *regions[0], *regions[1]);
      } else {
        write_branches(scope, *node, regions);
      }
    }
  }

 private:
  void write_node(FlatScope& scope, const Node& node) {
    std::vector<Edge> edges = writer_.inputs_of(node);
    std::vector<const Node*> awaited = node.controls;
    Names inputs;
    for (int i = 0; i < std::ssize(edges); ++i) {
      const Node* variable = needs_variable(node, i) ? variable_behind(edges[i]) : nullptr;
      if (variable != nullptr && !is_resource(edges[i]) && !is_reference(edges[i])) {
        awaited.push_back(edges[i].node);  // To TensorFlow an Identity of a reference is a value.
        edges[i] = {variable, 0};
      }
      const bool is_read = is_resource(edges[i]) && !takes_handle(node, i);
      inputs.push_back(
          is_read ? scope.value(edges[i], node.name, scope.controls(awaited_by_read(node))).name
                  : scope.wire(edges[i]).name);
      if (const std::optional<Tensor> shape = shape_for_tensorflow(node, i)) {
        inputs.back() = add_reshape(scope, node, {inputs.back(), edges[i].info().dtype}, *shape);
      }
    }
    if (needs_message(node)) inputs.insert(inputs.begin() + 1, add_message(scope, node));
    if (grows_list(node)) inputs[0] = add_list_resize(scope, node, inputs[0], inputs[1]);
    append(inputs, scope.controls(awaited));
    const auto is_inside = [&](const Edge& edge) { return edge.node->region == node.region; };
    if (node.region != nullptr && std::ranges::none_of(edges, is_inside)) {
      inputs.push_back("^" + scope.pivot());
    }
    tf::NodeDef& def = writer_.write(node, inputs);
    spell_out_dilations(scope, node, def, writer_.is_writing_part());
    adjust_(node, def);
  }

  static std::string add_reshape(FlatScope& scope, const Node& node, const Wire& input,
                                 const Tensor& shape) {
    Names inputs = {input.name, scope.add_constant(node.name + "/shape", shape)};
    append(inputs, scope.controls(node.controls));  // The input may be a variable.
    return scope.add(node.name + "/Reshape", "Reshape", inputs, {{"T", input.dtype}}).name();
  }

  // TensorFlow 1.14's TensorListSetItem cannot grow a list.
  static std::string add_list_resize(FlatScope& scope, const Node& node, const std::string& list,
                                     const std::string& index) {
    const auto add = [&](const char* op, const Names& inputs, const Attrs& attrs) {
      return scope.add(cat(node.name, "/", op), op, inputs, attrs).name();
    };
    const Attrs on_ints = {{"T", DType::kInt32}};
    const std::string one = scope.add_constant(node.name + "/one", Tensor::scalar(1));
    const Names sizes = {add("TensorListLength", {list}, {}), add("Add", {index, one}, on_ints)};
    return add("TensorListResize", {list, add("Maximum", sizes, on_ints)}, {});
  }

  static std::string add_message(FlatScope& scope, const Node& node) {
    const bool has_text = node.attrs.has(kAssertMessage);
    return scope.add_constant(
        node.name + "/message",
        Tensor::scalar<std::string_view>(has_text ? node.attrs.get_string(kAssertMessage) : ""));
  }

  std::vector<const Node*> tapes_of(const Node& owner) const {
    const auto found = tapes_.find(&owner);
    return found != tapes_.end() ? found->second : std::vector<const Node*>();
  }

  // The list that will hold the tape's values.
  static Wire add_empty_list(FlatScope& scope, const Node& tape) {
    const TensorInfo& info = *tape.outputs[0];
    const Shape shape = info.dtype == DType::kVariant ? Shape::unknown() : info.shape;
    const Names inputs = {scope.add_constant(tape.name + "/element_shape", shape_as_tensor(shape)),
                          scope.add_constant(tape.name + "/max_num_elements", Tensor::scalar(-1))};
    const Attrs attrs = {{"element_dtype", info.dtype}, {"shape_type", DType::kInt32}};
    return {.name = scope.add(tape.name + "/empty", "EmptyTensorList", inputs, attrs).name(),
            .dtype = DType::kVariant};
  }

  Wire push_taped_value(FlatScope& scope, const Node& tape, const Wire& list) {
    const Wire item = scope.value(tape_attr(tape).edge, tape.name);
    return {.name = writer_
                        .add(tape.name + "/push", "TensorListPushBack", {list.name, item.name},
                             {{"element_dtype", item.dtype}})
                        .name(),
            .dtype = DType::kVariant};
  }

  // `wires` are the owner's outputs, then its tapes; `done` is what else it waits for.
  void finish_owner(const Node& owner, const std::vector<Wire>& wires, const Wire& done) {
    Names inputs;
    std::vector<DType> dtypes;
    auto wire = wires.begin();
    for (std::size_t i = 0; i < owner.outputs.size(); ++i, ++wire) {
      inputs.push_back(wire->name);
      dtypes.push_back(wire->dtype);
    }
    for (const Node* tape : tapes_of(owner)) tape_lists_[tape] = (wire++)->name;
    if (!done.name.empty()) inputs.push_back("^" + done.name);
    if (dtypes.empty()) {
      writer_.add_as(owner, "NoOp", inputs, {});
    } else {
      Attrs attrs = {{"T", dtypes}};
      if (is_on_demand(owner)) attrs.set(kOnDemand, true);
      writer_.add_as(owner, "IdentityN", inputs, attrs);
    }
  }

  // The If or Case that is being written. `home` is the scope that it is in.
  struct Choice {
    const Node& owner;
    const FlatScope& home;
    Wire selector;
    bool signals_end = false;  // Whether a last result says that the branch's effects are over.
  };

  void write_branches(FlatScope& scope, const Node& owner, Regions regions) {
    const Names controls = controls_of_owner(scope, owner);
    Wire selector = scope.value(owner.inputs[0], owner.name, controls);
    Names inputs = {selector.name};
    append(inputs, controls);
    selector = {
        .name =
            scope.add(owner.name + "/selector", "Identity", inputs, {{"T", selector.dtype}}).name(),
        .dtype = selector.dtype};
    const bool signals_end =
        owner.outputs.empty() ||
        std::ranges::any_of(regions, [](const auto& region) { return !region->effects.empty(); });
    const Choice choice{
        .owner = owner, .home = scope, .selector = selector, .signals_end = signals_end};
    const std::vector<Wire> wires = regions.size() == 1
                                        ? write_only_branch(scope, choice, *regions[0])
                                        : write_choice(scope, choice, regions, 0);
    finish_owner(owner, wires, signals_end ? wires.back() : Wire());
  }

  // The only branch of a Case runs whatever the index is, so it needs no Switch.
  std::vector<Wire> write_only_branch(FlatScope& scope, const Choice& choice,
                                      const Region& region) {
    FlatScope always(scope, choice.owner);
    always.leave_open(is_between(scope, choice, 0, 0));
    return write_branch(always, choice, region);
  }

  // A Case becomes a balanced tree of conds. An index out of range ends in the last branch.
  std::vector<Wire> write_choice(FlatScope& scope, const Choice& choice, Regions regions,
                                 int first) {
    if (regions.size() == 1) return write_branch(scope, choice, *regions[0]);
    const int half = static_cast<int>(regions.size() / 2);
    const std::string predicate = choice.owner.op->name == "If"
                                      ? choice.selector.name
                                      : is_between(scope, choice, first, first + half);
    FlatScope if_true(scope, choice.owner, predicate, true);
    std::vector<Wire> wires = write_choice(if_true, choice, regions.first(half), first);
    FlatScope if_false(scope, choice.owner, predicate, false);
    const std::vector<Wire> others =
        write_choice(if_false, choice, regions.subspan(half), first + half);
    for (std::size_t i = 0; i < wires.size(); ++i) {
      wires[i] = {
          .name = writer_
                      .add(choice.owner.name + "/Merge", "Merge", {others[i].name, wires[i].name},
                           {{"T", wires[i].dtype}, {"N", 2}})
                      .name(),
          .dtype = wires[i].dtype};
    }
    return wires;
  }

  static std::string is_between(FlatScope& scope, const Choice& choice, int begin, int end) {
    const std::string& name = choice.owner.name;
    const std::string index = scope.bring(choice.selector, choice.home).name;
    const auto compare = [&](const char* op, int bound) {
      const std::string constant = scope.add_constant(name + "/bound", Tensor::scalar(bound));
      return scope.add(cat(name, "/", op), op, {index, constant}, {{"T", DType::kInt32}}).name();
    };
    const Names both = {compare("GreaterEqual", begin), compare("Less", end)};
    return scope.add(name + "/in_range", "LogicalAnd", both, {}).name();
  }

  std::vector<Wire> write_branch(FlatScope& scope, const Choice& choice, const Region& region) {
    write_members(scope, &region);
    std::vector<Wire> wires;
    for (const Edge& result : region.results) {
      wires.push_back(scope.value(result, choice.owner.name));
    }
    for (const Node* tape : tapes_of(choice.owner)) {
      const Wire list = add_empty_list(scope, *tape);
      const bool is_here = tape_attr(*tape).edge.node->region == &region;
      wires.push_back(is_here ? push_taped_value(scope, *tape, list) : list);
    }
    if (!choice.signals_end) return wires;
    Names inputs = {scope.pivot()};
    append(inputs, scope.controls(region.effects));
    const Attrs attrs = {{"T", DType::kBool}};
    wires.push_back(
        {.name = writer_.add(choice.owner.name + "/done", "Identity", inputs, attrs).name(),
         .dtype = DType::kBool});
    return wires;
  }

  // One of the values that go round a loop.
  struct LoopVariable {
    DType dtype = DType::kInvalid;
    std::string merge;
    tf::NodeDef* next = nullptr;
    std::string inside{};  // As the body has it.
  };

  std::vector<LoopVariable> enter_loop(FlatScope& scope, FlatScope& frame, const Node& owner) {
    const Names controls = controls_of_owner(scope, owner);
    std::vector<Wire> initial;
    for (std::size_t i = 0; i < owner.outputs.size(); ++i) {
      initial.push_back(scope.value(owner.inputs[i], owner.name, controls));
    }
    for (const Node* tape : tapes_of(owner)) initial.push_back(add_empty_list(scope, *tape));
    if (initial.empty()) {  // A loop needs a value to keep it going.
      initial.push_back({.name = scope.add_constant(owner.name + "/token", Tensor::scalar(0)),
                         .dtype = DType::kInt32});
    }
    std::vector<LoopVariable> values;
    for (const Wire& wire : initial) {
      const Attrs type = {{"T", wire.dtype}};
      tf::NodeDef& enter = frame.enter(wire, /*is_constant=*/false);
      for (const std::string& control : controls) enter.add_input(control);
      tf::NodeDef& next = writer_.add(owner.name + "/NextIteration", "NextIteration", {}, type);
      tf::NodeDef& merge =
          writer_.add(owner.name + "/Merge", "Merge", {enter.name(), next.name()}, type);
      set_attr(merge, "N", 2);
      if (values.size() < owner.outputs.size() && wire.dtype != DType::kVariant) {
        const Edge param = owner.attrs.get_object<Region>("body")->params[values.size()];
        set_attr(merge, "_output_shapes", std::vector<Shape>{param.info().shape, Shape()});
      }
      values.push_back({.dtype = wire.dtype, .merge = merge.name(), .next = &next});
    }
    return values;
  }

  void write_loop(FlatScope& scope, const Node& owner, const Region& cond, const Region& body) {
    FlatScope frame(scope, owner);
    std::vector<LoopVariable> values = enter_loop(scope, frame, owner);

    frame.set_pivot(values[0].merge);
    for (std::size_t i = 0; i < cond.params.size(); ++i) {
      writer_.add_as(*cond.params[i].node, "Identity", {values[i].merge}, {{"T", values[i].dtype}});
    }
    write_members(frame, &cond);
    Names tested = {frame.value(cond.results[0], owner.name).name};
    append(tested, frame.controls(cond.effects));
    const std::string loop_cond =
        frame.add(owner.name + "/LoopCond", "LoopCond", tested, {}).name();

    std::vector<Wire> exits;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Attrs type = {{"T", values[i].dtype}};
      const std::string switched =
          writer_.add(owner.name + "/Switch", "Switch", {values[i].merge, loop_cond}, type).name();
      exits.push_back({.name = writer_.add(owner.name + "/Exit", "Exit", {switched}, type).name(),
                       .dtype = values[i].dtype});
      values[i].inside =
          (i < body.params.size()
               ? writer_.add_as(*body.params[i].node, "Identity", {switched + ":1"}, type)
               : writer_.add(owner.name + "/Identity", "Identity", {switched + ":1"}, type))
              .name();
    }
    frame.set_pivot(values[0].inside);
    write_members(frame, &body);
    close_loop(frame, owner, body, values);
    const bool signals_end = owner.outputs.empty() || holds_effects(owner);
    finish_owner(owner, exits, signals_end ? exits[0] : Wire());
  }

  void close_loop(FlatScope& frame, const Node& owner, const Region& body,
                  const std::vector<LoopVariable>& values) {
    const std::vector<const Node*> tapes = tapes_of(owner);
    const std::size_t count = body.results.size();
    for (std::size_t i = 0; i < values.size(); ++i) {
      Wire next{.name = values[i].inside};
      if (i < count) next = frame.value(body.results[i], owner.name);
      if (i >= count && !tapes.empty()) next = push_taped_value(frame, *tapes[i - count], next);
      values[i].next->add_input(next.name);
      values[i].next->add_input("^" + frame.pivot());
    }
    for (const std::string& effect : frame.controls(body.effects)) {
      values[0].next->add_input(effect);
    }
  }

  GraphWriter& writer_;
  AdjustNode adjust_;
  HashMap<const Region*, std::vector<const Node*>> members_;
  HashMap<const Node*, std::vector<const Node*>> tapes_;  // By owner.
  HashMap<const Node*, std::string> tape_lists_;          // Each tape's list, by its name.
};

}  // namespace

void write_flat(GraphWriter& writer, const std::vector<const Node*>& nodes, AdjustNode adjust) {
  FlatScope top(writer);
  FlatWriter(writer, nodes, adjust).write_members(top, nullptr);
}

}  // namespace kiln::io
