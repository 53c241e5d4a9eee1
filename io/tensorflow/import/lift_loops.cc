// From Enter, Merge, Switch, NextIteration and Exit to While.
//
//   i = Merge(Enter(0), NextIteration(j))      w = While(0, condition(i): i < n, body(i): i + 1)
//   s = Switch(i, LoopCond(i < n))         ->  y = Identity(w)
//   j = s:1 + 1
//   y = Exit(s:0)
//
// Each Merge is a value of the loop. The condition is what the LoopCond needs, and the body is what
// the NextIteration nodes need.

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/import/functions.h"
#include "io/tensorflow/import/lifter.h"
#include "io/tensorflow/import/nodes/loop_builder.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

// TensorFlow checked this against the body when it built the loop.
Shape recorded_shape(const tf::NodeDef& merge) {
  const auto& shapes = attr_or_empty(merge, "_output_shapes").list().shape();
  return shapes.empty() ? Shape::unknown() : shape_from_proto(shapes[0]);
}

}  // namespace

// The nodes inside the loop that `pending` needs, in order. The condition and the body are regions
// of their own, so a node that both need is added twice.
std::vector<int> Lifter::loop_members(int context, std::vector<int> pending) const {
  std::vector<int> members;
  HashSet<int> seen;
  const int depth = structure_->contexts[context].depth;
  while (!pending.empty()) {
    const int place = pending.back();
    pending.pop_back();
    if (place == InputRef::kBound || !seen.insert(place).second) continue;
    const StructuredNode& member = structured(place);
    if (structure_->contexts[member.context].depth < depth) continue;
    if (member.role == Role::kLoopMerge && member.context == context) continue;
    members.push_back(place);
    for (const InputRef& input : member.inputs) pending.push_back(input.node);
  }
  sort_by_position(members);
  return members;
}

// Whether the loop value at the place `value` is invariant: it is a variable, or the body gives it
// back unchanged.
bool Lifter::passes_through(int value, const Edge& initial) const {
  const bool is_reference =
      list_.def(value).op() == "RefMerge" && variable_behind(initial) != nullptr;
  if (is_reference || initial.info().kind == TensorInfo::Kind::kResourceVariable) return true;
  int source = structured(value).inputs[1].node;
  while (source != InputRef::kBound && structured(source).context == structured(value).context &&
         (structured(source).is_identity || list_.def(source).op() == "Identity") &&
         !structured(source).inputs.empty() && !structured(source).inputs[0].is_control()) {
    source = structured(source).inputs[0].node;
  }
  return source == value;
}

void Lifter::add_loop(const Loop& loop) {
  const int context = structured(loop.values[0]).context;
  std::vector<LoopValue> values;
  std::vector<int> next_values;
  for (const int value : loop.values) {
    const Edge initial = edge_of(structured(value).inputs[0], value);
    values.push_back({.initial = initial,
                      .shape = recorded_shape(list_.def(value)),
                      .is_invariant = passes_through(value, initial)});
    next_values.push_back(structured(value).inputs[1].node);
  }
  const auto bind = [&](std::span<const Edge> edges, const Node* done) {
    for (std::size_t i = 0; i < edges.size(); ++i) {
      added_[loop.values[i]] = {.done = done != nullptr ? done : edges[i].node,
                                .outputs = {edges[i]}};
    }
  };
  const auto add_condition = [&](std::span<const Edge> params) {
    bind(params, nullptr);
    const std::vector<int> members = loop_members(context, {loop.condition.node});
    functions_.count_copies(std::ssize(members));
    add_context_nodes(context, members);
    return RegionResults{.results = {edge_of(loop.condition, loop.exits[0])}};
  };
  const auto add_body = [&](std::span<const Edge> params) {
    bind(params, nullptr);
    const std::vector<int> members = loop_members(context, next_values);
    add_context_nodes(context, members);
    RegionResults body{.results = {}, .effects = effects_among(members)};
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Edge next = edge_of(structured(loop.values[i]).inputs[1], loop.values[i]);
      body.results.push_back(next);
      if (values[i].is_invariant && next != params[i]) body.effects.push_back(next.node);
    }
    return body;
  };
  const AddedLoop added =
      add_loop_node(adder_, site_at(loop.exits[0]).part("While"), values, add_condition, add_body);

  bind(added.last_values, added.node);
  for (const int exit : loop.exits) {
    Site site = site_at(exit);
    site.inputs = {edge_of(structured(exit).inputs[0], exit)};
    if (site.inputs[0].node != added.node) site.controls = {added.node};
    const Node* node = adder_.add_identity(site);
    added_[exit] = {.named = node, .done = node};
  }
}

}  // namespace kiln::io
