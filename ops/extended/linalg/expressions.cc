#include "ops/extended/linalg/expressions.h"

#include "ops/common/unbroadcast.h"

namespace kiln::inline linalg {
namespace {

Output add_product(const Output& a, bool adjoint_a, const Output& b, bool adjoint_b) {
  return add_tensor("BatchMatMulV2", {a, b}, {{"adj_x", adjoint_a}, {"adj_y", adjoint_b}});
}

}  // namespace

Output adjoint(const Output& x) { return ops::matrix_transpose(conjugate(x)); }

Output times(const Output& a, const Output& b) { return add_product(a, false, b, false); }

Output adjoint_times(const Output& a, const Output& b) { return add_product(a, true, b, false); }

Output times_adjoint(const Output& a, const Output& b) { return add_product(a, false, b, true); }

Output lower_half(const Output& x) {
  return ops::matrix_set_diag(ops::matrix_band_part(x, -1, 0), ops::matrix_diag_part(x) * 0.5);
}

Output size_along(const Output& x, int axis) { return shape_tensor(x)[axis]; }

Output columns_before(const Output& x, const Output& end) {
  return x[{kEllipsis, Slice(kOpen, end)}];
}

Output columns_from(const Output& x, const Output& begin) {
  return x[{kEllipsis, Slice(begin, kOpen)}];
}

Output safe_reciprocal(const Output& x) { return x / (x * x + 1e-20); }

Output reciprocal_gaps(const Output& values) {
  const Output gaps = ops::expand_dims(values, -2) - ops::expand_dims(values, -1);
  return ops::matrix_set_diag(safe_reciprocal(gaps), ops::zeros_like(values));
}

Output solver_matrix_gradient(const GradientContext& context, const Output& rhs_gradient) {
  return context.attrs().get_bool("adjoint") ? -times_adjoint(context.output(), rhs_gradient)
                                             : -times_adjoint(rhs_gradient, context.output());
}

}  // namespace kiln::inline linalg
