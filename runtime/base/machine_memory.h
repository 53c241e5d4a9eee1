// How much memory Kiln may use.
#pragma once

#include <cstddef>

namespace kiln {

// The least of the machine's memory, the cgroup's limit and `ulimit -v`. Read once.
std::size_t machine_memory();

}  // namespace kiln
