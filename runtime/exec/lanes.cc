#include "runtime/exec/lanes.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <new>

#include "runtime/exec/pace.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/tensor/buffer_pool.h"

namespace kiln {

bool Lanes::run(const CallGroup& group, RunState& state, RunCalls run_calls) {
  if (lanes_.size() < group.lanes.size()) lanes_.resize(group.lanes.size());
  for (std::size_t i = 0; i < group.lanes.size(); ++i) {
    lanes_[i].pool = i == 0 ? state.pool : &lanes_[i - 1].pool->next_lane();
  }
  std::atomic<bool> failed = false;
  const auto run_lane = [&](std::int64_t index, int /*worker*/) {
    Lane& lane = lanes_[index];
    RunState own{.threads = state.threads,
                 .memory = state.memory,
                 .pool = lane.pool,
                 .kept_in_use = index == 0 ? state.kept_in_use : &lane.kept_in_use,
                 .scratch = state.scratch,
                 .closing = state.closing,
                 .cancellation = state.cancellation,
                 .deadline = state.deadline,
                 .has_updated = state.has_updated,
                 .depth = state.depth,
                 .whole_run = &state,
                 .other_lane_failed = &failed};
    try {
      run_calls(own, lane.temporaries, group.lanes[index]);
    } catch (...) {
      failed = true;
      lane.temporaries.clear();
    }
  };
  const auto count = std::ssize(group.lanes);
  state.pace != nullptr ? state.pace->parallel_for(count, run_lane)
                        : state.threads.parallel_for(count, run_lane);
  for (Lane& lane : lanes_) {
    try {
      std::ranges::copy(lane.kept_in_use, std::back_inserter(*state.kept_in_use));
    } catch (const std::bad_alloc&) {
      // The run can no longer say that it has ended, so it says so now.
      for (const auto& kept : lane.kept_in_use) kept->leave(state);
    }
    lane.kept_in_use.clear();
  }
  return !failed;
}

}  // namespace kiln
