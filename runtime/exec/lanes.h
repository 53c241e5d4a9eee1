// Running a CallGroup's lanes side by side, each on one of the session's threads.
//
// The planner has given each lane memory of its own, and keeps what they share alive until all have
// ended. A lane has its own RunState too, which cannot wait for memory. Its calls have no effects,
// so if any lane fails, the others are stopped and the frame runs the group again, in order. An
// error is then the same one that a single thread would meet.
#pragma once

#include <memory>
#include <vector>

#include "runtime/base/function_ref.h"
#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"
#include "runtime/exec/temporaries.h"

namespace kiln {

// What the lanes of one frame keep from run to run.
class Lanes {
 public:
  using RunCalls = FunctionRef<void(RunState&, Temporaries&, const std::vector<std::uint32_t>&)>;

  // Whether a group is worth trying in this run.
  static bool can_run(const RunState& state) {
    return state.whole_run == nullptr && state.profiler == nullptr && state.pool != nullptr &&
           state.recomputers == nullptr;
  }

  // Returns false if a lane has failed.
  bool run(const CallGroup& group, RunState& state, RunCalls run_calls);

 private:
  struct alignas(64) Lane {
    BufferPool* pool = nullptr;
    Temporaries temporaries;
    std::vector<std::shared_ptr<KeptValue>> kept_in_use;
  };

  std::vector<Lane> lanes_;
};

}  // namespace kiln
