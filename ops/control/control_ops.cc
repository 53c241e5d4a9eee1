#include "ops/control/control_ops.h"

#include "runtime/graph/scope_stacks.h"

namespace kiln {

UserCode::UserCode(const Graph& graph)
    : graph_(graph),
      called_by_user_(HandleAccess::store(graph)->scopes().current().origin == nullptr) {}

ScopeGuard UserCode::enter() const {
  return open_scope(graph_, {.clears_origin = called_by_user_});
}

Edge edge_in(const Graph& graph, const Output& tensor) {
  const Resolved resolved = HandleAccess::resolve(tensor);
  const auto& store = HandleAccess::store(graph);
  if (join_stores(store, resolved) != store && resolved.edge.node->in_scratch) {
    fail(resolved.edge.node->describe(), " is in a Scratch, but the branch or loop is not");
  }
  return resolved.edge;
}

std::vector<Edge> edges_in(const Graph& graph, const std::vector<Output>& tensors) {
  std::vector<Edge> edges;
  edges.reserve(tensors.size());
  for (const Output& tensor : tensors) edges.push_back(edge_in(graph, tensor));
  return edges;
}

std::vector<Output> outputs_in(const Graph& graph, const std::vector<Edge>& edges) {
  std::vector<Output> outputs;
  outputs.reserve(edges.size());
  for (const Edge& edge : edges) {
    outputs.push_back(HandleAccess::output(HandleAccess::store(graph), edge));
  }
  return outputs;
}

std::vector<Output> outputs_of(const Graph& graph, const Node* node) {
  return HandleAccess::operation(HandleAccess::store(graph), node).outputs();
}

std::string scope_name(const Graph& graph) {
  std::string name = HandleAccess::store(graph)->scopes().current().name_prefix;
  if (!name.empty()) name.pop_back();
  return name;
}

TensorInfo plain(const TensorInfo& info) {
  return {.dtype = info.dtype,
          .kind = info.is_list() ? info.kind : TensorInfo::Kind::kValue,
          .shape = info.shape};
}

TensorInfo relax(const TensorInfo& a, const TensorInfo& b) {
  TensorInfo relaxed = plain(a);
  relaxed.shape = relax_shapes(a.shape, b.shape);
  return relaxed;
}

std::string describe(const TensorInfo& info) {
  return cat(info.is_list() ? "a list of " : "", info.dtype, " ", info.shape);
}

bool same_type(const TensorInfo& a, const TensorInfo& b) {
  return a.dtype == b.dtype && a.is_list() == b.is_list();
}

}  // namespace kiln
