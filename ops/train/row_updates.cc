#include "ops/train/row_updates.h"

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/scatter.h"
#include "kiln/ops/state.h"

namespace kiln::train {
namespace {

Output decayed(const Output& average, const Output& value, const Output& decay) {
  return average + ((value - average) * (1 - decay));
}

// Subtracts, and does not assign, so that another optimizer's update in the same run counts too.
// That must happen only at the first of a row's repeats, which have the same number in `group`.
Operation subtract_once(const VariableGradient& item, const Output& group, const Output& change) {
  const Output count = ops::size(item.rows);
  const Output position = ops::range(count);
  const Output first = ops::gather(ops::unsorted_segment_min(position, group, count), group);
  return ops::scatter_sub(
      item.variable, item.rows,
      ops::select(ops::equal(position, first), change, ops::zeros_like(change)));
}

}  // namespace

Output momentum_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars) {
  const Output& rate = scalars[0];
  const Output& momentum = scalars[1];
  slots[0] = (slots[0] * momentum) + gradient;
  return slots[0] * rate;
}

Output nesterov_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars) {
  const Output& rate = scalars[0];
  const Output& momentum = scalars[1];
  const Output ahead = momentum_rows(gradient, slots, scalars) * momentum;
  return ahead + (gradient * rate);
}

Output adam_rows(const Output& gradient, std::vector<Output>& slots,
                 const std::vector<Output>& scalars) {
  const Output correction = ops::sqrt(1 - scalars[1]) / (1 - scalars[0]);
  const Output& rate = scalars[2];
  const Output& epsilon = scalars[5];
  slots[0] = decayed(slots[0], gradient, scalars[3]);
  slots[1] = decayed(slots[1], ops::square(gradient), scalars[4]);
  return slots[0] * (rate * correction) / (ops::sqrt(slots[1]) + epsilon);
}

Output rms_prop_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars) {
  const Output& rate = scalars[0];
  const Output& decay = scalars[1];
  const Output& momentum = scalars[2];
  const Output& epsilon = scalars[3];
  Output& mean_square = slots[slots.size() - 2];
  Output spread = mean_square = decayed(mean_square, ops::square(gradient), decay);
  if (slots.size() == 3) {
    slots[0] = decayed(slots[0], gradient, decay);
    spread -= ops::square(slots[0]);
  }
  return slots.back() = (slots.back() * momentum) + (gradient * rate / ops::sqrt(spread + epsilon));
}

Output adagrad_rows(const Output& gradient, std::vector<Output>& slots,
                    const std::vector<Output>& scalars) {
  slots[0] += ops::square(gradient);
  return gradient * scalars[0] / ops::sqrt(slots[0]);
}

Operation update_rows(RowRule rule, const VariableGradient& item,
                      const std::vector<Variable>& slots, const std::vector<Output>& scalars) {
  const Output count = ops::size(item.rows);
  const Output group = ops::unique(item.rows).idx;
  const Output gradient =
      ops::gather(ops::unsorted_segment_sum(item.gradient, group, count), group);
  std::vector<Output> values;
  for (const Variable& slot : slots) values.push_back(ops::gather(slot, item.rows));
  const Output change = rule(gradient, values, scalars);

  std::vector<Operation> updates = {subtract_once(item, group, change)};
  for (std::size_t i = 0; i < slots.size(); ++i) {
    updates.emplace_back(ops::scatter_update(slots[i], item.rows, values[i]));
  }
  return ops::group(updates);
}

Operation decay_rows(const VariableGradient& item, const Output& rate) {
  return subtract_once(item, ops::unique(item.rows).idx,
                       ops::gather(item.variable, item.rows) * rate);
}

}  // namespace kiln::train
