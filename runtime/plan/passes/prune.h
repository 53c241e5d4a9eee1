#pragma once

#include "runtime/graph/needed_nodes.h"
#include "runtime/plan/request.h"

namespace kiln {

// What the request needs, if all of that can run. Throws UnimplementedError, listing every op that
// Kiln cannot run, and InvalidArgumentError for an invalid node or a placeholder that is not fed.
PrunedGraph prune(const PlanRequest& request);

}  // namespace kiln
