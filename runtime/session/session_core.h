// What a Session and its Steps share. Safe from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/exec/pace.h"
#include "runtime/exec/plan_cache.h"
#include "runtime/exec/random_streams.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/session/memory_budget.h"
#include "runtime/session/run_signature.h"
#include "runtime/session/variable_store.h"

namespace kiln {

class SessionRun;

// What a Step holds between calls. The session lists these, to free their memory when it is short,
// when it closes, or when their scratch ends.
struct PreparedRun {
  explicit PreparedRun(const std::shared_ptr<MemoryAccount>& memory)
      : pool(std::make_shared<BufferPool>(memory)) {}

  const GraphStore* scratch = nullptr;  // Set before the session lists the run.
  PlanInUse plan ABSL_GUARDED_BY(mutex);
  const std::shared_ptr<BufferPool> pool;
  std::atomic<bool> is_busy = false;  // Whether a call holds the mutex.
  // Only the thread that is calling the Step uses these.
  std::vector<Tensor> feeds;
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  std::vector<Tensor> fetched;
  CacheMutex mutex{plan, feeds, inputs, results, fetched};

  // Waits for a call in progress, then lets go of the plan and the idle buffers.
  void release() noexcept ABSL_LOCKS_EXCLUDED(mutex);
  // Lets go of the plan unless a call is in progress, and returns whether there was one.
  bool release_idle_plan() noexcept ABSL_LOCKS_EXCLUDED(mutex);
};

class SessionCore final : public ScratchUser,
                          public SessionCaches,
                          public std::enable_shared_from_this<SessionCore> {
 public:
  // Counts as a call in progress while it lives, so close() waits for it. Throws
  // FailedPreconditionError if the session is closed.
  class Call {
   public:
    explicit Call(SessionCore& core, const RunOptions& options = {});
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    // A new state, with the call's deadline.
    RunState state() const;

   private:
    SessionCore& core_;
    const Cancellation* cancellation_;
    std::optional<RunState::Clock::time_point> deadline_;
  };

  SessionCore(std::shared_ptr<GraphStore> graph, const SessionOptions& options);
  ~SessionCore() override;

  const std::shared_ptr<GraphStore>& graph() const { return graph_; }
  bool allows_file_ops() const { return environment_.allows_file_ops; }
  VariableStore& variables() { return variables_; }
  RandomStreams& streams() { return streams_; }
  MemoryBudget& budget() { return budget_; }

  // Calls `body` as a Call that may plan and run; and again, if it has to give way to other runs.
  // `scratch` is the one that the run has nodes of, if any.
  void run(const RunOptions& options, GraphStore* scratch, FunctionRef<void(SessionRun&)> body);

  // Warns if the graph or the scratch keeps growing, unless the options allow that.
  void watch_growth(GraphStore* scratch);
  // A new run, which is listed so that close() and the end of `scratch` release it.
  std::shared_ptr<PreparedRun> prepare(GraphStore* scratch) ABSL_LOCKS_EXCLUDED(prepared_mutex_);

  SessionMemory memory() const;
  void trim() noexcept;
  void close() noexcept ABSL_LOCKS_EXCLUDED(mutex_, prepared_mutex_);

  void forget_scratch(const GraphStore& scratch) noexcept override;
  bool free_idle_buffers() noexcept override;
  bool drop_some_plan() noexcept override;

 private:
  friend class SessionRun;

  // Runs in a new child, which has one thread, and so uses guarded members without the mutex.
  void forget_calls_of_parent() noexcept ABSL_NO_THREAD_SAFETY_ANALYSIS;
  void forget_plans_of(const GraphStore& scratch) noexcept;
  // Holds no lock during `action`. Returns whether that returned true for any.
  bool for_each_prepared_run(FunctionRef<bool(PreparedRun&)> action) noexcept
      ABSL_LOCKS_EXCLUDED(prepared_mutex_);

  const std::shared_ptr<GraphStore> graph_;
  const OnGrowth on_growth_;
  const std::shared_ptr<MemoryAccount> memory_;  // A result that outlives the session shares it.
  ThreadPool threads_;
  Pace::History pace_history_;
  WeightCache weights_;
  RandomStreams streams_;
  VariableStore variables_;
  PlanCache plans_;
  const PlanEnvironment environment_;
  MemoryBudget budget_;

  Mutex mutex_;
  ConditionVariable calls_ended_;
  std::atomic<bool> closing_ = false;  // Set under mutex_; running kernels poll it.
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  // An entry keeps its index, and one that has expired is used again.
  std::vector<std::weak_ptr<PreparedRun>> prepared_runs_ ABSL_GUARDED_BY(prepared_mutex_);
  CacheMutex prepared_mutex_{prepared_runs_};
  ForkHook fork_hook_{ForkHook::Rank::kCache, [this](ForkHook::Moment moment) {
                        if (moment == ForkHook::Moment::kInChild) forget_calls_of_parent();
                      }};
};

}  // namespace kiln
