// Converts between the public handles (Graph, Operation, Output) and the stores and nodes behind
// them.
#pragma once

#include <memory>

#include "kiln/graph.h"
#include "runtime/graph/graph_store.h"

namespace kiln {

// A handle's target, with what keeps it alive.
struct Resolved {
  // The store that the handle belongs to. For scratch(x) that is the scratch, though the node is in
  // the graph.
  std::shared_ptr<GraphStore> store;
  Edge edge;  // Edge::kWholeNode for an Operation.
};

struct HandleAccess {
  static const std::shared_ptr<GraphStore>& store(const Graph& graph) { return graph.store_; }
  static Graph graph(std::shared_ptr<GraphStore> store) { return Graph(std::move(store)); }

  // These throw FailedPreconditionError if the handle is empty or its node is gone.
  static Resolved resolve(const Operation& operation);
  static Resolved resolve(const Output& output);

  // `store` is the node's own, or a scratch on top of it.
  static Operation operation(const std::shared_ptr<GraphStore>& store, const Node* node);
  static Output output(const std::shared_ptr<GraphStore>& store, Edge edge);
};

// The store that something made of `current` (which may be null) and `next` belongs to: the
// scratch, if either is in one. Throws InvalidArgumentError for two graphs or two scratches.
std::shared_ptr<GraphStore> join_stores(std::shared_ptr<GraphStore> current, const Resolved& next);

}  // namespace kiln
