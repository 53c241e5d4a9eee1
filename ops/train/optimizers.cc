// The built-in optimizers. Each picks its slots and scalars, and adds an Apply op for each
// variable.
#include "kiln/train/optimizers.h"

#include <map>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/scatter.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/train/row_updates.h"
#include "ops/train/support.h"

namespace kiln::train {
namespace {

// The scalars of an update op, converted once for each dtype among the variables.
class Scalars {
 public:
  struct Named {
    const char* name;
    Operand value;
  };

  Scalars(std::initializer_list<Named> scalars) : scalars_(scalars) {}

  const std::vector<Output>& like(const Variable& variable) {
    std::vector<Output>& tensors = converted_[variable.dtype()];
    for (std::size_t i = tensors.size(); i < scalars_.size(); ++i) {
      tensors.push_back(
          scalar_in(variable.graph(), scalars_[i].value, variable.dtype(), scalars_[i].name));
    }
    return tensors;
  }

 private:
  std::vector<Named> scalars_;
  std::map<DType, std::vector<Output>> converted_;
};

struct Rule {
  const char* op;  // For a dense gradient and a reference variable.
  RowRule on_rows = nullptr;
  std::vector<Variable> slots{};
  std::vector<Output> scalars{};
  std::size_t scalars_after_gradient = 0;
  Attrs attrs{};
};

Operation apply(const Rule& rule, const VariableGradient& item) {
  if (item.rows && rule.on_rows != nullptr) {
    return update_rows(rule.on_rows, item, rule.slots, rule.scalars);
  }
  std::vector<Output> inputs = {item.variable};
  inputs.insert(inputs.end(), rule.slots.begin(), rule.slots.end());
  inputs.insert(inputs.end(), rule.scalars.begin(), rule.scalars.end());
  inputs.insert(inputs.end() - static_cast<std::ptrdiff_t>(rule.scalars_after_gradient),
                to_dense(item));
  const std::string type = cat(is_resource_variable(item.variable) ? "Resource" : "", rule.op);
  return add_op(type, inputs, rule.attrs, cat("update_", item.variable.op().name(), "/", type),
                Location::here());
}

}  // namespace

GradientDescent::GradientDescent(const GradientDescentOptions& options)
    : Optimizer(name_or(options.name, "GradientDescent")), options_(options) {}

std::vector<Operation> GradientDescent::add_updates(
    const std::vector<VariableGradient>& gradients) {
  Scalars scalars = {{"the learning rate", options_.learning_rate}};
  std::vector<Operation> updates;
  for (const VariableGradient& item : gradients) {
    const std::vector<Output>& rate = scalars.like(item.variable);
    updates.push_back(item.rows
                          ? ops::scatter_sub(item.variable, item.rows, item.gradient * rate[0]).op()
                          : apply({.op = "ApplyGradientDescent", .scalars = rate}, item));
  }
  return updates;
}

Momentum::Momentum(const MomentumOptions& options)
    : Optimizer(name_or(options.name, "Momentum")), options_(options) {}

std::vector<Operation> Momentum::add_updates(const std::vector<VariableGradient>& gradients) {
  Scalars scalars = {{"the learning rate", options_.learning_rate},
                     {"the momentum", options_.momentum}};
  std::vector<Operation> updates;
  for (const VariableGradient& item : gradients) {
    updates.push_back(apply({.op = "ApplyMomentum",
                             .on_rows = options_.use_nesterov ? nesterov_rows : momentum_rows,
                             .slots = {slot(item.variable, "momentum")},
                             .scalars = scalars.like(item.variable),
                             .scalars_after_gradient = 1,
                             .attrs = {{"use_nesterov", options_.use_nesterov}}},
                            item));
  }
  return updates;
}

Adam::Adam(const AdamOptions& options)
    : Optimizer(name_or(options.name, "Adam")), options_(options) {}

std::vector<Operation> Adam::add_updates(const std::vector<VariableGradient>& gradients) {
  const Graph graph = gradients[0].variable.graph();
  // TensorFlow keeps the powers in float32 whatever the variables are, and so do its checkpoints.
  const auto beta = [&](const Operand& value) {
    const ScopeGuard outside = open_init_scope(graph);
    return scalar_in(graph, value, DType::kFloat32, "Adam's beta");
  };
  const Output beta1 = beta(options_.beta1);
  const Output beta2 = beta(options_.beta2);
  const Variable power1 = shared_slot("beta1_power", beta1);
  const Variable power2 = shared_slot("beta2_power", beta2);
  Scalars scalars = {{"beta1_power", power1},
                     {"beta2_power", power2},
                     {"the learning rate", options_.learning_rate},
                     {"beta1", options_.beta1},
                     {"beta2", options_.beta2},
                     {"epsilon", options_.epsilon}};
  std::vector<Operation> updates;
  for (const VariableGradient& item : gradients) {
    updates.push_back(apply({.op = "ApplyAdam",
                             .on_rows = options_.lazy ? adam_rows : nullptr,
                             .slots = {slot(item.variable, "m"), slot(item.variable, "v")},
                             .scalars = scalars.like(item.variable)},
                            item));
  }
  const ControlDependencies after(graph, updates);
  return {ops::assign(power1, power1 * beta1), ops::assign(power2, power2 * beta2)};
}

RMSProp::RMSProp(const RMSPropOptions& options)
    : Optimizer(name_or(options.name, "RMSProp")), options_(options) {}

std::vector<Operation> RMSProp::add_updates(const std::vector<VariableGradient>& gradients) {
  Scalars scalars = {{"the learning rate", options_.learning_rate},
                     {"the decay", options_.decay},
                     {"the momentum", options_.momentum},
                     {"epsilon", options_.epsilon}};
  std::vector<Operation> updates;
  for (const VariableGradient& item : gradients) {
    // The order in which slots are made decides their names, and differs from that of the inputs.
    std::vector<Variable> slots = {slot(item.variable, "rms", 1)};
    if (options_.centered) slots.insert(slots.begin(), slot(item.variable, "mg"));
    slots.push_back(slot(item.variable, "momentum"));
    updates.push_back(apply({.op = options_.centered ? "ApplyCenteredRMSProp" : "ApplyRMSProp",
                             .on_rows = rms_prop_rows,
                             .slots = slots,
                             .scalars = scalars.like(item.variable)},
                            item));
  }
  return updates;
}

Adagrad::Adagrad(const AdagradOptions& options)
    : Optimizer(name_or(options.name, "Adagrad")), options_(options) {
  require(options.initial_accumulator_value > 0, "initial_accumulator_value must be positive, not ",
          options.initial_accumulator_value);
}

std::vector<Operation> Adagrad::add_updates(const std::vector<VariableGradient>& gradients) {
  Scalars scalars = {{"the learning rate", options_.learning_rate}};
  std::vector<Operation> updates;
  for (const VariableGradient& item : gradients) {
    updates.push_back(
        apply({.op = "ApplyAdagrad",
               .on_rows = adagrad_rows,
               .slots = {slot(item.variable, "accumulator", options_.initial_accumulator_value)},
               .scalars = scalars.like(item.variable)},
              item));
  }
  return updates;
}

}  // namespace kiln::train
