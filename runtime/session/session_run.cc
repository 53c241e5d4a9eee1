#include "runtime/session/session_run.h"

#include <algorithm>

#include "runtime/base/float_mode.h"
#include "runtime/base/stack.h"
#include "runtime/exec/past_limit.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/random_streams.h"
#include "runtime/plan/passes/planner.h"
#include "runtime/session/explain_plan.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

// What a loop or a branch needs is not known, so little of the room beside it can be counted on.
constexpr std::size_t kUnplannedRoomPerByte = 16;

}  // namespace

void refuse_during_change(const GraphStore& store) {
  if (!store.changing_on_this_thread()) return;
  throw FailedPreconditionError(
      "a session cannot be used while this thread is building a branch, a loop or a gradient");
}

// If another thread has ended the scratch meanwhile, forget_scratch() has missed this run's plans.
SessionRun::~SessionRun() {
  if (scratch_ != nullptr && scratch_->ended()) core_.forget_plans_of(*scratch_);
}

PlanInUse SessionRun::plan_for(const RunSignature& signature, const FeedForms& feeds,
                               Planning planning, std::string& key) {
  signature.write_key(feeds, key);
  std::shared_ptr<CachedPlan> cached;
  if (planning == Planning::kCached) cached = core_.plans_.find(key);
  if (!cached) cached = make_plan_for(signature, feeds, planning, key);
  return {std::move(cached), state_};
}

std::shared_ptr<CachedPlan> SessionRun::make_plan_for(const RunSignature& signature,
                                                      const FeedForms& feeds, Planning planning,
                                                      const std::string& key) {
  require_stack("plan a run");
  const FloatMode mode;
  const PlanningFor planning_for(state_);
  if (scratch_ != nullptr) {
    refuse_during_change(*scratch_);
    scratch_->add_user(core_.weak_from_this());
  }
  const std::string family = planning == Planning::kOnce ? "" : signature.family_key(feeds.flags);
  if (planning == Planning::kAfresh) core_.plans_.reset_family(family);
  const PlanRequest request = request_for(signature, feeds);
  std::vector<TensorInfo> infos;
  for (const PlanRequest::Input& input : request.inputs) infos.push_back(input.info);
  auto cached =
      core_.plans_.make(state_, key, family, infos, [&](std::unique_ptr<Reshaper>* reshaper) {
        return make_plan(request, core_.environment_, reshaper);
      });
  cached->is_tightened = room_ > 0;
  for (const VariableUse& use : cached->plan.variables) {
    cached->cells.push_back(core_.variables_.cell_of(use.node));
  }
  check_memory(cached->plan, state_.memory,
               state_.memory.of(MemoryKind::kVariable) + cached->plan.weight_bytes);
  if (planning != Planning::kOnce) core_.plans_.insert(state_, cached);
  if (scratch_ != nullptr && scratch_->ended()) {
    throw FailedPreconditionError("the run's Scratch has ended");
  }
  return cached;
}

PlanRequest SessionRun::request_for(const RunSignature& signature, const FeedForms& feeds) {
  PlanRequest request = signature.request(feeds);
  if (room_ > 0) request.room = room_;
  request.variable_state = [&core = core_](const Node* variable) {
    return PlanRequest::VariableState{
        core.variables_.shape_of(variable).value_or(variable->outputs.front()->shape),
        core.graph_->variable_record(variable).initializer};
  };
  return request;
}

Explanation SessionRun::explain(const RunSignature& signature, const FeedForms& feeds,
                                const ExplainOptions& options) {
  require_stack("explain a run");
  const FloatMode mode;
  const PlanningFor planning_for(state_);
  if (scratch_ != nullptr) refuse_during_change(*scratch_);
  Explanation explanation =
      explain_plan(request_for(signature, feeds), core_.environment_, options);
  explanation.nodes_in_graph =
      core_.graph_->node_count() + (scratch_ != nullptr ? scratch_->node_count() : 0);
  return explanation;
}

void SessionRun::replace_with_copy(Tensor& borrowed) {
  Tensor copy = state_.allocate(borrowed.dtype(), borrowed.shape());
  copy_user_elements(borrowed.dtype(), borrowed.data(), borrowed.num_elements(),
                     TensorAccess::buffer(copy)->data());
  borrowed = std::move(copy);
}

void SessionRun::run_frame(const PlanInUse& plan, std::span<Tensor> inputs,
                           std::span<Tensor> results, const ResultMemory* memory) {
  std::byte* arena = share_.begin(plan.plan());
  for (Tensor& feed : inputs.first(inputs.size() - plan.plan().variables.size())) {
    if (!is_borrowed(feed)) continue;
    // What was packed from this memory in an earlier run may be out of date.
    TensorAccess::buffer(feed)->forget_version();
    if (!is_readable(feed)) replace_with_copy(feed);
  }
  if (memory != nullptr) memory->lend_to(plan);
  {
    const FloatMode mode(FloatMode::Denormals::kFlushed);
    Pace pace(core_.threads_, core_.pace_history_, plan.cached().was_brief);
    state_.pace = &pace;
    plan.frame().run(state_, arena, inputs, results);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (is_borrowed(results[i]) && (memory == nullptr || !memory->holds(i, results[i]))) {
      replace_with_copy(results[i]);
    }
  }
  if (memory != nullptr) memory->fill(results);
}

// Whether the variables have grown so that another plan, which recomputes more, is needed.
bool SessionRun::is_outgrown(const Plan& plan) const {
  return state_.memory.of(MemoryKind::kVariable) > plan.variable_bytes &&
         core_.environment_.optimizations.recompute &&
         plan.peak_bytes > room_for(plan, state_.memory);
}

// An update copies a variable whose buffer is shared, which the plan has not allowed for. If such
// copies may not fit beside the plan's peak, they are made before it.
void SessionRun::make_room_for_copies(const PlanInUse& in_use) {
  const Plan& plan = in_use.plan();
  const MemoryAccount& memory = state_.memory;
  const std::size_t variables = memory.of(MemoryKind::kVariable);
  const std::size_t spare = memory.room_beside(variables + plan.weight_bytes + plan.peak_bytes +
                                               memory.of(MemoryKind::kPlan));
  const std::size_t room = spare / (plan.peak_is_exact ? 1 : kUnplannedRoomPerByte);
  if (room / 2 < variables) {
    core_.variables_.make_copies_early(plan.variables, in_use.cached().cells, room, state_);
  }
}

// After a refusal on the way: asks for a smaller plan, and says whether this run can start again.
// If the smallest did not help either, later runs go back to the first, which repeats least.
bool SessionRun::tighten(CachedPlan& refused) {
  room_ = refused.plan.tighter_room;
  refused.must_be_replaced.store(room_ > 0 || refused.is_tightened, std::memory_order_relaxed);
  if (room_ == 0 || state_.has_updated || state_.acts_outside) return false;
  // Another run may have drawn from the same streams, and its numbers must not come up again.
  if (share_.has_been_alone()) core_.environment_.streams.rewind();
  return true;
}

bool SessionRun::execute(const PlanInUse& in_use, std::span<Tensor> inputs,
                         std::span<Tensor> results, const ResultMemory* memory) {
  const Plan& plan = in_use.plan();
  if (in_use.cached().must_be_replaced.load(std::memory_order_relaxed)) {
    room_ = plan.tighter_room;
    return false;
  }
  if (is_outgrown(plan)) return false;
  make_room_for_copies(in_use);
  if (plan.tighter_room > 0) core_.environment_.streams.note_positions();
  // A loop must be stoppable, since it may never end. If one may follow an update, the run works on
  // copies of the variables, so that stopping it does not leave half a training step.
  const bool may_stop_midway =
      plan.has_region_after_update && (state_.deadline || state_.cancellation != nullptr);
  VariableStore::Transaction transaction(core_.variables_, plan.variables, in_use.cached().cells,
                                         inputs, state_, /*may_update_in_place=*/!may_stop_midway);
  if (!transaction.valid()) return false;
  try {
    if (memory != nullptr) memory->check_sizes(plan);
    run_frame(in_use, inputs, results, memory);
  } catch (...) {
    in_use.frame().clear(/*failed=*/true);
    std::ranges::fill(inputs, Tensor());
    std::ranges::fill(results, Tensor());
    share_.end();
    if (!share_.was_refused() || !tighten(in_use.cached())) throw;
    return false;
  }
  share_.end();
  transaction.commit(results);
  return true;
}

}  // namespace kiln
