// The all-reduce belongs to compute_gradients(). Optimizer::apply_gradients() holds every gradient
// back until all are there, which would leave no backward pass to overlap.
#include <utility>

#include "kiln/mpi.h"
#include "ops/common/builder.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"

namespace kiln::mpi {
namespace {

// Tells which tensors depend on an exchange, in time linear in the graph.
class ExchangeAncestry {
 public:
  bool has_exchange_behind(const Output& tensor) {
    const Node* start = HandleAccess::resolve(tensor).edge.node;
    for (std::vector<const Node*> stack = {start}; !stack.empty();) {
      const Node* node = stack.back();
      bool found = node->op->name == "MpiAllReduceWait" || node->op->name == "MpiAllGather";
      const std::size_t depth = stack.size();
      for (const Edge& input : node->inputs) {
        const auto known = known_.find(input.node);
        if (known == known_.end()) stack.push_back(input.node);
        found = found || (known != known_.end() && known->second);
      }
      if (!found && stack.size() > depth) continue;
      known_[node] = found;
      stack.resize(depth - 1);
    }
    return known_.at(start);
  }

 private:
  HashMap<const Node*, bool> known_;
};

}  // namespace

DistributedOptimizer::DistributedOptimizer(train::Optimizer& optimizer, AllReduceOptions options)
    : optimizer_(&optimizer), options_(std::move(options)) {}

Operation DistributedOptimizer::minimize(const Output& loss, const train::MinimizeOptions& options,
                                         Location where) {
  const Composite composite("DistributedOptimizer.minimize", {loss}, where);
  return apply_gradients(
      compute_gradients(loss, {.var_list = options.var_list, .grad_loss = options.grad_loss},
                        where),
      {.global_step = options.global_step, .name = options.name}, where);
}

std::vector<train::VariableGradient> DistributedOptimizer::compute_gradients(
    const Output& loss, const train::ComputeGradientsOptions& options, Location where) const {
  const Composite composite("DistributedOptimizer.compute_gradients", {loss}, where);
  return all_reduce(optimizer_->compute_gradients(loss, options, where), options_, where);
}

Operation DistributedOptimizer::apply_gradients(
    const std::vector<train::VariableGradient>& gradients,
    const train::ApplyGradientsOptions& options, Location where) {
  ExchangeAncestry ancestry;
  for (const train::VariableGradient& item : gradients) {
    if (!item.gradient || ancestry.has_exchange_behind(item.gradient)) continue;
    fail(where.to_string(), ": the gradient for '", item.variable.name(),
         "' is this rank's alone. Take it from DistributedOptimizer::compute_gradients(), or pass "
         "it through mpi::all_reduce(). If it is the same on all ranks for another reason, call "
         "the wrapped optimizer.");
  }
  return optimizer_->apply_gradients(gradients, options, where);
}

}  // namespace kiln::mpi
