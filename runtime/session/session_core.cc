#include "runtime/session/session_core.h"

#include <algorithm>

#include "runtime/base/float_mode.h"
#include "runtime/base/machine_memory.h"
#include "runtime/base/stack.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/plan/passes/planner.h"
#include "runtime/session/explain_plan.h"

namespace kiln {
namespace {

// A longer timeout would overflow the clock.
constexpr std::int64_t kLongestTimeoutMs = std::int64_t{1} << 40;

// The nodes of an open change may yet be rolled back, and the session would be left pointing at
// them.
void refuse_during_change(const GraphStore& store) {
  if (!store.changing_on_this_thread()) return;
  throw FailedPreconditionError(
      "a session cannot be used while this thread is building a branch, a loop or a gradient");
}

}  // namespace

void PreparedRun::release() noexcept {
  const MutexLock lock(mutex);
  frame.reset();
  plan.reset();
  pool->clear();
}

// The memory of one run at a time. The arena only grows, so it settles at the largest plan's size.
struct SessionCore::Call::Workspace {
  BufferRef arena;
  std::size_t arena_bytes = 0;
  const std::shared_ptr<BufferPool> pool = std::make_shared<BufferPool>();
};

SessionCore::Call::Call(SessionCore& core, const RunOptions& options)
    : core_(core),
      state_{.threads = core.threads_,
             .memory_limit = core.environment_.memory_limit,
             .closing = &core.closing_,
             .cancellation = options.cancellation} {
  refuse_during_change(*core.graph_);
  require(options.timeout_in_ms >= 0, "a timeout cannot be negative");
  if (options.timeout_in_ms > 0) {
    state_.deadline = RunState::Clock::now() +
                      std::chrono::milliseconds(std::min(options.timeout_in_ms, kLongestTimeoutMs));
  }
  const MutexLock lock(core.mutex_);
  if (core.closing_) throw FailedPreconditionError("Attempted to use a closed Session.");
  if (core.idle_workspaces_.empty()) {
    core.idle_workspaces_.reserve(core.calls_ + 1);  // So that ~Call() need not allocate.
    workspace_ = std::make_unique<Workspace>();
  } else {
    workspace_ = std::move(core.idle_workspaces_.back());
    core.idle_workspaces_.pop_back();
  }
  state_.pool = workspace_->pool.get();
  ++core.calls_;
}

SessionCore::Call::~Call() {
  const MutexLock lock(core_.mutex_);
  core_.idle_workspaces_.push_back(std::move(workspace_));
  if (--core_.calls_ == 0 && core_.closing_) core_.calls_ended_.notify_all();
}

bool SessionCore::Call::execute(const CachedPlan& plan, Frame& frame, std::span<Tensor> inputs,
                                std::span<Tensor> results) {
  const std::size_t arena_bytes = plan.plan.arena_bytes;
  check_memory(plan.plan, core_.bytes_held(), state_.memory_limit);
  if (workspace_->arena_bytes < arena_bytes) {
    workspace_->arena = {};
    core_.arena_bytes_ -= std::exchange(workspace_->arena_bytes, 0);
    workspace_->arena = Buffer::allocate(arena_bytes);
    core_.arena_bytes_ += workspace_->arena_bytes = arena_bytes;
  }
  // A loop must be stoppable, since it may never end. If one may follow an update, the run works on
  // copies of the variables, so that stopping it does not leave half a training step.
  const bool may_stop_midway =
      plan.plan.has_region_after_update && (state_.deadline || state_.cancellation != nullptr);
  VariableStore::Transaction transaction(core_.variables_, plan.plan.variables, plan.cells, inputs,
                                         state_,
                                         /*may_update_in_place=*/!may_stop_midway);
  if (!transaction.valid()) return false;
  state_.memory_held = core_.bytes_held() + arena_bytes;
  state_.pool->begin_run();
  try {
    const FloatMode mode(FloatMode::Denormals::kFlushed);
    frame.run(state_, arena_bytes > 0 ? workspace_->arena.get()->data() : nullptr, inputs, results);
  } catch (...) {
    std::fill(inputs.begin(), inputs.end(), Tensor());
    std::fill(results.begin(), results.end(), Tensor());
    throw;
  }
  transaction.commit(results);
  return true;
}

SessionCore::SessionCore(std::shared_ptr<GraphStore> graph, const SessionOptions& options)
    : graph_(std::move(graph)),
      on_growth_(options.on_growth),
      threads_(options.threads),
      environment_{graph_->ops(),
                   options.optimizations,
                   options.memory_limit != 0 ? options.memory_limit : machine_memory(),
                   threads_,
                   weights_,
                   streams_},
      plans_(options.max_plans, options.max_plan_bytes) {}

SessionCore::~SessionCore() = default;

std::shared_ptr<CachedPlan> SessionCore::plan_for(const RunState& state,
                                                  const RunSignature& signature,
                                                  std::span<const Shape> shapes,
                                                  GraphStore* scratch, Planning planning) {
  std::string key = signature.key(shapes);
  if (planning == Planning::kCached) {
    if (auto plan = plans_.find(key)) return plan;
  }
  require_stack("plan a run");
  const FloatMode mode;
  const PlanningFor planning_for(state);
  if (scratch != nullptr) {
    refuse_during_change(*scratch);
    scratch->add_user(weak_from_this());
  }
  auto cached = std::make_shared<CachedPlan>();
  cached->key = std::move(key);
  cached->plan = make_plan(request_for(signature, shapes), environment_);
  cached->scratch = scratch;
  cached->bytes = cached->plan.bytes() + cached->key.size();
  for (const VariableUse& use : cached->plan.variables) {
    cached->cells.push_back(variables_.cell_of(use.node));
  }
  check_memory(cached->plan, bytes_held(), environment_.memory_limit);
  if (planning != Planning::kOnce) plans_.insert(cached);
  // If another thread ended the scratch during planning, forget_scratch() has missed this plan.
  if (scratch != nullptr && scratch->ended()) {
    forget_plans_of(*scratch);
    throw FailedPreconditionError("the run's Scratch has ended");
  }
  return cached;
}

PlanRequest SessionCore::request_for(const RunSignature& signature, std::span<const Shape> shapes) {
  PlanRequest request = signature.request(shapes);
  request.variable_state = [this](const Node* variable) {
    return PlanRequest::VariableState{
        variables_.shape_of(variable).value_or(variable->outputs.front()->shape),
        graph_->variable_record(variable).initializer};
  };
  return request;
}

Explanation SessionCore::explain(const RunState& state, const RunSignature& signature,
                                 std::span<const Shape> shapes, GraphStore* scratch,
                                 const ExplainOptions& options) {
  require_stack("explain a run");
  const FloatMode mode;
  const PlanningFor planning_for(state);
  if (scratch != nullptr) refuse_during_change(*scratch);
  Explanation explanation = explain_plan(request_for(signature, shapes), environment_, options);
  explanation.nodes_in_graph =
      graph_->node_count() + (scratch != nullptr ? scratch->node_count() : 0);
  return explanation;
}

void SessionCore::watch_growth(GraphStore* scratch) {
  if (on_growth_ == OnGrowth::kAllow) return;
  if (!graph_->finalized()) graph_->watch_growth();
  if (scratch != nullptr) scratch->watch_growth();
}

void SessionCore::track(const std::shared_ptr<PreparedRun>& run, GraphStore* scratch) {
  run->scratch = scratch;
  if (scratch != nullptr) scratch->add_user(weak_from_this());
  const MutexLock lock(prepared_mutex_);
  std::erase_if(prepared_runs_, [](const auto& other) { return other.expired(); });
  prepared_runs_.push_back(run);
}

void SessionCore::for_each_prepared_run(FunctionRef<void(PreparedRun&)> action) noexcept {
  const MutexLock lock(prepared_mutex_);
  for (const auto& weak : prepared_runs_) {
    if (const auto run = weak.lock()) action(*run);
  }
}

SessionMemory SessionCore::memory() {
  SessionMemory memory{.variables = variables_.bytes(),
                       .arenas = arena_bytes_,
                       .packed_weights = weights_.bytes(),
                       .plans = plans_.bytes(),
                       .plan_count = plans_.count()};
  for_each_prepared_run([&](PreparedRun& run) { memory.arenas += run.pool->idle_bytes(); });
  const MutexLock lock(mutex_);
  for (const auto& workspace : idle_workspaces_) memory.arenas += workspace->pool->idle_bytes();
  return memory;
}

void SessionCore::close() noexcept {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
    while (calls_ != 0) calls_ended_.wait(mutex_);
    for (const auto& workspace : idle_workspaces_) workspace->pool->clear();
    idle_workspaces_.clear();
    arena_bytes_ = 0;
  }
  for_each_prepared_run([](PreparedRun& run) { run.release(); });
  plans_.erase_if([](const CachedPlan&) { return true; });
  variables_.clear();
  streams_.clear();
}

// The threads that were in a call at the fork do not exist in the child, so close() must not wait
// for them.
void SessionCore::forget_calls_of_parent() noexcept {
  if (reset_if_locked(mutex_)) leak_and_reset(idle_workspaces_);
  leak_and_reset(calls_ended_, calls_);
}

void SessionCore::forget_scratch(const GraphStore& scratch) noexcept {
  for_each_prepared_run([&](PreparedRun& run) {
    if (run.scratch == &scratch) run.release();
  });
  forget_plans_of(scratch);
}

void SessionCore::forget_plans_of(const GraphStore& scratch) noexcept {
  plans_.erase_if([&](const CachedPlan& plan) { return plan.scratch == &scratch; });
  streams_.forget(scratch);
}

}  // namespace kiln
