// From a file's NodeDefs to the nodes of a Change. An import goes through these stages:
//
//   nodes/sort_nodes.h            resolves each input, and orders the nodes
//   structure/structured_graph.h  finds TensorFlow 1's conds, loops and TensorArrays
//   lifter.h                      adds the nodes in that order, and the conds and loops as regions
//   calls.h                       inlines each call of a function, with a Lifter of its own
//   nodes/node_adder.h            adds one node: names it, and decides whether Kiln can run it
//
// Three terms recur. A node's "place" is its index in the file's list. TensorFlow 1 builds control
// flow from Switch, Merge, Enter, Exit, LoopCond and NextIteration nodes, its "wiring", in a "flat"
// graph. To "lift" it is to replace the wiring with If and While nodes that own regions.
#pragma once

#include <string_view>

#include "io/tensorflow/import/nodes/node_import.h"
#include "io/tensorflow/import/nodes/nodes_by_name.h"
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
