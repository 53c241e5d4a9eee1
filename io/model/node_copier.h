// Copying the nodes of an imported model that lie between some of its tensors, for Model::call().
//
// Constants, variables and tables are not copied, so every call shares them. Nor is a tensor that
// waits to be fed, or anything from outside the model. Branches and loops are copied with their
// regions.
#pragma once

#include <string_view>
#include <vector>

#include "io/tensorflow/import/nodes/nodes_by_name.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// Adds the nodes that compute `outputs` with each key of `replaced` standing for its value, and
// returns the new outputs. The new names begin with `prefix`.
std::vector<Edge> copy_nodes(Change& change, const NodesByName& model,
                             const HashMap<Edge, Edge>& replaced, const std::vector<Edge>& outputs,
                             std::string_view prefix);

}  // namespace kiln::io
