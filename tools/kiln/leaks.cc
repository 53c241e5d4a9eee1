#include "leaks.h"

#include "bulk_constants.h"
#include "chains.h"
#include "growing_lists.h"
#include "housekeeping.h"
#include "kiln/error.h"
#include "repeats.h"

namespace kiln::cli {
namespace {

// A SavedModel has a constant for each tensor that one of its functions captures, also if no node
// calls that function.
void set_captures_aside(const Structure& graph, Ledger& ledger) {
  for (Id id = 0; id < graph.size(); ++id) {
    if (graph[id].is_constant() && graph.consumers(id).empty()) ledger.set_aside(id);
  }
}

}  // namespace

PatternText text_of(Pattern pattern) {
  switch (pattern) {
    case Pattern::kExpression:
      return {"expression", "an expression is built again and again",
              "Build it once, before the loop, and feed what changes to a placeholder."};
    case Pattern::kConstant:
      return {
          "constant", "a fetched or NumPy value is made a constant each time",
          "Build the ops once, on the tensor that was fetched or on a placeholder that you feed."};
    case Pattern::kAssign:
      return {
          "assign", "an assignment is built for each new value",
          "Build one assignment and feed it, or use Variable.load() (in Kiln, Session::write)."};
    case Pattern::kImport:
      return {"import", "a whole model is imported again",
              "Import it once, and keep the graph and its session."};
    case Pattern::kModel:
      return {"model", "a whole model is built again",
              "Build it once, on a placeholder, or give each model a graph of its own."};
    case Pattern::kGradient:
      return {"gradient", "a gradient or an optimizer's step is built again",
              "Call gradients() or minimize() once, before the loop, and run the result."};
    case Pattern::kSaver:
      return {"saver", "a Saver is made again for the same variables",
              "Make one Saver, before the loop, and call its save() or restore() in the loop."};
    case Pattern::kInitializer:
      return {"initializer", "an initializer is made again for the same variables",
              "Make the initializer once, and run that op whenever you need it."};
    case Pattern::kSummary:
      return {"summary", "summaries are made or merged again",
              "Make and merge them once, before the loop, and run the merged op."};
  }
  throw InternalError("a leak has an unknown pattern");
}

Leaks find_leaks(const Nodes& nodes, ModelKind kind) {
  const Structure graph(nodes);
  Ledger ledger(graph);
  if (kind == ModelKind::kSavedModel) set_captures_aside(graph, ledger);
  const Housekeeping housekeeping(graph, ledger);
  claim_chains(graph, ledger);
  claim_growing_lists(graph, ledger);
  claim_repeats(graph, housekeeping, ledger);
  claim_bulk_constants(graph, housekeeping, ledger);
  housekeeping.claim_for_leaked_variables(ledger);
  return ledger.close();
}

}  // namespace kiln::cli
