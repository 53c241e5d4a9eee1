// Refusing a run that does not fit the memory limit. Each of these throws ResourceExhaustedError.
#pragma once

#include <cstddef>

#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"

namespace kiln {

// If the plan does not fit beside `held` bytes: names its largest tensors, and the limit that would
// do.
void check_memory(const Plan& plan, const MemoryAccount& memory, std::size_t held);
// The same for the plan of a subgraph, which knows only a part of what the run needs.
void check_nested_memory(const Plan& plan, const MemoryAccount& memory);

// Says only that there is no room for the bytes.
[[noreturn]] void throw_past_limit(const MemoryAccount& memory, std::size_t bytes);
// For what no plan foresaw: also names the nodes whose tensors fill the memory.
[[noreturn]] void refuse_in_run(const RunState& run, std::size_t bytes);

}  // namespace kiln
