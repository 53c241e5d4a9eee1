// Making and reading variables, both TensorFlow 1's reference variables and resource variables.
#include "kiln/ops/state.h"
#include "kiln/scopes.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/state/state_ops.h"
#include "runtime/graph/change.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/scope_stacks.h"

namespace kiln {
namespace {

template <TensorInfo::Kind kKind>
void infer_variable(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kByteCopyable);
  context.add_output({.dtype = dtype, .kind = kKind, .shape = context.attrs().get_shape("shape")});
}

void infer_probe(InferContext& context) { context.add_output(DType::kBool, {}); }

Kernel prepare_probe(PrepareContext& /*context*/) {
  return [](RunContext& run) { *run.output<bool>(0) = run.input(0) != nullptr; };
}

}  // namespace

void register_variable_ops(OpRegistry& registry) {
  const auto add_variable = [&](const char* name, InferFn infer) {
    registry.add({.name = name,
                  .attrs = {"dtype", "shape", "container", "shared_name"},
                  .defaults = {{"container", ""}, {"shared_name", ""}},
                  .traits = {.is_variable = true},
                  .infer = infer,
                  .gradient = kNoGradient});
  };
  add_variable("Variable", infer_variable<TensorInfo::Kind::kReferenceVariable>);
  add_variable("VariableV2", infer_variable<TensorInfo::Kind::kReferenceVariable>);
  add_variable("VarHandleOp", infer_variable<TensorInfo::Kind::kResourceVariable>);
  // The planner gives a variable a new value at each write, and later writes leave the earlier
  // values intact while they are in use. So a read is a view, and copies nothing.
  registry.add({.name = "ReadVariableOp",
                .inputs = {input("dtype", kByteCopyable)},
                .traits = {.only_reshapes = true},
                .infer = infer_like_first_input,
                .prepare = prepare_view,
                .cost = cost_of_view,
                .gradient = kPassGradientThrough});
  const auto add_probe = [&](const char* name, const char* type_attr) {
    registry.add({.name = name,
                  .inputs = {input(type_attr, kByteCopyable).used_as(Param::Use::kProbed)},
                  .traits = {.stateful = true},
                  .infer = infer_probe,
                  .prepare = prepare_probe,
                  .gradient = kNoGradient});
  };
  add_probe("IsVariableInitialized", "dtype");
  add_probe("VarIsInitializedOp", nullptr);
}

Output add_variable_update(std::string_view reference_op, std::string_view resource_op,
                           const OperandList& inputs, const Attrs& attrs, std::string_view name,
                           Location where) {
  const Composite composite(reference_op, inputs, where);
  const Output variable = composite.tensor(inputs[0]);
  if (!is_resource_variable(variable)) return add_tensor(reference_op, inputs, attrs, name);
  Attrs resource_attrs = attrs;
  resource_attrs.erase("validate_shape");  // TensorFlow 1 refuses it on a resource op.
  const Operation update = add_op(resource_op, inputs, std::move(resource_attrs), {}, where);
  const ControlDependencies after(composite.graph(), {update});
  return add_tensor("ReadVariableOp", {variable}, {}, name);
}

namespace ops {

Variable variable(const Output& initial_value, const VariableOptions& options, Location where) {
  const Composite composite("Variable", {initial_value}, where);
  const Graph& graph = composite.graph();
  const ScopeGuard outside = open_init_scope(graph);
  Change change(graph, where, "add a variable");
  const Output tensor = add_tensor(
      graph, "VariableV2", {}, {{"dtype", initial_value.dtype()}, {"shape", initial_value.shape()}},
      name_or(options.name, "Variable"));
  const NameScope inside(graph, tensor.op().name() + "/");
  const auto edge_of = [](const Output& output) { return HandleAccess::resolve(output).edge; };
  const bool validate_shape = initial_value.shape().is_fully_defined();
  const VariableRecord record{
      .node = edge_of(tensor).node,
      .initializer =
          edge_of(assign(Variable(tensor), initial_value, {.validate_shape = validate_shape})).node,
      .initial_value = edge_of(initial_value),
      .snapshot = edge_of(identity(tensor, {.name = "read"})),
      .trainable = options.trainable && !options.local && is_floating(tensor.dtype())};
  change.record_variable(record);
  change.add_to_collection(
      options.local ? collections::kLocalVariables : collections::kGlobalVariables,
      edge_of(tensor));
  if (record.trainable) change.add_to_collection(collections::kTrainableVariables, edge_of(tensor));
  return Variable(tensor);
}

Output read_value(const Variable& variable, const OpOptions& options, Location where) {
  const Composite composite("read_value", {variable}, where);
  return add_tensor(is_resource_variable(variable) ? "ReadVariableOp" : "Snapshot", {variable}, {},
                    options.name);
}

Output is_variable_initialized(const Variable& variable, const OpOptions& options, Location where) {
  const Composite composite("is_variable_initialized", {variable}, where);
  return add_tensor(is_resource_variable(variable) ? "VarIsInitializedOp" : "IsVariableInitialized",
                    {variable}, {}, options.name);
}

Operation variables_initializer(const Graph& graph, const std::vector<Variable>& variables,
                                const OpOptions& options, Location where) {
  const Composite composite(graph, "an initializer", variables, where);
  std::vector<Operation> initializers;
  for (const Variable& variable : variables) {
    initializers.push_back(variable.initializer());
    if (!initializers.back()) {
      fail("the graph has no initializer for the variable '", printable(variable.op().name()), "'");
    }
  }
  const ControlDependencies after(composite.graph(), initializers);
  return no_op(graph, {.name = name_or(options.name, "init")});
}

Operation global_variables_initializer(const Graph& graph, Location where) {
  return variables_initializer(graph, graph.global_variables(), {}, where);
}

Operation local_variables_initializer(const Graph& graph, Location where) {
  return variables_initializer(graph, graph.local_variables(), {}, where);
}

}  // namespace ops
}  // namespace kiln
