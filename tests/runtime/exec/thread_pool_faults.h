// Makes the thread pool's allocations, or the starting of threads, fail.
#pragma once

#include <cstdint>

namespace kiln::test {

enum class Resource : std::uint8_t { kMemory, kThreads };

// After `successes` more requests the next one fails, and `for_good` so do all that follow.
void start_failing(Resource resource, int successes, bool for_good);
// Returns whether any request failed.
bool stop_failing();

}  // namespace kiln::test
