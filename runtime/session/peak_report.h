// What a plan knows of its memory, in the form that the public API gives it.
#pragma once

#include "kiln/reports.h"
#include "runtime/exec/plan.h"

namespace kiln {

// Neither has the loops, which a Frame knows.
PeakMemory peak_memory_of(const Plan& plan);
Recomputation recomputation_of(const Plan& plan);

}  // namespace kiln
