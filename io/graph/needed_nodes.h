#pragma once

#include <vector>

#include "runtime/graph/node.h"

namespace kiln::io {

// `roots` and all that they depend on, loops included, short of the `fed` tensors. In the graph's
// order.
std::vector<const Node*> needed_nodes(const std::vector<Edge>& roots,
                                      const std::vector<Edge>& fed = {});

}  // namespace kiln::io
