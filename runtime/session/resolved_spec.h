// A StepSpec as nodes and edges, for questions about a run that need no session.
#pragma once

#include <memory>
#include <vector>

#include "kiln/session.h"
#include "runtime/graph/graph_store.h"
#include "runtime/graph/needed_nodes.h"

namespace kiln {

struct ResolvedSpec {
  // Throws InvalidArgumentError for handles of two graphs or two scratches.
  explicit ResolvedSpec(const StepSpec& spec);

  std::shared_ptr<GraphStore> store;  // Null if the spec names nothing.
  RunQuery query;
};

// The nodes of `needs` that do any work, with those inside regions, in the order they were built.
std::vector<const Node*> working_nodes(const PrunedGraph& needs);

// Handles for `edges`, each once, in the order they were built.
std::vector<Output> outputs_as_built(const std::shared_ptr<GraphStore>& store,
                                     std::vector<Edge> edges);

}  // namespace kiln
