#include "ops/train/support.h"

#include <cmath>

#include "kiln/ops/math.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "runtime/graph/change.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

Variable make_resource_variable(const Output& initial_value, const VariableSpec& spec) {
  const Graph graph = initial_value.graph();
  Change change(graph, Location::here(), "add a variable");
  // TensorFlow tells resources apart by their shared names, so find the free name first.
  std::string name = spec.name;
  for (int suffix = 1; graph.find_operation(name); ++suffix) name = cat(spec.name, "_", suffix);
  const Output handle = add_tensor(
      graph, "VarHandleOp", {},
      {{"dtype", spec.options.dtype}, {"shape", spec.shape}, {"shared_name", name}}, name);
  const Operation initializer =
      add_op("AssignVariableOp", {handle, initial_value}, {}, name + "/Assign", change.location());
  const Output snapshot = add_tensor("ReadVariableOp", {handle}, {}, name + "/Read/ReadVariableOp");

  const Edge edge = HandleAccess::resolve(handle).edge;
  change.record_variable({.node = edge.node,
                          .initializer = HandleAccess::resolve(initializer).edge.node,
                          .initial_value = HandleAccess::resolve(initial_value).edge,
                          .snapshot = HandleAccess::resolve(snapshot).edge,
                          .trainable = spec.options.trainable});
  change.add_to_collection(collections::kGlobalVariables, edge);
  if (spec.options.trainable) change.add_to_collection(collections::kTrainableVariables, edge);
  return Variable(handle);
}

Output initial_value_of(const Graph& graph, const VariableSpec& spec) {
  const ScopeGuard names = open_scope(graph, {.name_prefix = spec.name + "/Initializer/"});
  Output value = spec.options.initializer(graph, spec.shape, spec.options.dtype);
  require(value.dtype() == spec.options.dtype && value.shape().is_compatible_with(spec.shape),
          "the initializer of '", spec.name, "' gave ", value.dtype(), " ", value.shape(), ", not ",
          spec.options.dtype, " ", spec.shape);
  if (value.shape() == spec.shape) return value;
  return add_tensor("EnsureShape", {value}, {{"shape", spec.shape}});
}

}  // namespace

Output scalar_in(const Graph& graph, const Operand& value, DType dtype, std::string_view what) {
  require(value.has_value(), what, " is missing");
  with_rank(shape_of(value), 0, what);
  const Composite composite(graph, what, {value}, Location::here());
  return ops::cast(composite.tensor(value, dtype), dtype);
}

void require_not_negative(const Operand& value, std::string_view what) {
  if (const std::optional<Tensor> known = constant_value(value)) {
    const auto number = known->converted(DType::kFloat64).item<double>();
    require(std::isfinite(number) && number >= 0, what, " must be finite and at least 0, not ",
            number);
  }
}

Variable make_variable(const Graph& graph, const VariableSpec& spec) {
  const ScopeGuard outside = open_init_scope(graph);
  const ScopeGuard root = open_scope(graph, {.name_prefix = ""});
  const Output initial_value = initial_value_of(graph, spec);
  if (spec.resource) return make_resource_variable(initial_value, spec);
  return ops::variable(
      initial_value,
      {.trainable = spec.options.trainable, .local = spec.options.local, .name = spec.name});
}

Variable make_slot(const Output& primary, std::string_view name, const Initializer& initializer) {
  require(primary.shape().is_fully_defined(), "'", primary.name(),
          "' needs a fully defined shape to have the slot '", name, "', not ", primary.shape());
  return make_variable(
      primary.graph(),
      {.name = cat(primary.op().name(), "/", name),
       .shape = primary.shape(),
       .options = {.dtype = primary.dtype(), .initializer = initializer, .trainable = false},
       .resource = is_resource_variable(primary)});
}

Operation group_in_scope(const Graph& graph, std::string_view name,
                         FunctionRef<std::vector<Operation>()> add_nodes) {
  Change change(graph, Location::here(), "add a group");
  const NameScope scope(graph, name);
  const ControlDependencies after(graph, add_nodes());
  Operation group = ops::no_op(graph);
  const std::string_view prefix = scope.prefix();
  change.rename(HandleAccess::resolve(group).edge.node, prefix.substr(0, prefix.size() - 1));
  return group;
}

bool is_alive(const Output& tensor) {
  try {
    return tensor && HandleAccess::resolve(tensor).edge.node != nullptr;
  } catch (const FailedPreconditionError&) {
    return false;
  }
}

std::shared_ptr<VariableScopeState> current_variable_scope(const Graph& graph) {
  return HandleAccess::store(graph)->scopes().current().variables;
}

}  // namespace kiln
