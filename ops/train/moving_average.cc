// ExponentialMovingAverage, which keeps a variable with the running average of each tensor.
#include "kiln/train/moving_average.h"

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/train/support.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/handle_access.h"

namespace kiln::train {
namespace {

Initializer first_average(const Output& tensor) {
  if (!HandleAccess::resolve(tensor).edge.node->op->traits.is_variable) {
    return initializers::zeros();
  }
  return [tensor](const Graph& /*graph*/, const Shape& /*shape*/, DType /*dtype*/) {
    const Output initial_value = Variable(tensor).initial_value();
    return initial_value ? initial_value : tensor;
  };
}

// 1 - decay. It is computed in float64, because a decay is so close to 1 that float32 loses digits.
Output new_value_weight(const Graph& graph, const MovingAverageOptions& options) {
  const Output decay = scalar_in(graph, options.decay, DType::kFloat64, "the decay");
  if (!options.num_updates.has_value()) return 1 - decay;
  const Output count = scalar_in(graph, options.num_updates, DType::kFloat64, "num_updates");
  return ops::maximum(1 - decay, 9 / (10 + count));
}

}  // namespace

struct ExponentialMovingAverage::State {
  MovingAverageOptions options;
  HashMap<Output, Variable> averages{};
};

ExponentialMovingAverage::ExponentialMovingAverage(const MovingAverageOptions& options)
    : state_(std::make_shared<State>(State{.options = options})) {
  if (options.name.empty()) state_->options.name = "ExponentialMovingAverage";
}

Operation ExponentialMovingAverage::apply(const OperandList& var_list, Location where) {
  require(var_list.size() > 0, where.to_string(), ": there is nothing to average");
  const std::string& name = state_->options.name;
  const Composite composite(name + ".apply", var_list, where);
  return group_in_scope(composite.graph(), name, [&] {
    const Output weight = new_value_weight(composite.graph(), state_->options);
    std::vector<Operation> updates;
    HashSet<Output> seen;
    for (const Operand& operand : var_list) {
      const Output tensor = composite.tensor(operand);
      if (!seen.insert(tensor).second) continue;
      require(is_floating(tensor.dtype()), where.to_string(), ": '", tensor.name(), "' is ",
              tensor.dtype(), ", and only floats can be averaged");
      Variable& shadow = state_->averages[tensor];
      if (!is_alive(shadow)) shadow = make_slot(tensor, name, first_average(tensor));
      const Output factor = ops::cast(weight, tensor.dtype());
      updates.emplace_back(ops::assign_sub(shadow, (shadow - tensor) * factor));
    }
    return updates;
  });
}

Variable ExponentialMovingAverage::average(const Output& tensor) const {
  const auto found = state_->averages.find(tensor);
  return found != state_->averages.end() && is_alive(found->second) ? found->second : Variable();
}

}  // namespace kiln::train
