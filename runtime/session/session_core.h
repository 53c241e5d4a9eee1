// What a Session and its Steps share. Safe from any thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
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

// What a Step holds between calls. The session can reach it, to free it when it or a scratch ends.
struct PreparedRun {
  const GraphStore* scratch = nullptr;
  std::shared_ptr<CachedPlan> plan;
  std::unique_ptr<Frame> frame;
  const std::shared_ptr<BufferPool> pool = std::make_shared<BufferPool>();
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  std::vector<Tensor> fetched;
  CacheMutex mutex{[this] { abandon(plan, frame, inputs, results, fetched); }};

  void release() noexcept;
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
    kCached,
    kAfresh,  // The cached plan no longer holds.
    kOnce,    // Not worth caching.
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
  void watch_growth(GraphStore* scratch);
  void track(const std::shared_ptr<PreparedRun>& run, GraphStore* scratch);

  SessionMemory memory();
  void close() noexcept;
  void forget_scratch(const GraphStore& scratch) noexcept override;

 private:
  std::size_t bytes_held() const { return variables_.bytes() + weights_.bytes(); }
  PlanRequest request_for(const RunSignature& signature, std::span<const Shape> shapes);
  void forget_calls_of_parent() noexcept;
  void forget_plans_of(const GraphStore& scratch) noexcept;
  void for_each_prepared_run(FunctionRef<void(PreparedRun&)> action) noexcept;

  const std::shared_ptr<GraphStore> graph_;
  const OnGrowth on_growth_;
  ThreadPool threads_;
  WeightCache weights_;
  RandomStreams streams_;
  VariableStore variables_;
  const PlanEnvironment environment_;
  PlanCache plans_;

  std::mutex mutex_;
  std::condition_variable calls_ended_;
  std::atomic<bool> closing_ = false;
  int calls_ = 0;
  std::vector<std::unique_ptr<Call::Workspace>> idle_workspaces_;
  std::atomic<std::size_t> arena_bytes_ = 0;
  std::vector<std::weak_ptr<PreparedRun>> prepared_runs_;
  CacheMutex prepared_mutex_{[this] { abandon(prepared_runs_); }};
  ForkHook fork_hook_{ForkHook::Rank::kCache, [this](ForkHook::Moment moment) {
                        if (moment == ForkHook::Moment::kInChild) forget_calls_of_parent();
                      }};
};

}  // namespace kiln
