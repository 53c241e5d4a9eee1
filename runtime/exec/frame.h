// The executor: a flat loop over a plan's steps.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"

namespace kiln {

struct PlanEnvironment;

// What a kernel keeps from run to run in one frame, such as the plans of its subgraphs.
class KernelState {
 public:
  virtual ~KernelState() = default;
  // Lets go of every tensor, after a run that failed.
  virtual void clear() noexcept = 0;
};

// What changes during one run of a plan, beside the arena. For one thread at a time; using it again
// allocates nothing.
class Frame {
 public:
  explicit Frame(const Plan& plan);

  // Moves the inputs in and the results out, and holds no tensor afterwards. `arena` has
  // Plan::arena_bytes. An error names the node.
  void run(RunState& state, std::byte* arena, std::span<Tensor> inputs, std::span<Tensor> results);
  // The same with an arena from the run's pool, for a subgraph.
  void call(RunState& state, std::span<Tensor> inputs, std::span<Tensor> results);

  // For kernels, during a run.
  RunState& state() const { return *state_; }
  template <class State>
  State& state_of(const KernelCall& step) {
    std::unique_ptr<KernelState>& state = state_slot(step);
    if (!state) state = std::make_unique<State>();
    return static_cast<State&>(*state);
  }

 private:
  friend class RunContext;

  std::unique_ptr<KernelState>& state_slot(const KernelCall& step);
  void bind_inputs(std::span<Tensor> inputs);
  void run_steps(RunContext& context);
  void expose_arena_to(std::size_t step) const;
  void run_timed(const KernelCall& step, RunContext& context);
  void act(const SlotAction& action, RunContext& context);
  void fill(std::uint32_t slot, Tensor tensor);
  void clear(bool failed) noexcept;

  const Plan& plan_;
  RunState* state_ = nullptr;
  std::vector<std::byte*> bases_;
  std::vector<Tensor> slots_;  // By base.
  std::vector<std::unique_ptr<KernelState>> step_states_;
};

// Throws FailedPreconditionError for the variable that `node` is, or is an alias of.
[[noreturn]] void throw_uninitialized(const Node* node);

// Runs a plan that has no inputs, for the planner. It stops if the run that is being planned must.
std::vector<Tensor> run_once(const Plan& plan, const PlanEnvironment& environment);

}  // namespace kiln
