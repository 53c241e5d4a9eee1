// The decompositions that take a fixed number of steps.
#include "ops/extended/decompositions/decompositions.h"
#include "ops/extended/decompositions/eigen_matrix.h"

#include <Eigen/Cholesky>
#include <Eigen/Householder>
#include <Eigen/LU>

namespace kiln::inline linalg {

void throw_eigen_failure() { throw InternalError("a check inside Eigen failed"); }

template <class T>
Matrix<T> multiply(const Matrix<T>& a, const Matrix<T>& b) {
  Dense<T> product;
  product.noalias() = to_eigen(a) * to_eigen(b);
  return from_eigen<T>(product);
}

Matrix<double> solve_upper(const Matrix<double>& u, const Matrix<double>& b) {
  const Dense<double> triangle = to_eigen(u);
  Dense<double> x = to_eigen(b);
  triangle.triangularView<Eigen::Upper>().solveInPlace(x);
  return from_eigen<double>(x);
}

LuFactors<double> factor_lu(const Matrix<double>& a) {
  const Eigen::PartialPivLU<Dense<double>> lu(to_eigen(a));
  std::vector<std::int64_t> rows(a.rows);
  for (std::int64_t i = 0; i < a.rows; ++i) rows[lu.permutationP().indices()[i]] = i;
  return {from_eigen<double>(lu.matrixLU()), rows,
          static_cast<int>(lu.permutationP().determinant())};
}

std::optional<Matrix<double>> factor_cholesky(const Matrix<double>& a) {
  const Eigen::LLT<Dense<double>> llt(to_eigen(a));
  if (llt.info() != Eigen::Success) return std::nullopt;
  Matrix<double> l = from_eigen<double>(llt.matrixLLT());
  for (std::int64_t col = 0; col < l.cols; ++col) std::fill_n(&l(0, col), col, 0);
  return l;
}

// These two apply one reflection at a time. Eigen's HouseholderQR gives the same numbers, but the
// blocks that it forms take long to compile.

template <class T>
Matrix<T> reflect(const Reflections<T>& q, const Matrix<T>& b) {
  Dense<T> vectors = to_eigen(q.vectors);
  Dense<T> result = to_eigen(b);
  std::vector<T> workspace(b.cols);
  for (std::int64_t k = q.scales.rows - 1; k >= 0; --k) {
    const std::int64_t rows = b.rows - k - q.shift;
    result.bottomRightCorner(rows, b.cols)
        .applyHouseholderOnTheLeft(vectors.col(k).tail(rows - 1), q.scales(k, 0), workspace.data());
  }
  return from_eigen<T>(result);
}

template <class T>
Reflections<T> factor_qr(const Matrix<T>& a) {
  Dense<T> packed = to_eigen(a);
  Matrix<T> scales(std::min(a.rows, a.cols), 1);
  std::vector<T> workspace(a.cols);
  for (std::int64_t k = 0; k < scales.rows; ++k) {
    const std::int64_t rows = a.rows - k;
    T scale = 0;
    double diagonal = 0;
    packed.col(k).tail(rows).makeHouseholderInPlace(scale, diagonal);
    packed(k, k) = diagonal;
    scales(k, 0) = conjugate(scale);
    if (k + 1 == a.cols) break;
    packed.bottomRightCorner(rows, a.cols - k - 1)
        .applyHouseholderOnTheLeft(packed.col(k).tail(rows - 1), scale, workspace.data());
  }
  return {from_eigen<T>(packed), scales};
}

template Matrix<double> multiply(const Matrix<double>&, const Matrix<double>&);
template Matrix<Complex> multiply(const Matrix<Complex>&, const Matrix<Complex>&);
template Matrix<double> reflect(const Reflections<double>&, const Matrix<double>&);
template Matrix<Complex> reflect(const Reflections<Complex>&, const Matrix<Complex>&);
template Reflections<double> factor_qr(const Matrix<double>&);
template Reflections<Complex> factor_qr(const Matrix<Complex>&);

}  // namespace kiln::inline linalg
