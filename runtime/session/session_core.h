// What a Session and its Steps share. Safe from any thread.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/exec/random_streams.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/session/plan_cache.h"
#include "runtime/session/run_signature.h"
#include "runtime/tensor/buffer_pool.h"

namespace kiln {

// What a Step holds between calls. The session lists these, to free their plans when it closes or
// their scratch ends.
struct PreparedRun {
  const GraphStore* scratch = nullptr;  // Set before the session lists the run.
  std::shared_ptr<CachedPlan> plan ABSL_GUARDED_BY(mutex);
  std::unique_ptr<Frame> frame ABSL_GUARDED_BY(mutex);
  const std::shared_ptr<BufferPool> pool = std::make_shared<BufferPool>();
  // Only the thread that is calling the Step uses these three.
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  std::vector<Tensor> fetched;
  CacheMutex mutex{plan, frame, inputs, results, fetched};

  // Waits for a call in progress, then frees the plan, the frame and the idle buffers.
  void release() noexcept ABSL_LOCKS_EXCLUDED(mutex);
};

class SessionCore : public ScratchUser, public std::enable_shared_from_this<SessionCore> {
 public:
  // Counts as a call in progress while it lives, so close() waits for it. Throws
  // FailedPreconditionError if the session is closed.
  class Call {
   public:
    explicit Call(SessionCore& core, const RunOptions& options = {});
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    RunState& state() { return state_; }
    // Runs the plan on `inputs`, which start with the feeds, and commits its writes. Returns false,
    // having done nothing, if a variable has changed so that the plan no longer holds.
    bool execute(const CachedPlan& plan, Frame& frame, std::span<Tensor> inputs,
                 std::span<Tensor> results);

   private:
    struct Workspace;
    friend class SessionCore;

    SessionCore& core_;
    RunState state_;
    std::unique_ptr<Workspace> workspace_;
  };

  enum class Planning : std::uint8_t {
    kCached,  // Use the cached plan if there is one.
    kAfresh,  // Replace the cached plan, which no longer holds.
    kOnce,    // Plan without the cache, for a run that will not be repeated.
  };

  SessionCore(std::shared_ptr<GraphStore> graph, const SessionOptions& options);
  ~SessionCore() override;

  const std::shared_ptr<GraphStore>& graph() const { return graph_; }
  VariableStore& variables() { return variables_; }
  RandomStreams& streams() { return streams_; }

  // `shapes` are the feeds', in the plan's order. Throws if the plan would pass the memory limit.
  std::shared_ptr<CachedPlan> plan_for(const RunState& state, const RunSignature& signature,
                                       std::span<const Shape> shapes, GraphStore* scratch,
                                       Planning planning);
  Explanation explain(const RunState& state, const RunSignature& signature,
                      std::span<const Shape> shapes, GraphStore* scratch,
                      const ExplainOptions& options);
  // Warns if the graph or the scratch keeps growing, unless the options allow that.
  void watch_growth(GraphStore* scratch);
  // Lists the run, so that close() and the end of `scratch` release it.
  void track(const std::shared_ptr<PreparedRun>& run, GraphStore* scratch)
      ABSL_LOCKS_EXCLUDED(prepared_mutex_);

  SessionMemory memory() ABSL_LOCKS_EXCLUDED(mutex_, prepared_mutex_);
  void close() noexcept ABSL_LOCKS_EXCLUDED(mutex_, prepared_mutex_);
  void forget_scratch(const GraphStore& scratch) noexcept override;

 private:
  std::size_t bytes_held() const { return variables_.bytes() + weights_.bytes(); }
  PlanRequest request_for(const RunSignature& signature, std::span<const Shape> shapes);
  // Runs in a new child, which has one thread, and so uses guarded members without the mutex.
  void forget_calls_of_parent() noexcept ABSL_NO_THREAD_SAFETY_ANALYSIS;
  void forget_plans_of(const GraphStore& scratch) noexcept;
  void for_each_prepared_run(FunctionRef<void(PreparedRun&)> action) noexcept
      ABSL_LOCKS_EXCLUDED(prepared_mutex_);

  const std::shared_ptr<GraphStore> graph_;
  const OnGrowth on_growth_;
  ThreadPool threads_;
  WeightCache weights_;
  RandomStreams streams_;
  VariableStore variables_;
  const PlanEnvironment environment_;
  PlanCache plans_;

  Mutex mutex_;
  ConditionVariable calls_ended_;
  std::atomic<bool> closing_ = false;  // Set under mutex_; running kernels poll it.
  int calls_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::unique_ptr<Call::Workspace>> idle_workspaces_ ABSL_GUARDED_BY(mutex_);
  std::atomic<std::size_t> arena_bytes_ = 0;
  std::vector<std::weak_ptr<PreparedRun>> prepared_runs_ ABSL_GUARDED_BY(prepared_mutex_);
  CacheMutex prepared_mutex_{prepared_runs_};
  ForkHook fork_hook_{ForkHook::Rank::kCache, [this](ForkHook::Moment moment) {
                        if (moment == ForkHook::Moment::kInChild) forget_calls_of_parent();
                      }};
};

}  // namespace kiln
