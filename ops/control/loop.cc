// While: a body runs for as long as a condition holds.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/control.h"
#include "ops/common/builder.h"
#include "ops/control/accumulators.h"
#include "ops/control/control_ops.h"
#include "ops/control/loop_recorder.h"
#include "ops/control/region_call.h"
#include "ops/control/region_gradient.h"
#include "runtime/base/machine_memory.h"
#include "runtime/exec/frame_context.h"
#include "runtime/plan/preparation.h"

namespace kiln {
namespace {

// Shapes only get vaguer from round to round, but with many loop values that could take long.
constexpr int kMostRefinementRounds = 4;

void check_keeps_shape(const TensorInfo& declared, const TensorInfo& value, std::size_t index,
                       std::string_view when) {
  if (same_type(declared, value) && declared.shape.is_compatible_with(value.shape)) return;
  fail(
      "loop value ", index, " must stay ", describe(declared), ", but is ", describe(value), " ",
      when,
      same_type(declared, value) ? "; give shape_invariants with kAny where its size changes" : "");
}

void infer_loop(InferContext& context) {
  const auto regions = regions_of(context.op(), context.attrs());
  const Region& cond = *regions[0];
  const Region& body = *regions[1];
  const std::size_t count = body.params.size();
  require(body.results.size() == count && cond.params.size() == count, "the loop has ", count,
          " values, but its body gives ", body.results.size());
  require(cond.results.size() == 1 && cond.results[0].info().dtype == DType::kBool &&
              cond.results[0].info().shape.is_compatible_with({}),
          "the loop's condition must give one bool scalar");
  for (const std::int64_t i : needed_outputs(context, count)) {
    const TensorInfo& declared = body.params[i].info();
    check_keeps_shape(declared, context.input(static_cast<int>(i)), i, "at the start");
    check_keeps_shape(declared, cond.params[i].info(), i, "in the condition");
    check_keeps_shape(declared, body.results[i].info(), i, "after an iteration");
    context.add_output(declared);
  }
}

std::vector<TensorInfo> initial_values_of(const OpContext& loop, const RegionCall& body) {
  std::vector<TensorInfo> values;
  values.reserve(body.needed().size());
  for (const std::int64_t i : body.needed())
    values.push_back(plain(loop.input(static_cast<int>(i))));
  return values;
}

// Looks for shapes that the body keeps, so that what follows the loop can be planned ahead. If a
// value enters as [4, 1] and leaves the body as [4, 2], the next round tries [4, ?], and finds that
// it stays.
void refine_loop(InferContext& context, const PlanEnvironment& environment) {
  const auto body = regions_of(context.op(), context.attrs())[1];
  const RegionCall call(context, body, nullptr);
  std::vector<TensorInfo> values = initial_values_of(context, call);
  // The kernel holds each value to its declared shape, so if those are all known, so is the answer.
  bool settled = std::ranges::all_of(call.needed(), [&](std::int64_t i) {
    const TensorInfo& declared = body->params[i].info();
    return !declared.is_list() && declared.shape.is_fully_defined() &&
           declared.shape == context.shape(static_cast<int>(i));
  });
  for (int round = 0; round < kMostRefinementRounds && !settled; ++round) {
    const auto results = call.infer(environment, values);
    settled = true;
    for (std::size_t i = 0; results && i < values.size(); ++i) {
      const TensorInfo relaxed = relax(values[i], (*results)[i]);
      settled = settled && relaxed.shape == values[i].shape;
      values[i] = relaxed;
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    context.add_output(settled ? values[i] : body->params[call.needed()[i]].info());
  }
  for (const Edge& edge : taped_edges_of(context)) context.add_output(tape_info(edge));
}

// The frame of such a loop is used again while its tapes are still to be read.
bool is_inner_loop(const Region& body) {
  const Region* outer = body.parent;
  while (outer != nullptr && outer->params.empty() && !outer->is_condition) outer = outer->parent;
  return outer != nullptr;
}

// What a loop records: the tapes that its gradient reads, and what it takes to replay those.
struct Recording {
  Recording(const PlannerContext& context, const Region& body, std::span<const int> updated)
      : duties(context), taped(taped_edges_of(context)), output_tapes(taped.size()) {
    const std::vector<Accumulator> accumulators = accumulators_of(context, body);
    if ((taped.empty() && accumulators.empty()) || is_inner_loop(body) ||
        !context.environment().optimizations.recompute) {
      return;
    }
    needs = find_replay_needs(*context.origin(), body, needed_outputs(context, body.params.size()),
                              updated, taped, accumulators);
    if (!needs) return;
    const HashSet<Edge> is_taped(taped.begin(), taped.end());
    for (const Edge& edge : needs->given) {
      if (is_taped.contains(edge)) continue;
      // A further tape is a cost in every run, which only a session with a limit has asked for.
      if (context.environment().memory.limit() == machine_memory()) {
        needs.reset();
        return;
      }
      duties.taped[&body].emplace_back(edge, taped.size());
      taped.push_back(edge);
    }
  }

  OwnerDuties duties;
  std::vector<Edge> taped;
  std::size_t output_tapes;  // The others are only for a replay.
  std::optional<ReplayNeeds> needs;
};

class LoopKernel {
 public:
  explicit LoopKernel(const PlannerContext& context)
      : LoopKernel(context, regions_of(context.op(), context.attrs()),
                   updated_inputs(context.op(), context.attrs(), context.input_count())) {}

  void declare_memory(PrepareContext& context) const {
    cond_.declare_memory(context);
    body_.declare_memory(context);
    if (replay_) replay_->call.declare_memory(context);
  }

  void operator()(RunContext& run) const {
    FrameContext& frame = FrameContext::of(run);
    LoopRecorder* recorder = replay_ ? &frame.kernel_state<LoopRecorder>() : nullptr;
    RegionOpState& state = replay_ ? *recorder : frame.kernel_state<RegionOpState>();
    state.begin(run, taped_, 2);
    if (replay_) recorder->begin_loop(run, *replay_);
    run_iterations(run, state, recorder);
    if (replay_) recorder->end_loop(frame.run_state());
    state.tapes.resize(output_tapes_);
    // The outputs are the needed values, with no gaps.
    const std::vector<std::int64_t>& needed = body_.needed();
    for (std::size_t i = 0; i < needed.size(); ++i) {
      std::swap(state.inputs[i], state.inputs[needed[i]]);
    }
    state.end(run, std::span(state.inputs).first(needed.size()), updated_);
  }

 private:
  using Regions = std::vector<std::shared_ptr<const Region>>;

  LoopKernel(const PlannerContext& context, const Regions& regions, const std::vector<int>& updated)
      : LoopKernel(context, regions, updated, Recording(context, *regions[1], updated)) {}

  LoopKernel(const PlannerContext& context, const Regions& regions, std::vector<int> updated,
             const Recording& recording)
      : cond_(context, recording.duties, regions[0], context.origin()),
        body_(context, recording.duties, regions[1], context.origin()),
        params_(regions[1]->params),
        taped_(recording.taped),
        output_tapes_(recording.output_tapes),
        updated_(std::move(updated)),
        environment_(context.environment()) {
    if (recording.needs) replay_.emplace(context, body_, *recording.needs, taped_);
    const std::vector<TensorInfo> values = initial_values_of(context, body_);
    cond_.explain(context, "condition", values);
    body_.explain(context, "body", values);
  }

  void run_iterations(RunContext& run, RegionOpState& state, LoopRecorder* recorder) const {
    std::int64_t done = 0;
    try {
      for (; goes_on(run, state); ++done) {
        if (recorder != nullptr) recorder->before_iteration();
        iterate(run, state);
        if (recorder != nullptr) recorder->after_iteration(run);
      }
    } catch (ResourceExhaustedError& error) {
      // How far the loop came is the best sign of how much more it needs.
      error.add_context(cat("in iteration ", done + 1));
      throw;
    }
  }

  void iterate(RunContext& run, RegionOpState& state) const {
    const std::vector<std::int64_t>& needed = body_.needed();
    const std::span<Tensor> results =
        body_.run(run, environment_, state, state.callees[1], RegionCall::Params::kConsumed);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const TensorInfo& declared = params_[needed[i]].info();
      if (!declared.is_list() && !declared.shape.is_compatible_with(results[i].shape())) {
        check_keeps_shape(declared, {.dtype = results[i].dtype(), .shape = results[i].shape()},
                          needed[i], "after an iteration");
      }
      state.inputs[needed[i]] = std::move(results[i]);
    }
  }

  bool goes_on(RunContext& run, RegionOpState& state) const {
    FrameContext::of(run).run_state().check_stop_between_iterations();
    const Tensor answer = std::move(
        cond_.run(run, environment_, state, state.callees[0], RegionCall::Params::kShared).front());
    return answer.item<bool>();
  }

  RegionCall cond_;
  RegionCall body_;
  std::vector<Edge> params_;
  std::optional<BodyReplay> replay_;
  std::vector<Edge> taped_;
  std::size_t output_tapes_;
  std::vector<int> updated_;
  const PlanEnvironment& environment_;
};

Kernel prepare_loop(PrepareContext& context) {
  context.sets_own_outputs();
  LoopKernel kernel(PlannerContext::of(context));
  kernel.declare_memory(context);
  return kernel;
}

std::vector<TensorInfo> declared_values(const std::vector<Edge>& initial,
                                        const std::vector<Shape>& invariants) {
  std::vector<TensorInfo> infos;
  for (const Edge& edge : initial) {
    TensorInfo& info = infos.emplace_back(plain(edge.info()));
    if (infos.size() <= invariants.size()) info.shape = invariants[infos.size() - 1];
  }
  return infos;
}

}  // namespace

void register_loop_ops(OpRegistry& registry) {
  registry.add({.name = "While",
                .inputs = {kWholeTensors},
                .traits = {.stateful = true, .has_regions = true},
                .infer = infer_loop,
                .prepare = prepare_loop,
                .gradient = differentiate_loop,
                .rewrites = {.simplify = mark_accumulators},
                .refine = refine_loop});
}

std::vector<Output> ops::while_loop(const std::function<Output(const LoopValues&)>& condition,
                                    const std::function<LoopValues(const LoopValues&)>& body,
                                    const OperandList& initial_values, const WhileOptions& options,
                                    Location where) {
  // That Composite must have ended, or UserCode would take the caller for another builder.
  const Graph home = Composite("while", initial_values, where).graph();
  const UserCode user_code(home);
  const Composite composite("while", initial_values, options.name, where);
  const Graph& graph = composite.graph();
  const std::size_t count = initial_values.size();
  require(condition && body, "while_loop at ", where.to_string(), " needs a condition and a body");
  require(options.shape_invariants.empty() || options.shape_invariants.size() == count,
          "while_loop at ", where.to_string(), " has ", count, " values, but ",
          options.shape_invariants.size(), " shape_invariants");
  std::vector<Edge> initial;
  for (const Operand& value : initial_values) {
    initial.push_back(edge_in(graph, composite.tensor(value)));
  }
  const std::int64_t most = options.maximum_iterations.value_or(0);
  const bool counts = options.maximum_iterations.has_value();
  if (counts) initial.push_back(edge_in(graph, composite.tensor(0, DType::kInt64)));

  Change change(graph, where, "add a loop");
  // The user's functions never see the counter.
  const auto build = [&](FunctionRef<LoopValues(const LoopValues&)> function,
                         FunctionRef<void(LoopValues&, const Output&)> count_iteration) {
    RegionBuilder builder(change);
    for (const TensorInfo& info : declared_values(initial, options.shape_invariants)) {
      builder.add_param(info);
    }
    const LoopValues params = outputs_in(graph, builder.region().params);
    LoopValues results = [&] {
      const ScopeGuard entered = user_code.enter();
      return function({params.begin(), params.begin() + static_cast<std::ptrdiff_t>(count)});
    }();
    if (counts) count_iteration(results, params.back());
    return builder.finish(edges_in(graph, results));
  };
  const auto cond_region = build(
      [&](const LoopValues& values) { return LoopValues{condition(values)}; },
      [&](LoopValues& results, const Output& done) { results[0] = results[0] & (done < most); });
  const auto body_region =
      build(body, [](LoopValues& results, const Output& done) { results.push_back(done + 1); });
  const std::string name = scope_name(graph);
  std::vector<Output> last =
      outputs_of(graph, add_while(change, {.name = name, .naming = NodeSpec::Naming::kAbsolute},
                                  initial, cond_region, body_region));
  last.resize(count);
  return last;
}

}  // namespace kiln
