#pragma once

#include <cstdint>
#include <vector>

#include "runtime/plan/passes/dependencies.h"

namespace kiln {

// An order of the instructions with a peak no higher than that of the present one, in linear time.
//
// The present order is depth-first from the results: it starts nothing before it is needed, but
// lets a buffer wait for its last reader. So this also finishes what has been started. Whatever
// frees as much as it takes runs at once; then it looks at the buffers made last, and runs the
// readers of the one that is cheapest to be rid of. A branch's backward pass thus follows its
// forward pass, before the next branch begins.
std::vector<std::uint32_t> low_memory_order(const Dependencies& graph);

}  // namespace kiln
