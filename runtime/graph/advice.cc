#include "runtime/graph/advice.h"

#include <array>

#include "runtime/graph/callers.h"

namespace kiln {
namespace {

// A smaller constant is more likely written in the source, such as a shape, than fetched.
constexpr std::size_t kFewestBytesOfData = 1024;

bool overwrites_with_a_constant(const Node& node) {
  return node.inputs.size() == 2 && !node.op->inputs.empty() &&
         node.op->inputs[0].use == Param::Use::kOverwritten && node.inputs[1].info().value;
}

bool holds_data(const Node& node) {
  if (!node.inputs.empty() || node.outputs.size() != 1) return false;
  const auto& value = node.outputs[0]->value;
  return value && value->byte_size() >= kFewestBytesOfData;
}

}  // namespace

Intent intent_of(const Node& node) {
  const Intent stated = node.origin->intent;
  if (stated != Intent::kExpression || node.source() == nullptr) return stated;
  if (node.op->traits.is_variable) return Intent::kVariable;
  if (overwrites_with_a_constant(node)) return Intent::kAssignValue;
  return holds_data(node) ? Intent::kEmbedValue : stated;
}

std::string cure_for(Intent intent, Location line, std::string_view when) {
  const bool native = is_native(line);
  switch (intent) {
    case Intent::kSetting:
      return cat("\n  Do that once, ", when, ", and keep the graph for every run.");
    case Intent::kExpression:
      break;
    case Intent::kEmbedValue:
      return cat(
          "\n  A value that is given to an op becomes a constant, which the graph keeps for good.",
          "\n  Build the ops once, ", when,
          ": on the tensor that the value was fetched from, or on a placeholder that you feed.");
    case Intent::kAssignValue:
      return cat("\n  Each assignment keeps its value in the graph, as a constant.\n  ",
                 native ? "Call Session::write(variable, value), which adds no node."
                        : cat("Build one assignment from a placeholder, ", when, ", and feed it."));
    case Intent::kInitializer:
      return cat(
          "\n  Call Session::initialize(), which adds no node; or build the initializer once, ",
          when, ".");
    case Intent::kVariable:
      return cat("\n  Variables and layers are the model itself, and each call builds them again.",
                 "\n  Build the model once, ", when, ", and feed each input to a placeholder.");
    case Intent::kGradient:
      return cat(
          "\n  gradients() and an optimizer's minimize() do not train: they build the backward "
          "pass.",
          "\n  Call them once, ", when, ", and run their result in the loop.");
    case Intent::kImport:
      return cat("\n  Each import adds the whole model again.\n  Import it once, ", when,
                 ", and keep the graph and its session for every run.");
  }
  return cat("\n  Build the expression once, ", when, ", and run ",
             native ? "its Output" : "that tensor", " in the loop.");
}

std::string finalized_message(const Origin& origin, std::string_view what, Location finalized_at) {
  const CallPath path = paths_of(std::array{&origin}).front();
  const std::string callers = describe_callers(path, "    ");
  const std::string remedy = how_to_get_lines(path);
  return cat("Graph is finalized and cannot be modified.\n  ", origin.location.to_string(),
             " tried to ", printable(what), callers.empty() ? "" : "\n    ", callers, "\n  ",
             finalized_at.to_string(), " finalized the graph",
             cure_for(origin.intent, origin.location, "before finalize()"),
             remedy.empty() ? "" : "\n  ", remedy);
}

}  // namespace kiln
