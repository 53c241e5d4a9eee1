#pragma once

#include <cstddef>

namespace kiln {

// The machine's memory, or the limit of the process's cgroup if that is lower. Read once.
std::size_t machine_memory();

}  // namespace kiln
