#include "runtime/plan/preparation.h"

#include "runtime/base/memory_account.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/random_streams.h"
#include "runtime/exec/thread_pool.h"

namespace kiln {
namespace {

// Holds the arrays that an instruction's SizedContext points at.
class InstrInfos {
 public:
  explicit InstrInfos(const Instr& instr) : instr_(instr) {
    for (const Value* input : instr.inputs) inputs_.push_back(&input->info());
    for (const Value* output : instr.outputs) outputs_.push_back(&output->info());
  }

  SizedContext context() const {
    return {{*instr_.op, *instr_.attrs, {inputs_.data(), inputs_.size()}},
            {outputs_.data(), outputs_.size()}};
  }

 private:
  const Instr& instr_;
  absl::InlinedVector<const TensorInfo*, 4> inputs_;
  absl::InlinedVector<const TensorInfo*, 4> outputs_;
};

}  // namespace

PlannerContext::PlannerContext(const SizedContext& context, const PlanEnvironment& environment,
                               const Node* origin, Preparation& result,
                               std::vector<RegionRequest>* regions)
    : PrepareContext(context, environment.threads.size(), environment.memory.limit(), result),
      environment_(environment),
      origin_(origin),
      regions_(regions) {}

std::shared_ptr<RandomStream> PlannerContext::random_stream(std::int64_t seed,
                                                            std::int64_t seed2) const {
  return environment_.streams.of(origin_, seed, seed2);
}

Preparation prepare(const Instr& instr, const PlanEnvironment& environment,
                    std::vector<RegionRequest>* regions) {
  return prepare(InstrInfos(instr).context(), instr.origin, environment, regions);
}

Preparation prepare(const SizedContext& context, const Node* origin,
                    const PlanEnvironment& environment, std::vector<RegionRequest>* regions) {
  check_planning_stop();
  Preparation preparation;
  try {
    const OpDef& op = context.op();
    if (op.prepare == nullptr) throw InternalError(op.name + " has no kernel");
    PlannerContext planner(context, environment, origin, preparation, regions);
    preparation.kernel = op.prepare(planner);
  } catch (Error& error) {
    name_node_in(error, origin);
    throw;
  }
  return preparation;
}

double cost_of(const Instr& instr) { return cost_of(InstrInfos(instr).context()); }

}  // namespace kiln
