// The executor: a flat loop over a plan's kernel calls. A Plan never changes and may be shared, so
// all that differs from run to run is here: where the arena is, and which Tensor each slot holds.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kiln/reports.h"
#include "runtime/base/function_ref.h"
#include "runtime/exec/lanes.h"
#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"
#include "runtime/exec/temporaries.h"

namespace kiln {

class FrameContext;
struct PlanEnvironment;

// What a kernel keeps from run to run in one frame, such as the frames of its subgraphs.
class KernelState {
 public:
  virtual ~KernelState() = default;
  // Lets go of every tensor, after a run that failed.
  virtual void clear() noexcept = 0;
  // The tensors that it holds now, some of which may have no value.
  virtual void for_each_tensor(FunctionRef<void(const Tensor&)> /*action*/) const {}
  // Adds the loops that ran iterations again in the last run of the kernel, which is for `origin`.
  virtual void list_replayed_loops(const Node& /*origin*/,
                                   std::vector<ReplayedLoop>& /*loops*/) const {}
};

// What changes during one run of a plan, beside the arena. For one thread at a time; using it again
// allocates nothing.
class Frame {
 public:
  explicit Frame(const Plan& plan);

  // About what a frame of the plan takes, with its kernels' state.
  static std::size_t bytes_for(const Plan& plan);

  // Makes the next run write a result straight into `memory`, which has its dtype and shape. The
  // result's Port must have `is_pooled` and `fills_slot`. Only the first call for a slot counts.
  void place_result(std::size_t index, Tensor memory) noexcept;
  // Moves the inputs in and the results out, and holds no tensor afterwards. `arena` has
  // Plan::arena_bytes. An error names the node.
  void run(RunState& state, std::byte* arena, std::span<Tensor> inputs, std::span<Tensor> results);
  // The same with an arena from the run's pool, for a subgraph.
  void call(RunState& state, std::span<Tensor> inputs, std::span<Tensor> results);
  // Lets go of every tensor. A run does so by itself.
  void clear(bool failed) noexcept;
  // Adds those of the last run.
  void list_replayed_loops(std::vector<ReplayedLoop>& loops) const;
  // The whole tensors that its slots and its kernels hold, each with the node that it comes from.
  void for_each_tensor(FunctionRef<void(const Node* origin, const Tensor&)> action) const;
  const Plan& plan() const { return plan_; }

 private:
  friend class CachedPlan;
  friend class FrameContext;

  std::unique_ptr<KernelState>& state_of(const KernelCall& call);
  void bind_inputs(std::span<Tensor> inputs);
  void run_calls(FrameContext& context);
  void run_call(const KernelCall& call, FrameContext& context);
  bool run_side_by_side(const CallGroup& group);
  void expose_arena_to(std::size_t call) const;
  void fill(std::uint32_t slot, Tensor tensor);

  const Plan& plan_;
  RunState* state_ = nullptr;
  std::vector<std::byte*> bases_;
  std::vector<Tensor> slots_;                                // By base.
  std::vector<std::unique_ptr<KernelState>> kernel_states_;  // By call.
  Temporaries temporaries_;                                  // Of the call that is running.
  Lanes lanes_;
  // For a CachedPlan.
  Charge charge_;
  std::unique_ptr<Frame> next_idle_;
};

// Throws FailedPreconditionError for the variable that `node` is, or is an alias of.
[[noreturn]] void throw_uninitialized(const Node* node);

// Runs a plan that has no inputs, for the planner. It stops if the run that is being planned must.
std::vector<Tensor> run_once(const Plan& plan, const PlanEnvironment& environment);

}  // namespace kiln
