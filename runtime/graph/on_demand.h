// Imported nodes that compute only the outputs that a run needs.
//
// One node of Kiln's may stand for many of a file's: a function's call, a branch or a loop.
// TensorFlow leaves out those that a run does not need, so the importer marks the node "on demand".
// Each of its outputs then needs only what that output depends on. A control edge from the node
// needs none of them: it waits for the node's own control inputs, and for its regions' effects.
//
// The reads of variables and tables in a function are marked too. TensorFlow 2 makes every result
// wait for all of them, which orders them but is no reason to run them.
#pragma once

#include "runtime/graph/node.h"

namespace kiln {

inline constexpr const char* kOnDemand = "_kiln_on_demand";

// The attribute that the planner gives a branch or a loop of which a run needs only some outputs:
// their indices. The instruction has just those outputs.
inline constexpr const char* kNeededOutputs = "needed_outputs";

inline bool is_on_demand(const Node& node) {
  return node.source() != nullptr && node.attrs.has(kOnDemand);
}

}  // namespace kiln
