// Calling a subgraph from a kernel: a branch, a loop's body, or an op that is planned in the run.
//
// The subgraph is planned when it is first called, for the shapes that it is called with. A loop
// whose value grows from [1] to [3] thus plans its body three times, and reuses those in the next
// run.
#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "runtime/exec/frame.h"

namespace kiln {

struct CalleeInput {
  TensorInfo info;  // What is known before the run. A constant stays one in the callee's plan.
  const Node* origin = nullptr;
  std::uint64_t identity = 0;   // See ProgramInput.
  bool keyed_by_value = false;  // Whether each value gets its own plan, as a constant.
};

// The plans of one subgraph for the last few shapes that it was called with. For one thread at a
// time; a call with shapes that it has seen allocates nothing.
class Callee : public KernelState {
 public:
  using MakePlan = FunctionRef<Plan(std::span<const TensorInfo>)>;

  // Where the caller puts the inputs of the next call.
  std::span<Tensor> arguments(std::size_t count) {
    arguments_.resize(count);
    return arguments_;
  }
  // Consumes the arguments. The caller moves the results out, or lets them go.
  std::span<Tensor> call(RunState& state, std::span<const CalleeInput> inputs, MakePlan make_plan);
  // The plan of the last call.
  const Plan& plan() const { return variants_.front().plan; }

  void clear() noexcept override;

 private:
  struct Variant {
    Variant(std::vector<TensorInfo> key, Plan plan)
        : key(std::move(key)), plan(std::move(plan)), frame(this->plan) {}

    std::vector<TensorInfo> key;
    Plan plan;
    Frame frame;
  };

  Variant& variant_for(const RunState& state, std::span<const CalleeInput> inputs,
                       MakePlan make_plan);

  std::list<Variant> variants_;  // The most recently used first.
  std::vector<Tensor> arguments_;
  std::vector<Tensor> results_;
};

}  // namespace kiln
