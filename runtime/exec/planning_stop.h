// Ties planning to the run that waits for it. The run's timeout, its cancellation and
// Session::close() stop the planning, and the run finds room for the memory that is planned.
#pragma once

#include "runtime/base/memory_account.h"

namespace kiln {

struct PlanEnvironment;
struct RunState;

// While it lives, this thread plans for that run. The PlanEnvironment cannot say so: it is shared
// by all of a session's runs, and kernels keep it.
class PlanningFor {
 public:
  explicit PlanningFor(const RunState& run);
  PlanningFor(const PlanningFor&) = delete;
  PlanningFor& operator=(const PlanningFor&) = delete;
  ~PlanningFor();

  // Null if there is none.
  static const RunState* current();

 private:
  const RunState* outer_;
};

// Throws CancelledError or DeadlineExceededError if that run should stop. Once it has thrown, it
// throws each time, so a pass that catches errors only delays the stop.
void check_planning_stop();

// RunState::charge() for that run.
Charge charge_for_planning(const PlanEnvironment& environment, MemoryKind kind, std::size_t bytes);

}  // namespace kiln
