#include "io/tensorflow/import/lifter.h"

#include <algorithm>

#include "io/files/file.h"
#include "io/tensorflow/import/calls.h"
#include "io/tensorflow/import/nodes/effects.h"
#include "io/tensorflow/import/nodes/tensor_arrays.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln::io {
namespace {

void check_output(const NodeList& list, const InputRef& input, int consumer, std::size_t count) {
  if (input.is_control() || static_cast<std::size_t>(input.index) < count) return;
  fail(describe(list.def(consumer)), " takes output ", input.index, " of ",
       describe(list.def(input.node)), ", which has ", count);
}

}  // namespace

Lifter::Lifter(NodeList& list, NodeAdder& adder, Functions& functions, const Call* call)
    : list_(list),
      adder_(adder),
      functions_(functions),
      call_(call),
      structure_(list.structure()),
      added_(list.size()) {}

void Lifter::add_all() {
  if (structure_ == nullptr) {
    for (const int place : list_.sorted().order) {
      add_plain(place, site_of(place, list_.sorted().inputs[place]));
      if (call_ == nullptr) list_.release(place);
    }
    return;
  }
  add_context_nodes(Context::kTop, structure_->order);
  close_flat_loops();
}

const Node* Lifter::named_node(int place) const {
  const auto flat = flat_.find(place);
  return flat != flat_.end() ? flat->second : added_[place].named;
}

std::vector<const Node*> Lifter::effects_among(const std::vector<int>& places) const {
  std::vector<const Node*> effects;
  if (call_ == nullptr) return effects;
  const Region* region = adder_.change().store().scopes().current().region;
  for (const int place : places) {
    const Node* node = named_node(place);
    if (node != nullptr && node->region == region && has_effect(*node)) effects.push_back(node);
  }
  return effects;
}

Edge Lifter::edge_of(const InputRef& input, int consumer) const {
  if (input.node == InputRef::kBound) return input.bound;
  const Added& added = added_[input.node];
  if (added.done == nullptr) {
    fail(describe(list_.def(consumer)), " uses ", describe(list_.def(input.node)),
         " outside its branch or loop");
  }
  if (input.is_control()) return {added.done, Edge::kWholeNode};
  const std::size_t count =
      added.outputs.empty() ? added.named->outputs.size() : added.outputs.size();
  check_output(list_, input, consumer, count);
  return added.outputs.empty() ? Edge{added.named, input.index} : added.outputs[input.index];
}

Site Lifter::site_at(int place) const {
  const std::string& name = list_.def(place).name();
  if (call_ != nullptr) return {.name = call_->prefix + name, .in_function = true};
  if (structure_ != nullptr && structured(place).flat) return {.name = name + "/lifted"};
  return {.name = name, .owns_name = true};
}

Site Lifter::site_of(int place, const InputRefs& inputs) const {
  Site site = site_at(place);
  bool starts_call = inputs.empty() && list_.def(place).op() != "Const";
  for (const InputRef& input : inputs) {
    const Edge edge = edge_of(input, place);
    if (input.is_control()) {
      site.controls.push_back(edge.node);
    } else {
      site.inputs.push_back(edge);
    }
    starts_call |= call_ != nullptr && input.node < std::ssize(call_->args);
  }
  if (call_ != nullptr && call_->after != nullptr && starts_call) {
    site.controls.push_back(call_->after);
  }
  return site;
}

void Lifter::sort_by_position(std::vector<int>& places) const {
  std::ranges::sort(places, {}, [&](int place) { return structured(place).position; });
}

// `places` are in order, and in `context` or deeper.
void Lifter::add_context_nodes(int context, const std::vector<int>& places) {
  const std::vector<Cond> conds = group_conds(context, places);
  auto cond = conds.begin();
  for (const int place : places) {
    if (context == Context::kTop && structured(place).flat) add_flat(place);
    if (!structured(place).lifted || structured(place).context != context) continue;
    if (cond != conds.end() && cond->merges[0] == place) add_cond(*cond++);
    add_lifted(place);
    const bool is_ordinary = context == Context::kTop && structured(place).role == Role::kPlain;
    if (is_ordinary && call_ == nullptr) list_.release(place);
  }
}

void Lifter::add_lifted(int place) {
  const StructuredNode& current = structured(place);
  const tf::NodeDef& def = list_.def(place);
  const auto become = [&](const Node* node) { added_[place] = {.named = node, .done = node}; };
  if (current.role == Role::kMerge) {
    add_merge(place);
  } else if (current.role == Role::kExit) {
    const Loop& loop = structure_->loop_of(place);
    if (loop.exits[0] == place) add_loop(loop);
  } else if (current.role == Role::kArray) {
    const Node* list = add_array(adder_, def, site_of(place, current.inputs));
    added_[place] = {.named = list, .done = list, .outputs = {{list, 0}, {list, 0}}};
  } else if (current.role == Role::kArrayOp) {
    become(add_lifted_array_op(place));
  } else if (current.is_identity) {
    become(adder_.add_identity(site_of(place, current.inputs)));
  } else {
    add_plain(place, site_of(place, current.inputs));
  }
}

const Node* Lifter::add_lifted_array_op(int place) {
  const StructuredNode& current = structured(place);
  const tf::NodeDef& array = list_.def(current.array);
  Site site = site_of(place, current.inputs);
  const int own_inputs = array_op_inputs(list_.def(place).op()) - 1;
  Edge& flow = site.inputs[own_inputs - 1];
  auto next = site.inputs.begin() + own_inputs;
  for (const int write : current.missed_writes) {
    const auto end = next + array_op_inputs(list_.def(write).op()) - 2;
    Site again = site.part("missed_write", {next, end});
    // In TensorFlow a gradient follows only the flow, so none goes back to a missed write's value.
    for (Edge& input : again.inputs) {
      const DType dtype = input.info().dtype;
      if (!(is_floating(dtype) || is_complex(dtype)) || input.info().is_list()) continue;
      input = {adder_.add_op("StopGradient", site.part("missed_value", {input})), 0};
    }
    again.inputs.push_back(flow);
    flow = {add_array_op(adder_, list_.def(write), array, std::move(again)), 0};
    next = end;
  }
  site.inputs.resize(own_inputs);
  return add_array_op(adder_, list_.def(place), array, std::move(site));
}

const Node* Lifter::add_as_it_is(int place, const Site& site) {
  const tf::NodeDef& def = list_.def(place);
  const auto guess_outputs = [&] { return list_.guess_outputs(place); };
  if (def.op() != "IdentityN") return adder_.add(def, site, list_.attrs(place), guess_outputs);
  Attrs attrs = list_.attrs(place);
  functions_.gradients().attach(attrs);
  return adder_.add(def, site, attrs, guess_outputs);
}

void Lifter::add_plain(int place, Site site) {
  if (call_ != nullptr && place < std::ssize(call_->args)) {
    const Edge arg = call_->args[place];
    added_[place] = {.done = arg.node, .outputs = {arg}};
    return;
  }
  const tf::NodeDef& def = list_.def(place);
  const auto add_caller = [&](const Site& where) { return add_as_it_is(place, where); };
  if (auto result = add_call(adder_, functions_, *this, def, site, add_caller)) {
    added_[place] = {
        .named = result->node, .done = result->node, .outputs = std::move(result->outputs)};
    return;
  }
  if (def.op() == "OptionalGetValue" && site.inputs.size() == 1) {
    site.inputs[0] = functions_.optionals().choose(def, site.inputs[0]);
  }
  const Node* node = add_with_saved_gradient(place, site);
  if (node == nullptr) node = add_as_it_is(place, site);
  added_[place] = {.named = node, .done = node};
}

void Lifter::add_flat(int place) {
  const tf::NodeDef& def = list_.def(place);
  Site site = site_at(place);
  if (call_ == nullptr) site = {.name = def.name(), .owns_name = true};
  Attrs attrs = list_.attrs(place);
  for (const InputRef& input : list_.sorted().inputs[place]) {
    if (input.back_edge) {
      if (attrs.has(BackEdges::kAttr)) continue;
      flat_loops_.emplace_back(place, std::make_shared<BackEdges>());
      attrs.set(BackEdges::kAttr, flat_loops_.back().second);
      continue;
    }
    const auto flat = flat_.find(input.node);
    if (flat != flat_.end()) check_output(list_, input, place, flat->second->outputs.size());
    const Edge edge = flat != flat_.end() ? Edge{flat->second, input.index} : edge_of(input, place);
    if (input.is_control()) {
      site.controls.push_back(edge.node);
    } else {
      site.inputs.push_back(edge);
    }
  }
  const Node* node = nullptr;
  if (const int write = structured(place).unrepeatable_write; write != kNoNode) {
    const std::string reason = cat("after the write ", quote(list_.def(write).name()),
                                   " in a branch or a loop, whose flow it does not take");
    node = adder_.add_unsupported(def.op(), reason, site, attrs, list_.guess_outputs(place));
  } else {
    node = adder_.add(def, site, attrs, [&] { return list_.guess_outputs(place); });
  }
  flat_[place] = node;
  if (!structured(place).lifted) added_[place] = {.named = node, .done = node};
}

void Lifter::close_flat_loops() {
  for (const auto& [place, back_edges] : flat_loops_) {
    int position = 0;
    for (const InputRef& input : list_.sorted().inputs[place]) {
      if (input.back_edge) {
        const auto next = flat_.find(input.node);
        require(next != flat_.end() && input.index < std::ssize(next->second->outputs),
                describe(list_.def(place)), " cannot take ", describe(list_.def(input.node)));
        back_edges->inputs.push_back({position, {next->second, input.index}});
      }
      if (!input.is_control()) ++position;
    }
  }
}

}  // namespace kiln::io
