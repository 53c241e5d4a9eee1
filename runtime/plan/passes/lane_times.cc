#include "runtime/plan/passes/lane_times.h"

#include <algorithm>

#include "runtime/exec/planning_stop.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/graph/region.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/preparation.h"

namespace kiln {
namespace {

constexpr double kOperationsPerCycle = 32;
constexpr double kBytesPerCycle = 32;
constexpr double kCallCycles = 50;
// A kernel whose share for each thread is this long loses little by its hand-off.
constexpr double kWorthSharingCycles = 4 * kHandOffCycles;
// A loop's trip count is not known, so one that goes beside another must gain little by sharing.
constexpr double kAssumedTrips = 32;
constexpr double kLeastSharedTimeOfRegion = 0.7;

bool has_no_effects(const Instr& instr) {
  const Traits& traits = instr.op->traits;
  return !instr.deferred && !traits.is_custom && (!traits.stateful || traits.has_regions) &&
         variables_updated_by(instr).empty();
}

std::optional<LaneTime> time_of_kernel(const Instr& instr, int threads) {
  if (instr.op == &barrier_op()) return LaneTime{};
  if (!has_no_effects(instr) || instr.op->traits.has_regions) return std::nullopt;
  double bytes = 0;
  for (const Value* value : instr.inputs) bytes += static_cast<double>(static_bytes(value->info()));
  const double alone =
      kCallCycles + std::max(cost_of(instr) / kOperationsPerCycle, bytes / kBytesPerCycle);
  if (alone / threads > kWorthSharingCycles) return std::nullopt;
  return LaneTime{alone, std::min(alone, (alone / threads) + kHandOffCycles)};
}

std::optional<LaneTime> time_of_region(const PlanRequest& request,
                                       const PlanEnvironment& environment) {
  Compilation region(environment);
  region.request = &request;
  region.builder.skip_expansion();
  try {
    passes::prune(region);
    // A branch that these shapes do not take may have effects, and a later iteration may take it.
    const auto has_regions = [](const Node* node) { return node->op->traits.has_regions; };
    if (std::ranges::any_of(region.needed.nodes, has_regions)) return std::nullopt;
    passes::specialize(region);
  } catch (const Error&) {
    check_planning_stop();
    return std::nullopt;  // It is an error only in a run that enters the region.
  }
  LaneTime sum;
  for (const Instr* instr : region.program.order()) {
    const std::optional<LaneTime> time = time_of_kernel(*instr, environment.threads.size());
    if (!time) return std::nullopt;
    sum = {sum.alone + time->alone, sum.shared + time->shared};
  }
  return sum.shared >= kLeastSharedTimeOfRegion * sum.alone ? std::optional(sum) : std::nullopt;
}

}  // namespace

std::optional<LaneTime> time_in_lane(const Compilation& compilation, const Instr& instr) {
  const PlanEnvironment& environment = compilation.program.environment();
  const Preparation& preparation = compilation.preparations[instr.id];
  if (preparation.heap_bytes > 0 || !has_no_effects(instr)) return std::nullopt;
  if (!preparation.kernel) return LaneTime{};
  if (!instr.op->traits.has_regions) return time_of_kernel(instr, environment.threads.size());

  std::vector<RegionRequest> regions;
  prepare(instr, environment, &regions);
  const bool is_loop = std::ranges::any_of(
      regions, [](const RegionRequest& region) { return region.request.region->is_condition; });
  const double share = is_loop ? kAssumedTrips : 1.0 / static_cast<double>(regions.size());
  LaneTime sum;
  for (const RegionRequest& region : regions) {
    const std::optional<LaneTime> time = time_of_region(region.request, environment);
    if (!time) return std::nullopt;
    sum = {sum.alone + (share * time->alone), sum.shared + (share * time->shared)};
  }
  return sum;
}

}  // namespace kiln
