// Estimates of how long an instruction takes, for the pass overlap.
#pragma once

#include <optional>

#include "runtime/plan/passes/compilation.h"

namespace kiln {

// Handing a job to the other threads, and getting their results into this one's cache.
inline constexpr double kHandOffCycles = 4000;

struct LaneTime {
  double alone = 0;   // On one thread, in cycles.
  double shared = 0;  // With all threads working on each kernel that gains by it.
};

// Empty if the instruction cannot be in a lane: if it has an effect, which could not be repeated;
// or if it is large enough that the threads should share it.
std::optional<LaneTime> time_in_lane(const Compilation& compilation, const Instr& instr);

}  // namespace kiln
