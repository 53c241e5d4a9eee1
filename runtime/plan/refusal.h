// Refusing a run that needs a node which its session cannot run.
#pragma once

#include "runtime/graph/needed_nodes.h"

namespace kiln {

// As refuse_unrunnable(), but lets file ops pass if they are allowed, and else says how to allow
// them. See runtime/op/file_op.h.
void refuse_in_session(const PrunedGraph& graph, bool allows_file_ops);

}  // namespace kiln
