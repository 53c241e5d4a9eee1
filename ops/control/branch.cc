// If and Case: one of several regions runs.
#include <algorithm>

#include "kiln/ops/control.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"
#include "ops/control/region_call.h"
#include "ops/control/region_gradient.h"
#include "runtime/exec/frame_context.h"
#include "runtime/plan/preparation.h"
#include "runtime/plan/taken_branch.h"

namespace kiln {
namespace {

using Regions = std::vector<std::shared_ptr<Region>>;

// As in TensorFlow, any tensor can be a predicate: a scalar is true unless it is zero, and any
// other unless it is empty.
bool is_true(const Tensor& predicate) {
  if (predicate.shape().rank() > 0) return predicate.num_elements() > 0;
  return dispatch<kNumbersAndBool>(predicate.dtype(),
                                   [&]<class T>() { return predicate.item<T>() != T{}; });
}

std::size_t branch_taken(bool is_case, const Tensor& selector, std::size_t branch_count) {
  if (!selector.has_value()) throw_uninitialized(nullptr);
  if (!is_case) return is_true(selector) ? 0 : 1;
  return std::min(static_cast<std::size_t>(selector.item<std::int32_t>()), branch_count - 1);
}

void infer_branches(InferContext& context) {
  if (context.op().name == "Case") with_rank(context.shape(0), 0, "the branch index");
  const auto branches = regions_of(context.op(), context.attrs());
  const std::vector<Edge>& first = branches.front()->results;
  for (const auto& branch : branches) {
    require(branch->results.size() == first.size(), "one branch gives ", first.size(),
            " results, but another gives ", branch->results.size());
  }
  for (const std::int64_t i : needed_outputs(context, first.size())) {
    TensorInfo info = plain(first[i].info());
    for (const auto& branch : branches) {
      const TensorInfo& other = branch->results[i].info();
      if (!same_type(info, other)) {
        fail("result ", i, " is ", describe(first[i].info()), " in one branch, but ",
             describe(other), " in another");
      }
      info = relax(info, other);
    }
    context.add_output(info);
  }
}

void refine_branches(InferContext& context, const PlanEnvironment& environment) {
  auto branches = regions_of(context.op(), context.attrs());
  if (const Tensor* selector = context.value(0)) {
    branches = {branches[branch_taken(context.op().name == "Case", *selector, branches.size())]};
  }
  std::optional<std::vector<TensorInfo>> common;
  const OwnerDuties duties(context);
  std::vector<TensorInfo> tapes;
  for (const Edge& edge : taped_edges_of(context)) tapes.push_back(tape_info(edge));
  for (const auto& branch : branches) {
    const RegionCall call(context, duties, branch, nullptr);
    auto results = call.infer(environment, {});
    if (!results) continue;
    // With these shapes, the planner knows what a tape is worth under a memory limit.
    for (std::size_t i = call.needed().size(); i < results->size(); ++i) {
      const std::size_t place = duties.taped.at(branch.get())[i - call.needed().size()].second;
      if (!(*results)[i].is_list()) tapes[place].shape = (*results)[i].shape;
    }
    results->resize(call.needed().size());
    if (!common) common = results;
    std::ranges::transform(*common, *results, common->begin(), relax);
  }
  if (common) {
    for (const TensorInfo& info : *common) context.add_output(info);
  } else {
    infer_branches(context);
  }
  for (const TensorInfo& tape : tapes) context.add_output(tape);
}

std::string branch_name(bool is_case, int position) {
  if (is_case) return cat("branch ", position);
  return position == 0 ? "then" : "else";
}

// A loop in the branch that was taken outlives the call, to replay its body for the gradient.
class BranchState final : public RegionOpState {
 public:
  void clear() noexcept override {
    RegionOpState::clear();
    if (Frame* frame = frame_of_taken()) frame->clear(/*failed=*/true);
  }
  void list_replayed_loops(const Node& /*origin*/,
                           std::vector<ReplayedLoop>& loops) const override {
    if (const Frame* frame = frame_of_taken()) frame->list_replayed_loops(loops);
  }

  std::size_t taken = 0;

 private:
  Frame* frame_of_taken() const { return callees.empty() ? nullptr : callees[taken].frame(); }
};

Kernel prepare_branches(PrepareContext& context) {
  context.sets_own_outputs();
  const PlannerContext& planner = PlannerContext::of(context);
  const bool is_case = context.op().name == "Case";
  const OwnerDuties duties(context);
  std::vector<RegionCall> branches;
  for (auto& region : regions_of(context.op(), context.attrs())) {
    std::string name = branch_name(is_case, region->position);
    branches.emplace_back(context, duties, std::move(region), planner.origin());
    branches.back().declare_memory(context);
    branches.back().explain(context, std::move(name), {});
  }
  return [branches = std::move(branches), is_case, taped = taped_edges_of(context),
          updated = updated_inputs(context.op(), context.attrs(), context.input_count()),
          &environment = planner.environment()](RunContext& run) {
    auto& state = FrameContext::of(run).kernel_state<BranchState>();
    state.begin(run, taped, branches.size());
    const std::size_t taken = state.taken = branch_taken(is_case, state.inputs[0], branches.size());
    state.end(run,
              branches[taken].run(run, environment, state, state.callees[taken],
                                  RegionCall::Params::kConsumedWithCaptures),
              updated);
  };
}

std::vector<Output> build_branches(const char* what, bool is_case, const Output& selector,
                                   const std::vector<ops::Branch>& branches,
                                   const std::string& name, Location where) {
  const UserCode user_code(selector.graph());
  const Composite composite(what, {selector}, name, where);
  const Graph& graph = composite.graph();
  const DType dtype = is_case ? DType::kInt32 : DType::kBool;
  require(selector.dtype() == dtype && selector.shape().is_compatible_with({}), what, " at ",
          where.to_string(), " chooses by a scalar of ", dtype, ", not by ", selector.dtype(), " ",
          selector.shape());
  Change change(graph, where, what);
  Regions regions;
  for (const ops::Branch& branch : branches) {
    require(static_cast<bool>(branch), what, " at ", where.to_string(), " has an empty branch");
    RegionBuilder builder(change);
    const ScopeGuard entered = user_code.enter();
    regions.push_back(builder.finish(edges_in(graph, branch())));
  }
  const std::string node_name = scope_name(graph);
  return outputs_of(graph,
                    add_branches(change, {.name = node_name, .naming = NodeSpec::Naming::kAbsolute},
                                 is_case, edge_in(graph, selector), regions));
}

}  // namespace

void register_branch_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, Param selector, ChooseRegion choose) {
    registry.add({.name = name,
                  .inputs = {selector.used_as(Param::Use::kTensor), kWholeTensors},
                  .traits = {.stateful = true, .has_regions = true},
                  .infer = infer_branches,
                  .prepare = prepare_branches,
                  .gradient = differentiate_branches,
                  .refine = refine_branches,
                  .data = choose});
  };
  add("If", input("Tcond", kNumbersAndBool), [](const Tensor& selector, std::size_t count) {
    return branch_taken(/*is_case=*/false, selector, count);
  });
  add("Case", input(DType::kInt32), [](const Tensor& selector, std::size_t count) {
    return branch_taken(/*is_case=*/true, selector, count);
  });
}

namespace ops {

std::vector<Output> cond(const Output& predicate, const Branch& if_true, const Branch& if_false,
                         const OpOptions& options, Location where) {
  return build_branches("cond", false, predicate, {if_true, if_false}, options.name, where);
}

Output cond(const Output& predicate, const std::function<Output()>& if_true,
            const std::function<Output()>& if_false, const OpOptions& options, Location where) {
  const auto as_branch = [](const std::function<Output()>& function) {
    return function ? Branch([&function] { return std::vector{function()}; }) : Branch();
  };
  return cond(predicate, as_branch(if_true), as_branch(if_false), options, where).front();
}

std::vector<Output> switch_case(const Output& index, const std::vector<Branch>& branches,
                                const OpOptions& options, Location where) {
  return build_branches("switch_case", true, index, branches, options.name, where);
}

}  // namespace ops
}  // namespace kiln
