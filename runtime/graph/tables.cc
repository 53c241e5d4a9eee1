#include "runtime/graph/tables.h"

#include <cstring>

#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

Tensor empty_table() {
  BufferRef buffer = Buffer::allocate(kEmptyTableBytes);
  std::memset(buffer.get()->data(), 0, kEmptyTableBytes);
  return TensorAccess::over(std::move(buffer), DType::kResource, {});
}

const Node* table_behind(Edge edge) {
  const bool is_output = edge.index >= 0 && edge.index < std::ssize(edge.node->outputs);
  return is_output && edge.info().dtype == DType::kResource ? variable_behind(edge) : nullptr;
}

bool takes_table(const OpDef& op) {
  return !op.inputs.empty() && op.inputs[0].dtypes == DTypeSet::of({DType::kResource});
}

}  // namespace kiln
