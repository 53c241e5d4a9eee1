// Adding single nodes of an import: their names, and whether Kiln can run them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/graph/import_nodes.h"
#include "kiln/scopes.h"
#include "runtime/tensor/hash_table.h"

namespace kiln::io {

// A node's place in the graph.
struct Site {
  std::string name;  // Without the import's prefix.
  std::vector<Edge> inputs{};
  std::vector<const Node*> controls{};
  // Whether it is a node of the file's graph, which has the first right to its name.
  bool owns_name = false;

  // For a node that helps to make this one.
  Site part(std::string_view suffix, std::vector<Edge> part_inputs = {}) const {
    return {.name = cat(name, "/", suffix), .inputs = std::move(part_inputs)};
  }
};

using InferOutputs = FunctionRef<std::vector<TensorInfo>()>;

inline bool is_list(const Edge& edge) { return edge.info().kind == TensorInfo::Kind::kList; }
inline bool can_be_computed(const Edge& edge) {
  return is_list(edge) || is_supported(edge.info().dtype);
}

class NodeAdder {
 public:
  // `file_nodes` are those of the file's graph, whose names no other node may take.
  NodeAdder(Change& change, const NodeDefs& file_nodes, const NodeImport& import)
      : change_(change), file_nodes_(file_nodes), import_(import) {}

  Change& change() const { return change_; }
  const NodeImport& import() const { return import_; }
  // Null if a file cannot use the op.
  const OpDef* find_op(std::string_view type) const;

  // Adds a file's node, as an unsupported one with the outputs of `infer` if Kiln cannot run it.
  const Node* add(const tf::NodeDef& def, const Site& site, const Attrs& attrs, InferOutputs infer);
  const Node* add_unsupported(std::string_view type, std::string_view reason, const Site& site,
                              Attrs attrs, std::vector<TensorInfo> outputs);

  // For nodes that the file does not have in this form.
  const Node* add_op(std::string_view type, const Site& site, Attrs attrs = {});
  Edge add_constant(const Site& site, const Tensor& value);
  // `shape` as the ops on tensor lists take it.
  Edge add_element_shape(const Site& list_op, const Shape& shape);
  // Passes the inputs on, whatever they are: an Identity, an IdentityN or a NoOp.
  const Node* add_identity(const Site& site);
  // Some tensor or list like `info`, for a result of a branch that is not used when it is taken.
  Edge add_filler(const Site& site, const TensorInfo& info);
  // `edge`; or, if it comes from an unsupported node and its type was guessed wrong, an
  // unsupported node with the type of `wanted`.
  Edge conform(Edge edge, const TensorInfo& wanted);

  // New nodes go into `region`, which no node holds yet, until the guard is destroyed.
  ScopeGuard reopen(Region& region) const;

  // The full name for a node at `site`. It stays free until a node takes it.
  std::string free_name(const Site& site);
  // Refers to `name`, which must outlive it.
  NodeSpec spec_at(const Site& site, const std::string& name) const;

 private:
  const Node* try_runnable(const tf::NodeDef& def, NodeSpec spec, std::string& reason);
  bool is_in_file(std::string_view name);

  Change& change_;
  const NodeDefs& file_nodes_;
  const NodeImport& import_;
  HashSet<std::string_view> file_names_;  // Filled when first needed.
  HashMap<std::string, std::int64_t> next_suffixes_;
};

// The dtype that `def` says its input at `position`, of `count`, has; kInvalid if it does not say.
DType dtype_taken(const tf::NodeDef& def, const OpDef* op, int position, int count);

}  // namespace kiln::io
