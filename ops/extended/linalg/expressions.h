// Expressions on batches of matrices in a graph, in which the gradients are written. They take
// real and complex tensors, and need no static shapes.
#pragma once

#include <cstdint>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/decompositions.h"
#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"

namespace kiln::inline linalg {

// The conjugate transpose, x^H.
Output adjoint(const Output& x);
// a b, a^H b and a b^H.
Output times(const Output& a, const Output& b);
Output adjoint_times(const Output& a, const Output& b);
Output times_adjoint(const Output& a, const Output& b);
// The lower triangle, with half of the diagonal.
Output lower_half(const Output& x);
// The size along `axis` as an int32 scalar.
Output size_along(const Output& x, int axis);
// The columns before `end`, and those from `begin` on.
Output columns_before(const Output& x, const Output& end);
Output columns_from(const Output& x, const Output& begin);
// 1 / x, but 0 where x is next to nothing.
Output safe_reciprocal(const Output& x);
// The matrix of 1 / (values[col] - values[row]), with 0 where the two are equal.
Output reciprocal_gaps(const Output& values);

// The gradient for the whole matrix of a solver, from `rhs_gradient`, that for its right-hand side.
Output solver_matrix_gradient(const GradientContext& context, const Output& rhs_gradient);

}  // namespace kiln::inline linalg
