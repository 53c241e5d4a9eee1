// The gradients of linear algebra on complex matrices. Each case makes its matrices from real and
// imaginary parts, and splits its result likewise, so that finite differences can check it.
#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/complex.h"
#include "kiln/ops/decompositions.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "tests/ops/linalg/matrices.h"

namespace kiln::test {
namespace {

using MatrixFunction = Output (*)(const Output& a, const Output& b);

// `a` has the given shape and is well conditioned. `b` has 3 rows and 2 columns.
void add_complex(Cases& cases, const char* name, const Shape& shape, MatrixFunction function) {
  const auto build = [=](In x) {
    const Output result = function(ops::complex(x[0], x[1]), ops::complex(x[2], x[3]));
    return Results{ops::real(result), ops::imag(result)};
  };
  cases
      .add(name, {matrices(DType::kFloat64, shape, 3), f64(shape, -1, 1), f64({3, 2}), f64({3, 2})},
           build)
      .allocates();
}

// Sums v v^H over the vectors, each with a weight of its own. No vector's phase matters to that.
Output weighted_projections(const Output& left, const Output& weights, const Output& right) {
  const Output row = ops::cast(weights * weights, left.dtype());
  return ops::matmul(left * row, ops::conj(right), {.transpose_b = true});
}

Output qr_factors(const Output& a, const Output& /*b*/) {
  const ops::QrResult factors = ops::qr(a);
  return ops::concat({ops::reshape(factors.q, {-1}), ops::reshape(factors.r, {-1})}, 0);
}

Output svd_projections(const Output& a, const Output& /*b*/) {
  const ops::SvdResult factors = ops::svd(a);
  return weighted_projections(factors.u, factors.s, factors.v);
}

Output eig_projections(const Output& a, const Output& /*b*/) {
  const ops::EigResult pairs = ops::eig(a);
  return weighted_projections(pairs.v, pairs.e, pairs.v);
}

}  // namespace

KILN_OP_CASES(cases) {
  using X = const Output&;
  const Shape square = {3, 3};
  add_complex(cases, "inverse", square, [](X a, X) { return ops::matrix_inverse(a); });
  add_complex(cases, "determinant", square, [](X a, X) { return ops::matrix_determinant(a); });
  add_complex(cases, "slogdet", square, [](X a, X) { return ops::slogdet(a).log_abs_determinant; });
  add_complex(cases, "solve", square,
              [](X a, X b) { return ops::matrix_solve(a, b, {.adjoint = true}); });
  add_complex(cases, "triangular", square,
              [](X a, X b) { return ops::matrix_triangular_solve(a, b); });
  add_complex(cases, "banded", {2, 3}, [](X a, X b) { return ops::banded_triangular_solve(a, b); });
  add_complex(cases, "tridiagonal", square, [](X a, X b) { return ops::tridiagonal_solve(a, b); });
  add_complex(cases, "tridiagonal_matmul", square,
              [](X a, X b) { return ops::tridiagonal_matmul(a, b); });
  add_complex(cases, "ls_tall", {3, 2}, [](X a, X b) { return ops::matrix_solve_ls(a, b); });
  add_complex(cases, "ls_wide", {3, 4}, [](X a, X b) { return ops::matrix_solve_ls(a, b); });
  add_complex(cases, "cholesky", square, [](X a, X) {
    return ops::cholesky(ops::matmul(a, ops::conj(a), {.transpose_b = true}));
  });
  add_complex(cases, "root", square, [](X a, X) { return ops::matrix_square_root(a); });
  add_complex(cases, "qr_tall", {3, 2}, qr_factors);
  add_complex(cases, "qr_wide", {2, 3}, qr_factors);
  add_complex(cases, "svd_tall", {3, 2}, svd_projections);
  add_complex(cases, "svd_wide", {2, 3}, svd_projections);
  add_complex(cases, "eigh", square, [](X a, X) {
    const ops::EigResult pairs = ops::self_adjoint_eig(a);
    return weighted_projections(pairs.v, pairs.e, pairs.v);
  });
  add_complex(cases, "eig", square, eig_projections);
  add_complex(cases, "eig_of_real", square,
              [](X a, X b) { return eig_projections(ops::real(a), b); });
  add_complex(cases, "eigvals", square, [](X a, X) { return ops::eigvals(a); });
}

}  // namespace kiln::test
