// Decoupled weight decay, as a wrapper around another optimizer's update.
#include "kiln/train/weight_decay.h"

#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/train/row_updates.h"
#include "ops/train/support.h"
#include "runtime/base/hash_table.h"

namespace kiln::train {
namespace {

Output decay_factor(const Graph& graph, const Operand& value, std::string_view what) {
  Output scalar = scalar_in(graph, value, DType::kFloat64, what);
  require_not_negative(value, what);
  return scalar;
}

// A node that runs after every variable has decayed. `rate` is a float64 scalar.
Operation decay_variables(const std::vector<VariableGradient>& gradients, const Output& rate,
                          const WeightDecayOptions& options) {
  // A variable that is listed twice still decays once, and lazily only if it is sparse in both.
  HashMap<Output, int> listings;
  for (const VariableGradient& item : gradients) ++listings[item.variable];

  return group_in_scope(rate.graph(), "weight_decay", [&] {
    // The gradients are gated, so waiting for one waits for every reader of the old weights.
    const ControlDependencies after(rate.graph(), {gradients[0].gradient});
    std::vector<Operation> decays;
    for (const VariableGradient& item : gradients) {
      const int count = std::exchange(listings[item.variable], 0);
      if (count == 0 || (options.exclude && options.exclude(item.variable))) continue;
      const Output share = ops::cast(rate, item.variable.dtype());
      decays.push_back(options.lazy && item.rows && count == 1
                           ? decay_rows(item, share)
                           : ops::assign_sub(item.variable, item.variable * share).op());
    }
    return decays;
  });
}

}  // namespace

bool is_bias_or_norm(const Variable& variable) {
  const std::string name = variable.op().name();
  const std::string last = name.substr(name.rfind('/') + 1);
  const int rank = variable.shape().rank();
  return rank == 0 || rank == 1 || last == "bias" || last == "beta" || last == "gamma";
}

AdamW::AdamW(const AdamWOptions& options)
    : AdamW(Adam({.learning_rate = options.learning_rate,
                  .beta1 = options.beta1,
                  .beta2 = options.beta2,
                  .epsilon = options.epsilon,
                  .lazy = options.lazy,
                  .name = name_or(options.name, "AdamW")}),
            options) {}

AdamW::AdamW(const Adam& adam, AdamWOptions options)
    : Optimizer(adam), adam_(adam), options_(std::move(options)) {}

std::vector<Operation> AdamW::add_updates(const std::vector<VariableGradient>& gradients) {
  const Graph graph = gradients[0].gradient.graph();
  const Output share = decay_factor(graph, options_.weight_decay, "the weight decay");
  const Output rate =
      share * scalar_in(graph, options_.learning_rate, DType::kFloat64, "the learning rate");
  const ControlDependencies after(
      graph,
      {decay_variables(gradients, rate, {.exclude = options_.exclude, .lazy = options_.lazy})});
  return {adam_.apply_gradients(gradients)};
}

WeightDecay::WeightDecay(Optimizer& optimizer, Operand rate, WeightDecayOptions options)
    : Optimizer(optimizer),
      optimizer_(&optimizer),
      rate_(std::move(rate)),
      options_(std::move(options)) {}

std::vector<Operation> WeightDecay::add_updates(const std::vector<VariableGradient>& gradients) {
  const Graph graph = gradients[0].gradient.graph();
  const Output rate = decay_factor(graph, rate_, "the rate of weight decay");
  const ControlDependencies after(graph, {decay_variables(gradients, rate, options_)});
  return {optimizer_->apply_gradients(gradients)};
}

}  // namespace kiln::train
