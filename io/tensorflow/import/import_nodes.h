// From a file's NodeDefs to the nodes of a Change.
#pragma once

#include <string_view>

#include "io/tensorflow/import/nodes/node_import.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// Adds the nodes, in whatever order they come, and returns them by the names that they had. It
// frees their attributes as it goes, so that no weight is held twice. Control flow is lifted and
// functions are inlined, so the wiring inside a branch or a loop is not among the nodes, and a
// function's nodes are, as "caller/node".
NodesByName import_nodes(Change& change, NodeDefs& nodes, const NodeImport& import);

// What `name`, such as "node:1", refers to; no node if there is nothing. A bare "node" gives
// Edge::kWholeNode.
Edge find_edge(const NodesByName& nodes, std::string_view name);

}  // namespace kiln::io
