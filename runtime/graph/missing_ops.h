// Refusing a run that needs a node which Kiln cannot run.
#pragma once

#include "runtime/graph/needed_nodes.h"

namespace kiln {

// Throws InvalidArgumentError that names an invalid node, or else UnimplementedError that lists
// every op that Kiln lacks. Nodes in branches and loops do not count, as they may never run.
void refuse_unrunnable(const PrunedGraph& graph);

}  // namespace kiln
