#include "ops/train/variable_gradients.h"

#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::train {

OperandList tensors_of(const std::vector<VariableGradient>& gradients) {
  OperandList tensors = {};
  for (const VariableGradient& item : gradients) {
    tensors.push_back(item.variable);
    if (item.gradient) tensors.push_back(item.gradient);
    if (item.rows) tensors.push_back(item.rows);
  }
  return tensors;
}

void check_gradient(const VariableGradient& item) {
  const Variable& variable = item.variable;
  require(static_cast<bool>(item.gradient), "the gradient for '", variable.name(), "' is empty");
  require(is_floating(variable.dtype()), "'", variable.name(), "' is ", variable.dtype(),
          ", and only floats can be trained");
  Shape expected = variable.shape();
  if (item.rows) {
    const Shape rows = with_rank(item.rows.shape(), 1, "the rows of a sparse gradient");
    require_min_rank(expected, 1, "a variable with a sparse gradient");
    if (expected.has_rank()) expected.set(0, rows[0]);
  }
  require(item.gradient.dtype() == variable.dtype() &&
              item.gradient.shape().is_compatible_with(expected),
          "the gradient for '", variable.name(), "' is ", item.gradient.dtype(), " ",
          item.gradient.shape(), ", but must be ", variable.dtype(), " ", expected);
}

}  // namespace kiln::train
