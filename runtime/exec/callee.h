// Calling a subgraph from a kernel: a branch, a loop's body, or an op that is planned in the run.
//
// The subgraph is planned when it is first called, for the shapes that it is called with, and the
// session's PlanCache keeps the plan. A loop whose value grows from [1] to [3] thus plans its body
// three times, and every later run finds those plans, on any thread and whatever it is fed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/plan_cache.h"

namespace kiln {

struct CalleeInput {
  TensorInfo info;  // What is known before the run. A constant stays one in the callee's plan.
  const Node* origin = nullptr;
  std::uint64_t identity = 0;   // See ProgramInput.
  bool keyed_by_value = false;  // Whether each value gets its own plan, as a constant.
  bool open = true;             // See Value::open.
};

// A subgraph as one kernel calls it.
struct CallSite {
  // Equal only for the same subgraph, called for the same results. It leaves out the inputs' infos,
  // so that the kernels in a family of plans share their nested ones.
  std::string key;
  std::vector<CalleeInput> inputs;

  // Begins `key`, so that it differs from any run's.
  static constexpr char kMark = 'n';
  std::size_t bytes() const;
};

// One frame's way to a subgraph. For one thread at a time; a call with shapes that it has seen
// allocates nothing.
class Callee : public KernelState {
 public:
  // Plans for these inputs, as MakePlan does.
  using PlanFor = FunctionRef<Plan(std::span<const TensorInfo>, std::unique_ptr<Reshaper>*)>;

  // About what one takes, once it has been called.
  static std::size_t bytes_for(const CallSite& site, std::size_t results);

  // Where the caller puts the inputs of the next call.
  std::span<Tensor> arguments(std::size_t count) {
    arguments_.resize(count);
    return arguments_;
  }
  // Consumes the arguments. The caller moves the results out, or lets them go.
  std::span<Tensor> call(RunState& state, PlanCache& plans, const CallSite& site, PlanFor plan_for);
  // The plan of the last call.
  const Plan& plan() const { return last_.plan(); }
  // The frame of the last call; null before the first.
  Frame* frame() const { return last_ ? &last_.frame() : nullptr; }

  void clear() noexcept override;

 private:
  bool fits_last_plan(const CallSite& site) const;
  std::shared_ptr<CachedPlan> find_or_plan(const RunState& state, PlanCache& plans,
                                           const CallSite& site, PlanFor plan_for);

  PlanInUse last_;  // Kept, so that a call with the same shapes takes no lock.
  std::string key_;
  std::vector<Tensor> arguments_;
  std::vector<Tensor> results_;
};

}  // namespace kiln
