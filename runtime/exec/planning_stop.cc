#include "runtime/exec/planning_stop.h"

#include <utility>

#include "runtime/exec/environment.h"
#include "runtime/exec/run_state.h"

namespace kiln {
namespace {

constinit thread_local const RunState* run_being_planned = nullptr;

}  // namespace

PlanningFor::PlanningFor(const RunState& run) : outer_(std::exchange(run_being_planned, &run)) {}

PlanningFor::~PlanningFor() { run_being_planned = outer_; }

const RunState* PlanningFor::current() { return run_being_planned; }

void check_planning_stop() {
  if (run_being_planned != nullptr) run_being_planned->check_stop();
}

Charge charge_for_planning(const PlanEnvironment& environment, MemoryKind kind, std::size_t bytes) {
  if (run_being_planned != nullptr) return run_being_planned->charge(kind, bytes);
  return RunState{.threads = environment.threads, .memory = environment.memory}.charge(kind, bytes);
}

}  // namespace kiln
