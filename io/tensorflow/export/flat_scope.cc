#include "io/tensorflow/export/flat_scope.h"

#include "runtime/base/hash_table.h"
#include "runtime/graph/node.h"

namespace kiln::io {

FlatScope::FlatScope(FlatScope& parent, const Node& owner)
    : writer_(parent.writer_), parent_(&parent), owner_(&owner) {
  for (const int input : written_inputs(owner)) {
    written_.insert(variable_behind(owner.inputs[input]));
  }
  written_.erase(nullptr);
}

FlatScope::FlatScope(FlatScope& parent, const Node& owner, const std::string& predicate, bool side)
    : FlatScope(parent, owner) {
  predicate_ = predicate;
  side_ = side;
  pivot_ = writer_
               .add(cat(owner.name, side ? "/switch_t" : "/switch_f"), "Identity",
                    {cross({.name = predicate, .dtype = DType::kBool}).name}, {{"T", DType::kBool}})
               .name();
}

Wire FlatScope::wire(Edge edge) {
  const FlatScope* home = this;
  for (;
       home->parent_ != nullptr && (home->region_ == nullptr || home->region_ != edge.node->region);
       home = home->parent_) {
    // If the scope writes the variable, take the variable itself. In TensorFlow, an Identity of it
    // from outside would keep the value from before the write.
    const Node* variable = home->written_.empty() ? nullptr : variable_behind(edge);
    if (home->written_.contains(variable)) edge = {variable, 0};
  }
  return bring({.name = input_name(edge),
                .dtype = writer_.dtype_in_file(edge),
                .is_reference = !writer_.is_frozen() && is_reference(edge)},
               *home);
}

Wire FlatScope::bring(const Wire& wire, const FlatScope& home) {
  std::vector<FlatScope*> path;
  for (FlatScope* scope = this; scope != &home; scope = scope->parent_) path.push_back(scope);
  Wire brought = wire;
  for (; !path.empty(); path.pop_back()) brought = path.back()->cross(brought);
  return brought;
}

Wire FlatScope::cross(const Wire& outside) {
  const auto [entry, is_new] = crossed_.try_emplace(outside.name, outside);
  Wire& inside = entry->second;
  if (!is_new || is_open_) return inside;
  if (predicate_.empty()) {
    inside.name = enter(outside, /*is_constant=*/true).name();
  } else {
    const tf::NodeDef& def =
        writer_.add(owner_->name + "/Switch", outside.is_reference ? "RefSwitch" : "Switch",
                    {outside.name, predicate_}, {{"T", outside.dtype}});
    inside.name = side_ ? def.name() + ":1" : def.name();
  }
  return inside;
}

// "parallel_iterations" is 1, so that each iteration sees what the one before wrote.
tf::NodeDef& FlatScope::enter(const Wire& wire, bool is_constant) {
  return parent_->add(owner_->name + "/Enter",
                      is_constant && wire.is_reference ? "RefEnter" : "Enter", {wire.name},
                      {{"T", wire.dtype},
                       {"frame_name", owner_->name},
                       {"is_constant", is_constant},
                       {"parallel_iterations", 1}});
}

Wire FlatScope::value(Edge edge, const std::string& reader,
                      const std::vector<std::string>& controls) {
  Wire found = wire(edge);
  if (found.dtype != DType::kResource || !is_resource(edge)) return found;
  std::vector<std::string> inputs = {found.name};
  inputs.insert(inputs.end(), controls.begin(), controls.end());
  const DType dtype = edge.info().dtype;
  return {
      .name = add(reader + "/ReadVariableOp", "ReadVariableOp", inputs, {{"dtype", dtype}}).name(),
      .dtype = dtype};
}

std::vector<std::string> FlatScope::controls(const std::vector<const Node*>& nodes) const {
  std::vector<std::string> names;
  HashSet<const Node*> seen;
  for (const Node* node : nodes) {
    if (node->region == region_ && seen.insert(node).second) names.push_back("^" + node->name);
  }
  return names;
}

tf::NodeDef& FlatScope::add(std::string_view name, std::string_view op,
                            std::vector<std::string> inputs, const Attrs& attrs) {
  if (!pivot_.empty()) inputs.push_back("^" + pivot_);
  return writer_.add(name, op, inputs, attrs);
}

std::string FlatScope::add_constant(std::string_view name, const Tensor& value) {
  return add(name, "Const", {}, {{"dtype", value.dtype()}, {"value", value}}).name();
}

}  // namespace kiln::io
