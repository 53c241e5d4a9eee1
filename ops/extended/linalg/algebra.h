// Small operations on one matrix, and the solvers that are put together from Eigen's factors.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "ops/extended/decompositions/decompositions.h"

namespace kiln::inline linalg {

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The precision of an op's dtype. Kernels compute in double, but a float32 matrix that is singular
// to the precision of float32 must still be found so, as in TensorFlow.
struct Precision {
  bool is_single = false;

  double epsilon() const {
    return is_single ? std::numeric_limits<float>::epsilon()
                     : std::numeric_limits<double>::epsilon();
  }
  double smallest() const {
    return is_single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  }
  double largest() const {
    return is_single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  }
  // Whether a subtraction of numbers of size `operand`, which left `difference` in double, would
  // have left nothing in this precision.
  bool loses(double difference, double operand) const {
    return is_single && difference < std::max(operand * epsilon() / 2, smallest());
  }
};

// The matrix whose elements are `element(row, col)`.
template <class T, class Element>
Matrix<T> tabulate(std::int64_t rows, std::int64_t cols, const Element& element) {
  Matrix<T> result(rows, cols);
  for (std::int64_t col = 0; col < cols; ++col) {
    for (std::int64_t row = 0; row < rows; ++row) result(row, col) = element(row, col);
  }
  return result;
}

template <class T, class From>
Matrix<T> converted(const Matrix<From>& a) {
  return tabulate<T>(a.rows, a.cols, [&](auto row, auto col) { return a(row, col); });
}

template <class T>
Matrix<T> adjoint(const Matrix<T>& a) {
  return tabulate<T>(a.cols, a.rows, [&](auto row, auto col) { return conjugate(a(col, row)); });
}

// The first `rows` rows, with zeros below the diagonal.
template <class T>
Matrix<T> upper_triangle(const Matrix<T>& a, std::int64_t rows) {
  return tabulate<T>(rows, a.cols,
                     [&](auto row, auto col) { return row <= col ? a(row, col) : T(); });
}

template <class T>
Matrix<T> scaled(Matrix<T> a, double factor) {
  for (T& element : a.elements) element *= factor;
  return a;
}

template <class T>
Matrix<T> plus_diagonal(Matrix<T> a, double addend) {
  for (std::int64_t i = 0; i < a.rows; ++i) a(i, i) += addend;
  return a;
}

// The largest real or imaginary part; infinity if any is not finite.
template <class T>
double largest_part(const Matrix<T>& a) {
  double largest = 0;
  for (const T& element : a.elements) {
    for (const double part : {std::real(element), std::imag(element)}) {
      if (std::isnan(part)) return std::numeric_limits<double>::infinity();
      largest = std::max(largest, std::abs(part));
    }
  }
  return largest;
}

template <class T>
bool is_finite(const Matrix<T>& a) {
  return std::isfinite(largest_part(a));
}

// The x of l x = b. Reads only the lower triangle of `l`.
template <class T>
Matrix<T> solve_lower(Matrix<T> l, Matrix<T> b) {
  // Reversing the order of the rows and of the columns makes the triangle an upper one.
  std::reverse(l.elements.begin(), l.elements.end());
  std::reverse(b.elements.begin(), b.elements.end());
  Matrix<T> x = solve_upper(l, b);
  std::reverse(x.elements.begin(), x.elements.end());
  return x;
}

// Like factor_lu(), but a pivot that is lost in `precision` is zero.
template <class T>
LuFactors<T> factor_lu(const Matrix<T>& a, Precision precision) {
  LuFactors<T> factors = factor_lu(a);
  Matrix<T>& lu = factors.packed;
  for (std::int64_t k = 0; k < lu.rows && precision.is_single; ++k) {
    double subtracted = 0;
    for (std::int64_t j = 0; j < k; ++j) {
      subtracted = std::max(subtracted, std::abs(lu(k, j) * lu(j, k)));
    }
    if (precision.loses(std::abs(lu(k, k)), subtracted)) lu(k, k) = 0;
  }
  return factors;
}

// As in TensorFlow, only a pivot of zero counts, and a NaN only if it is the first pivot.
template <class T>
bool is_invertible(const LuFactors<T>& factors) {
  for (std::int64_t k = 0; k < factors.packed.rows; ++k) {
    if (factors.packed(k, k) == T()) return false;
  }
  return !std::isnan(std::abs(factors.packed(0, 0)));
}

template <class T>
Matrix<T> solve_lu(const LuFactors<T>& factors, const Matrix<T>& b) {
  Matrix<T> l = factors.packed;
  for (std::int64_t k = 0; k < l.rows; ++k) l(k, k) = 1;
  Matrix<T> exchanged =
      tabulate<T>(b.rows, b.cols, [&](auto row, auto col) { return b(factors.rows[row], col); });
  return solve_upper(factors.packed, solve_lower(std::move(l), std::move(exchanged)));
}

// Like factor_cholesky(), but also nothing if a pivot is lost in `precision`.
template <class T>
std::optional<Matrix<T>> factor_cholesky(const Matrix<T>& a, Precision precision) {
  std::optional<Matrix<T>> l = factor_cholesky(a);
  for (std::int64_t k = 0; l && k < a.rows; ++k) {
    if (precision.loses(std::norm((*l)(k, k)), std::real(a(k, k)))) return std::nullopt;
  }
  return l;
}

// Of a finite matrix of any shape that is not empty.
template <class T>
SvdFactors<T> factor_svd(Matrix<T> a, SingularVectors vectors);

}  // namespace kiln::inline linalg
