// Marking the nodes that a session with allow_file_ops can run. See runtime/op/file_op.h.
#pragma once

#include "runtime/graph/change.h"

namespace kiln::io {

// Gives the spec of an unsupported node its FileOp attribute, and returns true, if it is a file op
// whose inputs, outputs and attributes are as Kiln's op for it needs them.
bool mark_file_op(NodeSpec& spec);

}  // namespace kiln::io
