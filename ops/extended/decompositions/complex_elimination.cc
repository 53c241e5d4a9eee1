// Elimination on complex matrices, one column at a time. Few models need it, and Eigen's blocked
// forms take long to compile.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/extended/decompositions/decompositions.h"

namespace kiln::inline linalg {

Matrix<Complex> solve_upper(const Matrix<Complex>& u, const Matrix<Complex>& b) {
  Matrix<Complex> x = b;
  for (std::int64_t col = 0; col < x.cols; ++col) {
    for (std::int64_t k = x.rows - 1; k >= 0; --k) {
      const Complex solved = x(k, col) /= u(k, k);
      for (std::int64_t row = 0; row < k; ++row) x(row, col) -= u(row, k) * solved;
    }
  }
  return x;
}

LuFactors<Complex> factor_lu(const Matrix<Complex>& a) {
  LuFactors<Complex> factors = {a, std::vector<std::int64_t>(a.rows)};
  std::iota(factors.rows.begin(), factors.rows.end(), 0);
  Matrix<Complex>& lu = factors.packed;
  for (std::int64_t k = 0; k < a.rows; ++k) {
    std::int64_t pivot = k;
    for (std::int64_t row = k + 1; row < a.rows; ++row) {
      if (std::abs(lu(row, k)) > std::abs(lu(pivot, k))) pivot = row;
    }
    if (lu(pivot, k) == 0.0) continue;
    if (pivot != k) {
      for (std::int64_t col = 0; col < a.cols; ++col) std::swap(lu(k, col), lu(pivot, col));
      std::swap(factors.rows[k], factors.rows[pivot]);
      factors.sign = -factors.sign;
    }
    for (std::int64_t row = k + 1; row < a.rows; ++row) lu(row, k) /= lu(k, k);
    for (std::int64_t col = k + 1; col < a.cols; ++col) {
      for (std::int64_t row = k + 1; row < a.rows; ++row) lu(row, col) -= lu(row, k) * lu(k, col);
    }
  }
  return factors;
}

std::optional<Matrix<Complex>> factor_cholesky(const Matrix<Complex>& a) {
  Matrix<Complex> l = a;
  for (std::int64_t k = 0; k < a.rows; ++k) {
    if (l(k, k).real() <= 0) return std::nullopt;
    const double root = std::sqrt(l(k, k).real());
    std::fill_n(&l(0, k), k, Complex());
    l(k, k) = root;
    for (std::int64_t row = k + 1; row < a.rows; ++row) l(row, k) /= root;
    for (std::int64_t col = k + 1; col < a.cols; ++col) {
      const Complex factor = std::conj(l(col, k));
      for (std::int64_t row = col; row < a.rows; ++row) l(row, col) -= l(row, k) * factor;
    }
  }
  return l;
}

}  // namespace kiln::inline linalg
