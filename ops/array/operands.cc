#include "ops/array/operands.h"

#include <initializer_list>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"

namespace kiln {

Output shape_as(const Output& tensor, DType dtype) {
  return dtype == DType::kInt32 ? shape_tensor(tensor) : ops::shape(tensor, {.out_type = dtype});
}

Output reshape_like(const Output& tensor, const Output& model) {
  const Shape shape = model.shape();
  if (shape.is_fully_defined() && shape == tensor.shape()) return tensor;
  return ops::reshape(tensor, shape_tensor(model));
}

Operand as_scalar(const Output& tensor) {
  if (const auto known = constant_ints(tensor)) return known->at(0);
  return tensor.shape().rank() == 0 ? tensor : ops::reshape(tensor, Shape());
}

Operand as_vector(const Operand& scalar) {
  // Compilers disagree on whether a bare `{scalar}` is a list or a copy.
  const std::initializer_list<Operand> items = {scalar};
  Operand vector(items, scalar.location());
  return vector;
}

Operand as_dtype(const Operand& operand, DType dtype) {
  return dtype_of(operand) == dtype ? operand : ops::cast(operand, dtype);
}

}  // namespace kiln
