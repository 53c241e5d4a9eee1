#include "ops/control/region_call.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "ops/control/control_ops.h"
#include "ops/control/lists.h"
#include "runtime/base/flat_map.h"
#include "runtime/base/stack.h"
#include "runtime/exec/frame_context.h"
#include "runtime/graph/on_demand.h"
#include "runtime/op/key.h"
#include "runtime/plan/passes/planner.h"
#include "runtime/plan/preparation.h"

namespace kiln {
namespace {

// Refining a loop infers its body several times, so the cost is exponential in the nesting depth.
constexpr int kDeepestRefinement = 3;

// Nonzero if weights that come in through this input are worth packing once; see ProgramInput. A
// loop's captures stay the same through its iterations, and a variable often does across runs.
std::uint64_t identity_of(const Region& region, const Node* origin, int input) {
  if (origin == nullptr) return 0;
  if (region.params.empty() && variable_behind(origin->inputs[input]) == nullptr) return 0;
  return kCalleeIdentity | ((origin->serial << 20) + static_cast<std::uint64_t>(input));
}

// Whether the input may differ between the region's calls, in its shape or as a constant. A
// constant that the graph does not know was folded from the shapes of the outer plan.
bool is_open(const TensorInfo& declared, const TensorInfo& given) {
  return !declared.value && (given.value || !declared.shape.is_fully_defined());
}

// For a tensor of the region itself, which has another value in each call.
CalleeInput input_for(const Edge& edge) {
  const TensorInfo info = plain(edge.info());
  return {.info = info, .origin = edge.node, .open = is_open(info, info)};
}

}  // namespace

std::vector<std::int64_t> needed_outputs(const OpContext& op, std::size_t count) {
  if (op.attrs().has(kNeededOutputs)) return op.attrs().get_ints(kNeededOutputs);
  std::vector<std::int64_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<Edge> taped_edges_of(const OpContext& op) {
  if (!op.attrs().has(TapedEdges::kAttr)) return {};
  return op.attrs().get_object<TapedEdges>(TapedEdges::kAttr)->edges;
}

TensorInfo tape_info(const Edge& edge) {
  const TensorInfo& info = edge.info();
  if (info.is_list()) return list_info(DType::kVariant, {});
  return list_info(info.dtype, info.shape);
}

void RegionOpState::begin(RunContext& run, std::span<const Edge> taped, std::size_t region_count) {
  callees.resize(region_count);
  inputs.resize(FrameContext::of(run).call()->input_count);
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = run.take_input(i);
  tapes.clear();
  // Most tapes of a Case stay empty, so those of one dtype start as one list.
  std::array<const Tensor*, std::numeric_limits<decltype(DTypeSet::bits)>::digits> empty_lists{};
  tapes.reserve(taped.size());
  for (const Edge& edge : taped) {
    const DType dtype = tape_info(edge).dtype;
    const Tensor*& empty = empty_lists[static_cast<std::size_t>(dtype)];
    empty = &tapes.emplace_back(empty != nullptr ? *empty : new_list(run, dtype, Shape::unknown()));
  }
}

void RegionOpState::end(RunContext& run, std::span<Tensor> results, std::span<const int> updated) {
  int output = 0;
  for (Tensor& result : results) run.set_output(output++, std::move(result));
  for (Tensor& tape : tapes) run.set_output(output++, std::move(tape));
  for (const int input : updated) {
    if (!inputs[input].has_value())
      throw_uninitialized(FrameContext::of(run).call()->origin->inputs[input].node);
    run.set_output(output++, std::move(inputs[input]));
  }
  inputs.clear();
}

void RegionOpState::clear() noexcept {
  inputs.clear();
  tapes.clear();
  for (Callee& callee : callees) callee.clear();
}

void RegionOpState::for_each_tensor(FunctionRef<void(const Tensor&)> action) const {
  for (const Tensor& input : inputs) action(input);
  for (const Tensor& tape : tapes) action(tape);
}

OwnerDuties::OwnerDuties(const OpContext& op) {
  for (const std::int64_t input : op.attrs().get_ints(kUpdatedInputs)) {
    updated_inputs.insert(static_cast<int>(input));
  }
  std::size_t place = 0;
  for (const Edge& edge : taped_edges_of(op)) taped[edge.node->region].emplace_back(edge, place++);
}

RegionCall::RegionCall(const OpContext& op, std::shared_ptr<const Region> region,
                       const Node* origin)
    : RegionCall(op, OwnerDuties(op), std::move(region), origin) {}

RegionCall::RegionCall(const OpContext& op, const OwnerDuties& duties,
                       std::shared_ptr<const Region> region, const Node* origin)
    : region_(std::move(region)),
      needed_(needed_outputs(
          op, region_->is_condition ? region_->params.size() : region_->results.size())) {
  for (const std::int64_t i : needed_) {
    if (!region_->params.empty()) params_.push_back(region_->params[i]);
    if (!region_->is_condition) results_.push_back(region_->results[i]);
  }
  if (region_->is_condition) results_ = region_->results;
  site_.inputs.reserve(params_.size() + region_->captures.size());
  for (const Edge& param : params_) site_.inputs.push_back(input_for(param));
  FlatMap<int, std::size_t> places;
  for (const Region::Capture& capture : region_->captures) {
    const auto [place, is_new] = places.insert({capture.input, captured_.size()});
    if (is_new) {
      const TensorInfo& info = op.input(capture.input);
      const bool changes = duties.updated_inputs.contains(capture.input);
      captured_.push_back({capture.input, capture.written && changes, changes, {capture.edge}});
      site_.inputs.push_back(
          {.info = changes ? plain(info) : info,
           .origin = capture.edge.node,
           .identity = changes ? 0 : identity_of(*region_, origin, capture.input),
           .open = !captured_.back().written && is_open(capture.edge.info(), info)});
    } else {
      captured_[place->second].edges.push_back(capture.edge);
    }
  }
  if (const auto own = duties.taped.find(region_.get()); own != duties.taped.end()) {
    taped_ = own->second;
  }
  if (origin != nullptr) site_.key = site_key();
}

RegionCall RegionCall::for_replay(const ReplayNeeds& needs, std::span<const Edge> recomputed,
                                  int first_given) const {
  RegionCall replay;
  replay.region_ = region_;
  replay.is_replay_ = true;
  replay.already_run_ = needs.unrepeatable;
  // A control edge may start at a loop value that the replay does not take.
  for (const Edge& param : params_) replay.already_run_.push_back(param.node);
  replay.needed_ = needs.values;
  replay.site_.inputs.reserve(needs.values.size() + needs.captures.size() + needs.given.size());
  for (const std::int64_t i : needs.values) {
    replay.params_.push_back(region_->params[i]);
    replay.results_.push_back(region_->results[i]);
    replay.site_.inputs.push_back(input_for(region_->params[i]));
  }
  for (std::size_t i = 0; i < captured_.size(); ++i) {
    const auto is_needed = [&](const Edge& edge) { return needs.captures.contains(edge); };
    if (std::ranges::none_of(captured_[i].edges, is_needed)) continue;
    replay.captured_.push_back(captured_[i]);
    replay.site_.inputs.push_back(site_.inputs[params_.size() + i]);
  }
  for (const Edge& edge : needs.given) {
    replay.captured_.push_back({.input = first_given++, .edges = {edge}});
    replay.site_.inputs.push_back(input_for(edge));
  }
  for (const Edge& edge : recomputed) replay.taped_.emplace_back(edge, replay.taped_.size());
  // All of the above follows from what this call's key says.
  replay.site_.key = site_.key;
  replay.site_.key.insert(1, "replay");
  return replay;
}

void RegionCall::for_each_capture(FunctionRef<void(int)> action) const {
  for (const Captured& captured : captured_) action(captured.input);
}

std::string RegionCall::site_key() const {
  std::string key = {CallSite::kMark, 'r'};
  region_->append_key(key);
  append_key(key, std::ssize(needed_));
  for (const std::int64_t index : needed_) append_key(key, index);
  append_key(key, std::ssize(taped_));
  for (const auto& [edge, place] : taped_) {
    append_key(key, static_cast<std::int64_t>(edge.node->serial));
    append_key(key, edge.index);
  }
  for (const Captured& captured : captured_) key += captured.written ? 'w' : 'r';
  for (const CalleeInput& input : site_.inputs) {
    append_key(key, static_cast<std::int64_t>(input.info.dtype));
    key += static_cast<char>('0' + (input.identity != 0 ? 1 : 0) + (input.open ? 2 : 0));
  }
  return key;
}

void RegionCall::declare_memory(PrepareContext& context) const {
  constexpr std::size_t kBytesPerEdge = 64;
  context.holds_tables(sizeof(*this) + site_.bytes() +
                       ((site_.inputs.size() + results_.size()) * kBytesPerEdge));
  context.keeps_state(Callee::bytes_for(site_, results_.size() + taped_.size()) +
                      (site_.inputs.size() * sizeof(Tensor)));
}

PlanRequest RegionCall::request(std::span<const TensorInfo> infos) const {
  PlanRequest request{.fetches = results_, .region = region_.get(), .already_run = already_run_};
  if (!is_replay_) request.targets = region_->effects;
  request.inputs.reserve(infos.size());
  for (const auto& [edge, place] : taped_) request.fetches.push_back(edge);
  for (const Edge& param : params_) {
    const std::size_t i = request.inputs.size();
    request.inputs.push_back({.edges = {param}, .info = infos[i], .open = site_.inputs[i].open});
  }
  for (const Captured& captured : captured_) {
    const std::size_t i = request.inputs.size();
    request.inputs.push_back({captured.edges, infos[i], site_.inputs[i].identity, captured.written,
                              site_.inputs[i].open});
  }
  // The owner has already waited for any effect that lies outside the region.
  std::erase_if(request.targets, [&](const Node* node) { return node->region != region_.get(); });
  return request;
}

std::optional<std::vector<TensorInfo>> RegionCall::infer(const PlanEnvironment& environment,
                                                         std::span<const TensorInfo> params) const {
  std::vector<TensorInfo> results;
  if (environment.refine_depth >= kDeepestRefinement || spare_stack() == 0) {
    for (const Edge& result : results_) results.push_back(plain(result.info()));
    for (const auto& [edge, place] : taped_) results.push_back(plain(edge.info()));
    return results;
  }
  PlanEnvironment inner = environment;
  ++inner.refine_depth;
  try {
    results = infer_fetches(request(with_captures(params)), inner);
  } catch (const Error&) {
    return std::nullopt;  // It is an error only in a run that enters the region.
  }
  std::ranges::transform(results, results.begin(), plain);
  return results;
}

std::vector<TensorInfo> RegionCall::with_captures(std::span<const TensorInfo> params) const {
  std::vector<TensorInfo> infos(params.begin(), params.end());
  for (std::size_t i = params.size(); i < site_.inputs.size(); ++i)
    infos.push_back(site_.inputs[i].info);
  return infos;
}

void RegionCall::explain(const PrepareContext& context, std::string name,
                         std::span<const TensorInfo> params) const {
  if (std::vector<RegionRequest>* regions = PlannerContext::of(context).regions()) {
    regions->push_back({std::move(name), request(with_captures(params))});
  }
}

std::span<Tensor> RegionCall::call(RunContext& run, const PlanEnvironment& environment,
                                   RegionOpState& state, Callee& callee, Params params) const {
  const std::size_t param_count = params_.size();
  const std::span<Tensor> arguments = callee.arguments(site_.inputs.size());
  const auto pass = [&](std::size_t argument, std::int64_t input, bool moves) {
    arguments[argument] = moves ? std::move(state.inputs[input]) : state.inputs[input];
  };
  for (std::size_t i = 0; i < param_count; ++i) pass(i, needed_[i], params != Params::kShared);
  for (std::size_t i = 0; i < captured_.size(); ++i) {
    const Captured& captured = captured_[i];
    const bool is_last_use = params == Params::kConsumedWithCaptures && !captured.handed_back;
    pass(param_count + i, captured.input, captured.written || is_last_use);
  }
  const std::span<Tensor> results =
      callee.call(FrameContext::of(run).run_state(), environment.plans, site_,
                  [&](std::span<const TensorInfo> infos, std::unique_ptr<Reshaper>* reshaper) {
                    return make_plan(request(infos), environment, reshaper);
                  });
  for (const VariableUse& use : callee.plan().variables) {
    if (use.result < 0) throw InternalError("a region did not write the variable that it took");
    state.inputs[captured_[use.input - param_count].input] = std::move(results[use.result]);
  }
  return results;
}

std::span<Tensor> RegionCall::run(RunContext& run, const PlanEnvironment& environment,
                                  RegionOpState& state, Callee& callee, Params params) const {
  const std::span<Tensor> results = call(run, environment, state, callee, params);
  Tensor* taped = results.data() + results_.size();
  for (const auto& [edge, place] : taped_) {
    push_back(run, state.tapes[place], std::move(*taped++));
  }
  return results.first(results_.size());
}

}  // namespace kiln
