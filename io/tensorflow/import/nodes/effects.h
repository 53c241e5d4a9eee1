// Which of a function's nodes must run even if no result needs them.
#pragma once

#include <vector>

#include "runtime/graph/change.h"

namespace kiln::io {

// Whether the node is stateful to TensorFlow, but changes nothing, so that a run may leave it out:
// it reads a variable, or gets a value from a resource that Kiln does not hold, such as a table.
bool only_reads(const NodeSpec& spec);

// Whether the node must run even if no result needs it. Older functions do not list such nodes.
bool has_effect(const Node& node);

// Whether waiting for a function's `effects` writes a variable.
bool any_writes(std::vector<const Node*> effects);

// `effects`, with each node of `region` that only passes its control inputs on replaced by those.
std::vector<const Node*> real_effects(std::vector<const Node*> effects, const Region* region);

}  // namespace kiln::io
