// Which of a function's nodes must run even if no result needs them.
#pragma once

#include <vector>

#include "runtime/graph/change.h"

namespace kiln::io {

// Whether TensorFlow takes the node for stateful, although no run on Kiln could tell if it had run:
// it reads a variable, or gets a value from a resource that Kiln does not hold, such as a table.
bool only_reads(const NodeSpec& spec);

// For a function that does not list its effects.
bool has_effect(const Node& node);

// `effects`, with each node of `region` that only passes its control inputs on replaced by those.
std::vector<const Node*> real_effects(std::vector<const Node*> effects, const Region* region);

}  // namespace kiln::io
