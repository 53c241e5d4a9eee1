// Makes a plan fit the session's memory limit, if it does not, by computing some tensors again in
// place of keeping them. runtime/plan/eviction.h chooses which, for a budget of live bytes. The
// arena has gaps besides, so this pass lays each choice out, and lowers the budget until one fits.
//
// If none does, the plan is the smallest that could be found, so that the refusal can say what
// limit would do. That search does not depend on the limit, and so a session with that limit
// succeeds.
//
// What branches and loops need is only estimated. If a run is refused on its way after all, the
// session asks for a plan within less room.
#include <algorithm>
#include <numeric>

#include "runtime/base/memory_account.h"
#include "runtime/exec/frame_context.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/plan/eviction.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/repeater.h"
#include "runtime/plan/size_trace.h"
#include "runtime/tensor/buffer_pool.h"

namespace kiln {
namespace {

constexpr int kMostTries = 6;
// The search for the smallest plan ends when it is within one part in this many.
constexpr std::size_t kResolution = 64;
constexpr std::size_t kMostTensorsListed = 100;

// What stays in memory while a branch or a loop's body runs: its inputs, other than variables, and
// the arenas of the plans that called it.
std::size_t held_by_callers(const Compilation& compilation) {
  if (compilation.request == nullptr || compilation.request->region == nullptr) return 0;
  std::size_t bytes = 0;
  for (const PlanRequest::Input& input : compilation.request->inputs) {
    const bool is_variable =
        input.is_variable || (!input.edges.empty() && variable_behind(input.edges[0]) != nullptr);
    if (!is_variable && !input.info.value) bytes += static_bytes(input.info);
  }
  const RunState* run = PlanningFor::current();
  for (const FrameContext* caller = run != nullptr ? run->running : nullptr; caller != nullptr;
       caller = caller->caller()) {
    bytes += caller->frame().plan().arena_bytes;
  }
  return bytes;
}

// The plan's peak, with the outputs of branches and loops as far as their sizes are known. The peak
// itself leaves those out, since one may be just an input that is handed on.
std::size_t expected_peak(const Compilation& compilation) {
  if (compilation.plan.peak_is_exact) return compilation.plan.peak_bytes;
  const StorageMap& map = *compilation.storage;
  const auto most_with = [&](Storage::Kind also) {
    return most_live_bytes(map, [&](std::uint32_t buffer) {
      const Storage::Kind kind = map.storages()[buffer].kind;
      return kind == Storage::Kind::kPooled || kind == also;
    });
  };
  return compilation.plan.peak_bytes + most_with(Storage::Kind::kMade) -
         most_with(Storage::Kind::kPooled);
}

// What the run needs beside that. A plan that leaves no room for it still runs, but
// allocates its arena anew each time, or is refused part of the way through.
std::size_t margin_for(const Compilation& compilation, std::size_t room) {
  constexpr std::size_t kPlanBytesPerKernel = 1024;
  constexpr std::size_t kPlanBytesBesideKernels = 2 * kMostTensorsListed * sizeof(PeakTensor);
  constexpr std::size_t kRoomPerUnplannedByte = 8;
  const Plan& plan = compilation.plan;
  std::size_t margin =
      kPlanBytesBesideKernels + (compilation.program.order().size() * kPlanBytesPerKernel);
  for (const Preparation& preparation : compilation.preparations) margin += preparation.table_bytes;
  // The pool rounds its buffers up by as much as an eighth.
  margin += std::min(room, expected_peak(compilation) - plan.arena_bytes - plan.heap_bytes) / 8;
  return margin + (plan.peak_is_exact ? 0 : room / kRoomPerUnplannedByte);
}

class Fitter {
 public:
  explicit Fitter(Compilation& compilation)
      : compilation_(compilation),
        plan_(compilation.plan),
        first_peak_(plan_.peak_bytes),
        first_expected_peak_(expected_peak(compilation)),
        first_arena_(plan_.arena_bytes),
        storage_(compilation.program, compilation.preparations),
        graph_(compilation.program, compilation.preparations, storage_),
        repeater_(compilation.program, compilation.preparations, storage_, graph_) {}

  // `fits_barely` says that the plan as it is would run, though with nothing to spare. Returns
  // false if even the smallest plan does not fit.
  bool fit(std::size_t room, bool fits_barely) {
    const bool is_comfortable = try_to_fit(room, /*with_margin=*/true);
    const bool fits = is_comfortable || fits_barely || try_to_fit(room, /*with_margin=*/false);
    if (!is_comfortable && fits_barely) use(first_order());
    if (!fits) use(smallest_order());
    report();
    return fits;
  }

 private:
  using Order = std::vector<std::uint32_t>;

  Order first_order() const {
    Order order(graph_.steps.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  // What the buffers that take part need in that order.
  std::size_t first_budget() const { return first_arena_ + graph_.most_in_slots; }

  void use(Order order) {
    order_ = std::move(order);
    repeater_.apply(order_);
    compilation_.offsets.clear();
    passes::assign_storage(compilation_);
    passes::place(compilation_);
    passes::measure_peak(compilation_);
  }

  bool try_to_fit(std::size_t room, bool with_margin) {
    const auto margin = [&] { return with_margin ? margin_for(compilation_, room) : 0; };
    const std::size_t fixed = first_expected_peak_ - std::min(first_expected_peak_, first_budget());
    std::size_t budget = room - std::min(room, fixed + margin());
    for (int tries = 0; tries < kMostTries; ++tries) {
      std::optional<Order> order = order_within(graph_, budget);
      if (!order) return false;
      use(*std::move(order));
      const std::size_t needed = expected_peak(compilation_) + margin();
      if (needed <= room) return true;
      // Small steps at first, since the gaps differ from one layout to the next.
      const std::size_t step = (budget / kResolution) << tries;
      budget -= std::min(budget, std::max(step, (needed - room) / 2));
    }
    return false;
  }

  Order smallest_order() {
    Order best = first_order();
    std::size_t least = first_expected_peak_;
    std::size_t too_little = 0;
    for (std::size_t enough = first_budget(); enough - too_little > 1 + (enough / kResolution);) {
      const std::size_t budget = std::midpoint(too_little, enough);
      std::optional<Order> order = order_within(graph_, budget);
      (order ? enough : too_little) = budget;
      if (!order) continue;
      use(*std::move(order));
      const std::size_t peak = expected_peak(compilation_);
      if (peak >= least) continue;
      least = peak;
      best = order_;
    }
    return best;
  }

  void report() {
    Plan::Recomputed& report = plan_.recomputed;
    std::vector<int> runs(graph_.steps.size());
    double first_work = 0;
    for (const std::uint32_t at : order_) {
      (runs[at]++ == 0 ? first_work : report.added_work) += graph_.steps[at].work;
      if (runs[at] > 1) ++report.kernels;
      if (runs[at] != 2) continue;
      for (const std::uint32_t buffer : graph_.outputs[at]) {
        const Storage& storage = storage_.storages()[buffer];
        const Value& value = *storage.value;
        report.tensors.push_back(
            {value.producer->origin, value.dtype(), value.shape(), expected_bytes(storage)});
      }
    }
    if (report.kernels == 0) return;
    report.added_work /= first_work;
    report.saved_bytes = first_peak_ - std::min(first_peak_, plan_.peak_bytes);
    std::ranges::stable_sort(report.tensors, std::greater(), &PeakTensor::bytes);
    report.tensors.resize(std::min(report.tensors.size(), kMostTensorsListed));
    report.tensors.shrink_to_fit();
  }

  Compilation& compilation_;
  Plan& plan_;
  const std::size_t first_peak_;
  const std::size_t first_expected_peak_;
  const std::size_t first_arena_;
  const StorageMap storage_;
  const Recomputable graph_;
  Repeater repeater_;
  Order order_;  // The one that the program has.
};

// `weights` are the bytes of those that are kept for the plan.
void fit_beside(Compilation& compilation, std::size_t weights) {
  // A plan with less of the limit than one part in this many is not why a run is refused.
  constexpr std::size_t kLimitPerByteOfNoConcern = 16;
  Plan& plan = compilation.plan;
  const MemoryAccount& memory = compilation.program.environment().memory;
  const std::size_t callers = held_by_callers(compilation);
  const std::optional<std::size_t> given =
      compilation.request != nullptr ? compilation.request->room : std::nullopt;
  const std::size_t room =
      std::min(given.value_or(SIZE_MAX), memory.room_beside(plan.held_bytes + callers));
  std::size_t peak = expected_peak(compilation);
  if (peak + (plan.peak_is_exact ? 0 : margin_for(compilation, room)) > room) {
    // What is recomputed depends on every size.
    if (SizeTrace* trace = compilation.program.trace()) trace->give_up();
    const bool fits_barely =
        !given && peak <= memory.room_beside(plan.variable_bytes + weights + callers);
    if (!Fitter(compilation).fit(room, fits_barely)) return;
    peak = expected_peak(compilation);
  }
  if (!plan.peak_is_exact && peak > memory.limit() / kLimitPerByteOfNoConcern) {
    plan.tighter_room = peak - (peak / 3);
  }
}

}  // namespace

void passes::recompute(Compilation& compilation) {
  Plan& plan = compilation.plan;
  const PlanEnvironment& environment = compilation.program.environment();
  // A step may be prepared before its variables have values.
  std::size_t variables = 0;
  for (const VariableUse& use : plan.variables) {
    variables += static_bytes(compilation.program.inputs()[use.input].value->info());
  }
  plan.variable_bytes = std::max(variables, environment.memory.of(MemoryKind::kVariable));
  std::size_t weights = 0;
  std::size_t weights_as_pooled = 0;
  std::size_t largest_recipe = 0;
  for (const Hoisted& item : compilation.hoisted) {
    const std::size_t bytes = static_bytes(item.value->info());
    weights += bytes;
    weights_as_pooled += item.kept ? BufferPool::footprint_for(bytes) : bytes;
    if (item.kept && item.kept->arena_bytes() > 0) {
      largest_recipe =
          std::max(largest_recipe, BufferPool::footprint_for(item.kept->arena_bytes()));
    }
  }
  plan.held_bytes = plan.variable_bytes + weights_as_pooled + largest_recipe;
  if (environment.optimizations.reuse_memory) fit_beside(compilation, weights);
}

}  // namespace kiln
