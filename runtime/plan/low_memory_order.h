// Orders instructions for low peak memory, greedily and in linear time.
//
// The order to begin with is depth-first from the results. It starts nothing before it is needed,
// but lets a buffer wait for its last reader. Take two branches, each with a large activation that
// both the cost and the backward pass read:
//
//   depth-first   act1 cost1 act2 cost2 total grad1 grad2     act1 and act2 are live together
//   found here    act1 cost1 grad1 act2 cost2 grad2 total     act1 is freed before act2 is made
//
// Two rules get there. Whatever frees as much as it allocates runs as soon as it is ready.
// Otherwise, among the buffers that were made last, the one that is cheapest to free has its
// readers run. Only if none is cheap does the depth-first order go on.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/plan/dependencies.h"

namespace kiln {

// The positions of the instructions in the new order; in the present one if that is better.
std::vector<std::uint32_t> low_memory_order(const Dependencies& graph);

}  // namespace kiln
