// Finding out whether the system would let the process start more threads.
#pragma once

#include <cstddef>

namespace kiln {

// How many more threads with stacks of this size, up to `wanted`, the process could have now, with
// the memory that each needs as it starts. It finds out by starting them, and ends them again.
//
// TBB's workers start one another, and end the process if that or one of their first allocations
// fails. So Kiln asks TBB only for workers that it has seen to fit.
int room_for_threads(int wanted, std::size_t stack_bytes);

}  // namespace kiln
