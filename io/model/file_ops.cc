#include "kiln/io/file_ops.h"

#include "runtime/graph/handle_access.h"
#include "runtime/op/file_op.h"

namespace kiln {

bool is_file_op(const Operation& operation) {
  return file_op_in(HandleAccess::resolve(operation).edge.node->attrs) != nullptr;
}

}  // namespace kiln
