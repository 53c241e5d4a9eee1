// What all optimizers share: computing gradients, checking them, and keeping slots, the variables
// that hold an optimizer's state.
#include "kiln/train/optimizer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "kiln/ops/state.h"
#include "ops/autodiff/backprop.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/train/support.h"
#include "ops/train/variable_gradients.h"
#include "runtime/base/hash_table.h"

namespace kiln::train {
namespace {

// The same gradients, none of which is ready before all are. Kiln reads variables before it writes
// them anyway, but TensorFlow would update a weight of an exported graph that another gradient has
// yet to read.
std::vector<VariableGradient> gated(std::vector<VariableGradient> gradients) {
  OperandList tensors = {};
  for (const VariableGradient& item : gradients) tensors.push_back(item.gradient);
  const Operation gate = add_op("IdentityN", tensors, {}, "gate", Location::here());
  for (int i = 0; i < std::ssize(gradients); ++i) gradients[i].gradient = gate.output(i);
  return gradients;
}

}  // namespace

struct Optimizer::State {
  struct Slot {
    std::string name;
    Variable variable;
  };

  // The slot of that name whose variable still exists in `graph`, or an empty handle.
  Variable find(const Output& primary, std::string_view slot_name, const Graph& graph) const {
    const auto [first, last] = slots.equal_range(primary);
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      const Slot& slot = entry.second;
      return slot.name == slot_name && is_alive(slot.variable) && slot.variable.graph() == graph;
    });
    return found == last ? Variable() : found->second.variable;
  }

  Variable add(const Output& primary, std::string_view slot_name, const Variable& variable) {
    slots.emplace(primary, Slot{std::string(slot_name), variable});
    in_order.push_back(variable);
    return variable;
  }

  std::string name;
  std::unordered_multimap<Output, Slot> slots;  // The shared ones are under the empty handle.
  std::vector<Variable> in_order;
};

Output to_dense(const VariableGradient& gradient, Location where) {
  if (!gradient.rows) return gradient.gradient;
  const Composite composite("to_dense", {gradient.gradient, gradient.rows}, {}, where);
  check_gradient(gradient);
  return densify({{}, {gradient.gradient, gradient.rows, shape_tensor(gradient.variable)}},
                 gradient.variable);
}

Optimizer::Optimizer(std::string name) : state_(std::make_shared<State>()) {
  state_->name = std::move(name);
}

Optimizer::Optimizer(const Optimizer& other) = default;
Optimizer& Optimizer::operator=(const Optimizer& other) = default;
Optimizer::~Optimizer() = default;

Operation Optimizer::minimize(const Output& loss, const MinimizeOptions& options, Location where) {
  const Composite composite(state_->name + ".minimize", {loss}, where);
  return apply_gradients(
      compute_gradients(loss, {.var_list = options.var_list, .grad_loss = options.grad_loss},
                        where),
      {.global_step = options.global_step, .name = options.name}, where);
}

std::vector<VariableGradient> Optimizer::compute_gradients(const Output& loss,
                                                           const ComputeGradientsOptions& options,
                                                           Location where) const {
  const std::vector<Variable> variables =
      options.var_list.empty() ? loss.graph().trainable_variables() : options.var_list;
  OperandList inputs = variables;
  inputs.push_back(loss);
  if (options.grad_loss) inputs.push_back(options.grad_loss);
  const Composite composite("gradients", inputs, {}, where);
  require(!variables.empty(), where.to_string(), ": No variables to optimize.");

  const BackpropSpec spec = {
      .ys = {loss}, .grad_ys = {options.grad_loss}, .xs = {variables.begin(), variables.end()}};
  const std::vector<Gradient> gradients = backpropagate(composite.graph(), spec);
  std::vector<VariableGradient> results;
  HashSet<Output> seen;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Gradient& found = gradients[i];
    if (!exists(found) || !seen.insert(variables[i]).second) continue;
    results.push_back(
        {variables[i], found.dense ? found.dense : found.rows.values, found.rows.indices});
  }
  if (results.empty()) {
    fail("No gradients provided for any variable. ", where.to_string(), " asks for that of '",
         loss.name(), "', but none flows to '", variables[0].name(), "', because ",
         explain_unconnected(spec, variables[0]));
  }
  return results;
}

Operation Optimizer::apply_gradients(const std::vector<VariableGradient>& gradients,
                                     const ApplyGradientsOptions& options, Location where) {
  require(!gradients.empty(), where.to_string(), ": apply_gradients needs a gradient");
  const Composite composite(state_->name + ".apply_gradients", tensors_of(gradients), where);
  std::ranges::for_each(gradients, check_gradient);

  return group_in_scope(composite.graph(), options.name.empty() ? state_->name : options.name, [&] {
    std::vector<Operation> updates = add_updates(gated(gradients));
    if (options.global_step) {
      const ControlDependencies after(composite.graph(), updates);
      updates = {ops::assign_add(options.global_step, 1)};
    }
    return updates;
  });
}

Variable Optimizer::get_slot(const Variable& variable, std::string_view name) const {
  return state_->find(variable, name, variable.graph());
}

std::vector<Variable> Optimizer::variables() const {
  std::vector<Variable> alive;
  std::ranges::copy_if(state_->in_order, std::back_inserter(alive), is_alive);
  return alive;
}

Variable Optimizer::slot(const Variable& variable, std::string_view name, double initial_value) {
  if (Variable found = get_slot(variable, name)) return found;
  return state_->add(variable, name,
                     make_slot(variable, state_->name, initializers::constant(initial_value)));
}

Variable Optimizer::shared_slot(std::string_view name, const Output& initial_value) {
  const Graph graph = initial_value.graph();
  if (Variable found = state_->find({}, name, graph)) return found;
  const ScopeGuard root = open_scope(graph, {.name_prefix = ""});
  return state_->add({}, name,
                     ops::variable(initial_value, {.trainable = false, .name = std::string(name)}));
}

}  // namespace kiln::train
