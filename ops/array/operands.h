// Bringing the operands of the array ops' builders and gradients into the form that an op takes.
// Call these inside a gradient function or a Composite.
#pragma once

#include "kiln/operand.h"

namespace kiln {

// The shape of `tensor`, as a vector of `dtype`.
Output shape_as(const Output& tensor, DType dtype);
// `tensor` in the shape of `model`, and with all that is known of that shape.
Output reshape_like(const Output& tensor, const Output& model);
// The one value of an input such as an axis: a number if it is a constant, else a scalar tensor.
Operand as_scalar(const Output& tensor);
// A vector that holds the one scalar.
Operand as_vector(const Operand& scalar);
// `operand`, cast if it is not of `dtype`.
Operand as_dtype(const Operand& operand, DType dtype);

}  // namespace kiln
