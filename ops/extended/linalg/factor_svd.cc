// Chooses how to compute a singular value decomposition. A real matrix takes the steps that it
// takes in TensorFlow, so that the singular vectors get the same signs.
#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "ops/extended/linalg/algebra.h"

namespace kiln::inline linalg {
namespace {

// From this many columns on, divide and conquer takes over from Jacobi's method.
constexpr std::int64_t kDivideFromColumns = 16;
// A matrix whose sides differ by more than this factor is first reduced to a square one.
constexpr std::int64_t kReduceFromAspect = 4;
// The error, relative to the matrix, above which a decomposition is wrong rather than rounded.
constexpr double kLargestSvdError = 1e-10;

double sum_of_squares(const Matrix<double>& a) {
  double sum = 0;
  for (const double element : a.elements) sum += element * element;
  return sum;
}

// Whether the factors have the norm of `a` and, if there are vectors, multiply to it.
bool reproduces(const SvdFactors<double>& factors, const Matrix<double>& a) {
  const double squares = sum_of_squares(a);
  if (!(std::abs(sum_of_squares(factors.s) - squares) <= kLargestSvdError * squares)) return false;
  if (factors.u.elements.empty()) return true;
  const auto right = tabulate<double>(factors.u.cols, a.cols, [&](auto row, auto col) {
    return row < factors.s.rows ? factors.s(row, 0) * factors.v(col, row) : 0;
  });
  Matrix<double> error = multiply(factors.u, right);
  for (std::size_t i = 0; i < a.elements.size(); ++i) error.elements[i] -= a.elements[i];
  return is_finite(factors.v) &&
         sum_of_squares(error) <= kLargestSvdError * kLargestSvdError * squares;
}

SvdFactors<double> direct_svd(const Matrix<double>& a, SingularVectors vectors) {
  auto factors = divide_and_conquer_svd(a, vectors);
  return factors && reproduces(*factors, a) ? std::move(*factors) : jacobi_svd(a, vectors);
}

// Of the R of a QR decomposition. TensorFlow starts divide and conquer on it even if it is small,
// which Eigen 3.4.0 does only for a wide matrix. So a small R is transposed, and padded with zeros.
SvdFactors<double> triangle_svd(const Matrix<double>& r, SingularVectors vectors) {
  if (r.cols >= kDivideFromColumns || vectors == SingularVectors::kNone) {
    return direct_svd(r, vectors);
  }
  Matrix<double> wide = adjoint(r);
  wide.cols = kDivideFromColumns;
  wide.elements.resize(wide.rows * wide.cols);
  const std::optional<SvdFactors<double>> factors =
      divide_and_conquer_svd(wide, SingularVectors::kThin);
  if (!factors) return jacobi_svd(r, vectors);
  return {
      factors->s,
      tabulate<double>(r.rows, r.cols, [&](auto row, auto col) { return factors->v(row, col); }),
      factors->u};
}

SvdFactors<Complex> triangle_svd(const Matrix<Complex>& r, SingularVectors vectors) {
  return jacobi_svd(r, vectors);
}

// Decomposes the square R of a = Q R, and multiplies its U by Q.
template <class T>
SvdFactors<T> tall_svd(const Matrix<T>& a, SingularVectors vectors) {
  const Reflections<T> q = factor_qr(a);
  SvdFactors<T> factors = triangle_svd(upper_triangle(q.vectors, a.cols), vectors);
  if (vectors == SingularVectors::kNone) return factors;
  auto padded = Matrix<T>::identity(a.rows, vectors == SingularVectors::kFull ? a.rows : a.cols);
  for (std::int64_t col = 0; col < a.cols; ++col) {
    std::copy_n(&factors.u(0, col), a.cols, &padded(0, col));
  }
  factors.u = reflect(q, padded);
  return factors;
}

template <class T>
SvdFactors<T> svd_by_shape(const Matrix<T>& a, SingularVectors vectors) {
  if constexpr (std::is_same_v<T, double>) {
    if (a.cols < kDivideFromColumns) return jacobi_svd(a, vectors);
    if (std::max(a.rows, a.cols) / kReduceFromAspect <= std::min(a.rows, a.cols)) {
      return direct_svd(a, vectors);
    }
  }
  if (a.rows == a.cols) return jacobi_svd(a, vectors);
  if (a.rows > a.cols) return tall_svd(a, vectors);
  SvdFactors<T> factors = tall_svd(adjoint(a), vectors);
  std::swap(factors.u, factors.v);
  return factors;
}

}  // namespace

template <class T>
SvdFactors<T> factor_svd(Matrix<T> a, SingularVectors vectors) {
  // So that no square overflows.
  const double largest = largest_part(a);
  const double scale = largest > 0 ? largest : 1;
  for (T& element : a.elements) element /= scale;
  SvdFactors<T> factors = svd_by_shape(a, vectors);
  factors.s = scaled(std::move(factors.s), scale);
  return factors;
}

template SvdFactors<double> factor_svd(Matrix<double>, SingularVectors);
template SvdFactors<Complex> factor_svd(Matrix<Complex>, SingularVectors);

}  // namespace kiln::inline linalg
