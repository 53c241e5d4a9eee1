// Calling an op's prepare function for an instruction.
#pragma once

#include <string>
#include <vector>

#include "runtime/exec/environment.h"
#include "runtime/plan/ir.h"
#include "runtime/plan/request.h"

namespace kiln {

// A region as its kernel will plan it when it is first called.
struct RegionRequest {
  std::string name;  // As ExplainedRegion::name.
  PlanRequest request;
};

// The PrepareContext that the planner gives an op.
class PlannerContext final : public PrepareContext {
 public:
  PlannerContext(const SizedContext& context, const PlanEnvironment& environment,
                 const Node* origin, Preparation& result, std::vector<RegionRequest>* regions);

  // For the few kernels that plan a subgraph. Every PrepareContext is one.
  static const PlannerContext& of(const PrepareContext& context) {
    return static_cast<const PlannerContext&>(context);
  }
  const PlanEnvironment& environment() const { return environment_; }
  const Node* origin() const { return origin_; }
  // Where a branch or a loop lists its regions. Null unless the plan is being explained.
  std::vector<RegionRequest>* regions() const { return regions_; }

  std::shared_ptr<RandomStream> random_stream(std::int64_t seed, std::int64_t seed2) const override;
  bool allows_file_ops() const override { return environment_.allows_file_ops; }

 private:
  const PlanEnvironment& environment_;
  const Node* origin_;
  std::vector<RegionRequest>* regions_;
};

// An error names the node.
Preparation prepare(const Instr& instr, const PlanEnvironment& environment,
                    std::vector<RegionRequest>* regions = nullptr);
Preparation prepare(const SizedContext& context, const Node* origin,
                    const PlanEnvironment& environment,
                    std::vector<RegionRequest>* regions = nullptr);

// See cost_of() in runtime/op/op.h.
double cost_of(const Instr& instr);

}  // namespace kiln
