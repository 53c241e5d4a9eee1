// Adding single nodes of an import: their names, and whether Kiln can run them.
//
// A node that Kiln cannot run is added as an "unsupported" node, which keeps its attributes and has
// outputs that can be fed. Only a run that needs it fails, with the reason. So Relu on strings
// loads, and a run that needs it reports that Kiln lacks Relu "on string tensors".
#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/tensorflow/format/shared_names.h"
#include "io/tensorflow/import/nodes/node_import.h"
#include "io/tensorflow/import/nodes/nodes_by_name.h"
#include "kiln/scopes.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/change.h"
#include "runtime/graph/tables.h"

namespace kiln::io {

// Where a new node goes: its name and its edges.
struct Site {
  std::string name;  // Without the import's prefix.
  std::vector<Edge> inputs{};
  std::vector<const Node*> controls{};
  // Whether it is a node of the file's graph, which has the first right to its name.
  bool owns_name = false;
  bool in_function = false;

  // The site of a helper node, which is named "NAME/suffix".
  Site part(std::string_view suffix, std::vector<Edge> part_inputs = {}) const {
    return {.name = cat(name, "/", suffix), .inputs = std::move(part_inputs)};
  }
};

using InferOutputs = FunctionRef<std::vector<TensorInfo>()>;

inline bool can_be_computed(const Edge& edge) {
  return edge.info().is_list() || is_supported(edge.info().dtype);
}
// A table goes through an Identity or a call, though no branch or loop can give one.
inline bool can_be_passed_on(const Edge& edge) {
  return can_be_computed(edge) || table_behind(edge) != nullptr;
}
// False if the type of the tensor is a guess, or one that Kiln lacks.
inline bool has_known_type(const Edge& edge) {
  return edge.node->runnable() && can_be_computed(edge);
}
inline bool has_type_of(const Edge& edge, const TensorInfo& info) {
  return edge.info().dtype == info.dtype && edge.info().is_list() == info.is_list();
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

  // Adds a file's node, as an unsupported one with the outputs of `infer` if Kiln cannot run it
  // or it is invalid. For a variable that an earlier node stands for too, returns that node.
  const Node* add(const tf::NodeDef& def, const Site& site, const Attrs& attrs, InferOutputs infer);
  const Node* add_unsupported(std::string_view type, std::string_view reason, const Site& site,
                              Attrs attrs, std::vector<TensorInfo> outputs);

  // Adds a node that the import makes up, or that replaces one of the file.
  const Node* add_op(std::string_view type, const Site& site, Attrs attrs = {});
  // The same for one that the file's shapes may make invalid. It then has these outputs, and fails
  // the runs that need it.
  const Node* add_checked_op(std::string_view type, const Site& site, Attrs attrs,
                             std::vector<TensorInfo> outputs);
  Edge add_constant(const Site& site, const Tensor& value);
  // `shape` as the ops on tensor lists take it.
  Edge add_element_shape(const Site& list_op, const Shape& shape);
  // Passes the inputs on, whatever they are: an Identity, an IdentityN or a NoOp.
  const Node* add_identity(const Site& site, Attrs attrs = {});
  // Adds an arbitrary tensor or list of the type `info`. Both branches of an If must give each
  // result, and a filler is what a branch gives for one that only the other branch computes.
  Edge add_filler(const Site& site, const TensorInfo& info);
  // `edge`; or, if it comes from an unsupported node and its type was guessed wrong, an
  // unsupported node with the type of `wanted`.
  Edge conform(Edge edge, const TensorInfo& wanted);

  // Until the guard is destroyed, new nodes go into `region`, which must have no owner yet.
  ScopeGuard reopen(Region& region) const;

  // The full name for a node at `site`. It stays free until a node takes it.
  std::string free_name(const Site& site);
  // The spec of a node at `site`. It refers to `name`, which must outlive it.
  NodeSpec spec_at(const Site& site, const std::string& name) const;
  // The same for an If, a Case or a While, which computes only the outputs that a run needs.
  NodeSpec owner_spec_at(const Site& site, const std::string& name) const;

  // Lists in `named` those of `nodes` that got a suffix because their names were taken.
  void list_renamed(const std::vector<const Node*>& nodes, NodesByName& named) const;

 private:
  const Node* add_variable(const tf::NodeDef& def, Site site, const Attrs& attrs,
                           InferOutputs infer);
  const Node* add_node(const tf::NodeDef& def, const Site& site, const Attrs& attrs,
                       InferOutputs infer);
  const Node* try_runnable(const tf::NodeDef& def, NodeSpec spec, Unrunnable& why);
  bool follows_input_map(const std::vector<Edge>& inputs) const;
  bool is_in_file(std::string_view name);

  Change& change_;
  const NodeDefs& file_nodes_;
  std::optional<bool> decodes_ragged_;  // Found when it is first needed.
  const NodeImport& import_;
  absl::flat_hash_set<std::string_view> file_names_;  // Filled when first needed.
  HashMap<std::string, std::int64_t> next_suffixes_;
  HashMap<std::string, std::string> renamed_;  // From a full name to the site's.
  SharedNames shared_names_;
};

// The dtype that `def` says its input at `position`, of `count`, has; kInvalid if it does not say.
DType dtype_taken(const tf::NodeDef& def, const OpDef* op, int position, int count);

}  // namespace kiln::io
