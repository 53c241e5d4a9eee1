#include "runtime/session/session_core.h"

#include <algorithm>

#include "runtime/base/machine_memory.h"
#include "runtime/session/session_run.h"

namespace kiln {
namespace {

// A longer timeout would overflow the clock.
constexpr std::int64_t kLongestTimeoutMs = std::int64_t{1} << 40;

std::size_t limit_for(const SessionOptions& options) {
  // No machine has this much, and sums of a few such sizes do not overflow.
  constexpr std::size_t kMostBytes = SIZE_MAX / 8;
  return options.memory_limit != 0 ? std::min(options.memory_limit, kMostBytes) : machine_memory();
}

}  // namespace

void PreparedRun::release() noexcept {
  const MutexLock lock(mutex);
  plan = {};
  pool->clear();
}

bool PreparedRun::release_idle_plan() noexcept {
  if (is_busy || !mutex.try_lock()) return false;
  const MutexLock lock(mutex, std::adopt_lock);
  return static_cast<bool>(std::exchange(plan, {}));
}

SessionCore::Call::Call(SessionCore& core, const RunOptions& options)
    : core_(core), cancellation_(options.cancellation) {
  refuse_during_change(*core.graph_);
  require(options.timeout_in_ms >= 0, "a timeout cannot be negative");
  if (options.timeout_in_ms > 0) {
    deadline_ = RunState::Clock::now() +
                std::chrono::milliseconds(std::min(options.timeout_in_ms, kLongestTimeoutMs));
  }
  const MutexLock lock(core.mutex_);
  if (core.closing_) throw FailedPreconditionError("Attempted to use a closed Session.");
  ++core.calls_;
}

SessionCore::Call::~Call() {
  const MutexLock lock(core_.mutex_);
  if (--core_.calls_ == 0 && core_.closing_) core_.calls_ended_.notify_all();
}

RunState SessionCore::Call::state() const {
  return {.threads = core_.threads_,
          .memory = *core_.memory_,
          .closing = &core_.closing_,
          .cancellation = cancellation_,
          .deadline = deadline_};
}

SessionCore::SessionCore(std::shared_ptr<GraphStore> graph, const SessionOptions& options)
    : graph_(std::move(graph)),
      on_growth_(options.on_growth),
      memory_(std::make_shared<MemoryAccount>(limit_for(options))),
      threads_(options.threads),
      weights_(graph_->shared_constants()),
      variables_(*memory_),
      plans_(*memory_, options.max_plans, options.max_plan_bytes),
      environment_{graph_->ops(), options.optimizations, *memory_, threads_, weights_, streams_,
                   plans_,        options.allow_file_ops},
      budget_(memory_, *this) {}

SessionCore::~SessionCore() = default;

void SessionCore::run(const RunOptions& options, GraphStore* scratch,
                      FunctionRef<void(SessionRun&)> body) {
  const Call call(*this, options);
  for (bool alone = false;; alone = true) {
    SessionRun run(*this, call.state(), scratch, alone);
    try {
      return body(run);
    } catch (...) {
      if (!run.gave_way()) throw;
    }
  }
}

void SessionCore::watch_growth(GraphStore* scratch) {
  if (on_growth_ == OnGrowth::kAllow) return;
  if (!graph_->finalized()) graph_->watch_growth();
  if (scratch != nullptr) scratch->watch_growth();
}

std::shared_ptr<PreparedRun> SessionCore::prepare(GraphStore* scratch) {
  // Not make_shared, since the list's weak pointer would keep the memory.
  std::shared_ptr<PreparedRun> run = std::make_unique<PreparedRun>(memory_);
  run->scratch = scratch;
  if (scratch != nullptr) scratch->add_user(weak_from_this());
  const MutexLock lock(prepared_mutex_);
  const auto free = std::ranges::find_if(prepared_runs_, &std::weak_ptr<PreparedRun>::expired);
  (free != prepared_runs_.end() ? *free : prepared_runs_.emplace_back()) = run;
  return run;
}

bool SessionCore::for_each_prepared_run(FunctionRef<bool(PreparedRun&)> action) noexcept {
  bool any = false;
  for (std::size_t next = 0;; ++next) {
    std::shared_ptr<PreparedRun> run;
    {
      const MutexLock lock(prepared_mutex_);
      if (next >= prepared_runs_.size()) return any;
      run = prepared_runs_[next].lock();
    }
    if (run && action(*run)) any = true;
  }
}

bool SessionCore::free_idle_buffers() noexcept {
  return for_each_prepared_run([](PreparedRun& run) { return !run.is_busy && run.pool->clear(); });
}

bool SessionCore::drop_some_plan() noexcept {
  return plans_.evict_one() || plans_.drop_idle_frames() ||
         for_each_prepared_run([](PreparedRun& run) { return run.release_idle_plan(); });
}

SessionMemory SessionCore::memory() const {
  SessionMemory memory{.variables = memory_->of(MemoryKind::kVariable),
                       .packed_weights = memory_->weights(),
                       .plans = memory_->of(MemoryKind::kPlan),
                       .plan_count = plans_.count()};
  const std::size_t total = memory_->total();
  memory.arenas = total - std::min(total, memory.total());
  return memory;
}

void SessionCore::trim() noexcept {
  budget_.trim();
  plans_.drop_idle_frames();
}

void SessionCore::close() noexcept {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
    while (calls_ != 0) calls_ended_.wait(mutex_);
  }
  for_each_prepared_run([](PreparedRun& run) {
    run.release();
    return true;
  });
  budget_.trim();
  plans_.erase_if([](const CachedPlan&) { return true; });
  variables_.clear();
  streams_.clear();
}

// The threads that were in a call at the fork do not exist in the child, so close() must not wait
// for them.
void SessionCore::forget_calls_of_parent() noexcept {
  reset_if_locked(mutex_);
  leak_and_reset(calls_ended_, calls_);
}

void SessionCore::forget_scratch(const GraphStore& scratch) noexcept {
  for_each_prepared_run([&](PreparedRun& run) {
    if (run.scratch == &scratch) run.release();
    return true;
  });
  forget_plans_of(scratch);
}

void SessionCore::forget_plans_of(const GraphStore& scratch) noexcept {
  plans_.erase_if([&](const CachedPlan& plan) { return plan.scratch == &scratch; });
  streams_.forget(scratch);
}

}  // namespace kiln
