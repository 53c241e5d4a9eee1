// How many cores Kiln may use.
#pragma once

namespace kiln {

// The cores that the process may run on, or fewer if its cgroup has a CPU quota. Read once.
int machine_cores();

}  // namespace kiln
