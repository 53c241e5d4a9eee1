// get_variable(): making a variable, or finding one to share, by its name in a VariableScope.
#include "kiln/get_variable.h"

#include "ops/train/support.h"
#include "runtime/graph/change.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

std::string origin_of(const Operation& node) { return node.location().to_string(); }

Variable reuse(const Operation& node, const Shape& shape, DType dtype, Location where) {
  const Variable variable(node.output(0));
  require(variable.shape().is_compatible_with(shape), "Trying to share variable ", node.name(),
          ", but ", where.to_string(), " asks for the shape ", shape, " and ", origin_of(node),
          " made it ", variable.shape());
  require(dtype == DType::kInvalid || dtype == variable.dtype(), "Trying to share variable ",
          node.name(), ", but ", where.to_string(), " asks for ", dtype, " and ", origin_of(node),
          " made it ", variable.dtype());
  return variable;
}

Variable create(const Graph& graph, VariableSpec spec, Location where) {
  Change change(graph, where, cat("add the variable ", spec.name), Intent::kVariable);
  require(spec.shape.is_fully_defined(), where.to_string(), ": the new variable '", spec.name,
          "' needs a fully defined shape, not ", spec.shape);
  GetVariableOptions& options = spec.options;
  if (options.dtype == DType::kInvalid) options.dtype = DType::kFloat32;
  if (!options.initializer) {
    options.initializer =
        is_floating(options.dtype) ? initializers::glorot_uniform() : initializers::zeros();
  }
  Variable variable = make_variable(graph, spec);
  // The node gets a suffix if a name scope has the same name. No node has it, so take it back.
  if (variable.op().name() != spec.name) {
    change.rename(HandleAccess::resolve(variable).edge.node, spec.name);
  }
  return variable;
}

}  // namespace

Variable get_variable(const Graph& graph, std::string_view name, const Shape& shape,
                      const GetVariableOptions& options, Location where) {
  require(!name.empty(), where.to_string(), ": get_variable needs a name");
  const std::shared_ptr<VariableScopeState> scope = current_variable_scope(graph);
  const std::string full_name = cat(scope ? scope->prefix : "", name);
  const Reuse mode = scope ? scope->reuse : Reuse::kNone;

  // Held to the end, so that two threads cannot both find the variable missing and make it.
  const auto lock = HandleAccess::store(graph)->lock();
  const Operation found = graph.find_operation(full_name);
  if (!found) {
    if (mode != Reuse::kRequired) return create(graph, {full_name, shape, options}, where);
    throw NotFoundError(cat("Variable ", full_name, " does not exist. ", where.to_string(),
                            " asks for it in a VariableScope with Reuse::kRequired; with "
                            "Reuse::kAuto it would be made."));
  }
  if (!HandleAccess::resolve(found).edge.node->op->traits.is_variable) {
    throw AlreadyExistsError(cat(where.to_string(), ": the name '", full_name, "' is taken by the ",
                                 found.type(), " that ", origin_of(found), " made"));
  }
  if (mode != Reuse::kNone) return reuse(found, shape, options.dtype, where);
  throw AlreadyExistsError(cat("Variable ", full_name, " already exists, disallowed. ",
                               origin_of(found), " made it, and ", where.to_string(),
                               " asks for a new one. To share it, open its VariableScope with "
                               "Reuse::kAuto or Reuse::kRequired."));
}

}  // namespace kiln
