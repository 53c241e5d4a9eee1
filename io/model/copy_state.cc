// copy_state(): handing a session's variables, tables and random streams to one on another graph.
#include <algorithm>

#include "io/files/file.h"
#include "kiln/io/import.h"
#include "ops/extended/lookup/table_type.h"
#include "runtime/graph/handle_access.h"
#include "runtime/session/session_access.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::io {
namespace {

// A table has no value until it is first written; see empty_table().
bool holds_state(const Node& variable, const Tensor& value) {
  if (!is_table(variable)) return value.has_value();
  const auto* bytes = static_cast<const std::byte*>(TensorAccess::buffer(value)->data());
  return std::any_of(bytes, bytes + kEmptyTableBytes, [](std::byte b) { return b != std::byte(); });
}

bool is_same_table_type(const TableType& a, const TableType& b) {
  return a.kind == b.kind && a.key_dtype == b.key_dtype && a.value_dtype == b.value_dtype &&
         a.key_shape == b.key_shape && a.value_shape == b.value_shape &&
         (a.kind != TableKind::kDense ||
          (a.empty_key == b.empty_key && a.deleted_key == b.deleted_key));
}

// An assignment without validate_shape may have given the value another shape than both declare.
bool can_take_state(const Node& heir, const Node& variable, const Tensor& value) {
  const TensorInfo& wanted = *heir.outputs[0];
  if (wanted.dtype != value.dtype()) return false;
  if (is_table(heir)) return is_same_table_type(type_of_table(heir), type_of_table(variable));
  return wanted.shape.is_compatible_with(value.shape()) ||
         wanted.shape == variable.outputs[0]->shape;
}

const Node& heir_of(const Node& variable, const Tensor& value, const GraphStore& graph) {
  const Node* namesake = graph.find(variable.name);
  if (namesake == nullptr) {
    throw NotFoundError(
        cat("cannot copy ", variable.describe(), ": the other graph has no node of that name"));
  }
  const Node* heir = namesake->outputs.empty() ? nullptr : variable_behind({namesake, 0});
  if (heir == nullptr || !can_take_state(*heir, variable, value)) {
    fail("cannot copy ", variable.describe(), " to ", namesake->describe(), ", which is no ",
         is_table(variable) ? "table of the same type"
                            : cat("variable for ", value.dtype(), " ", value.shape()));
  }
  return *heir;
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void copy_state(const Session& from, Session& to) {
  std::vector<const Node*> variables = HandleAccess::store(from.graph())->nodes();
  std::erase_if(variables, [](const Node* node) { return !node->op->traits.is_variable; });
  SavedState state = SessionAccess::read_nodes(from, variables);

  const std::shared_ptr<GraphStore> graph = HandleAccess::store(to.graph());
  std::vector<const Node*> heirs;
  std::vector<Tensor> values;
  HashSet<const Node*> taken;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (!io::holds_state(*variables[i], state.values[i])) continue;
    const Node& heir = io::heir_of(*variables[i], state.values[i], *graph);
    if (!taken.insert(&heir).second) fail(heir.describe(), " is given two values");
    heirs.push_back(&heir);
    values.push_back(state.values[i]);
  }
  state.values = std::move(values);
  SessionAccess::write_nodes(to, heirs, state);
}

}  // namespace kiln
