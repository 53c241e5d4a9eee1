// The matrix that the linear algebra ops compute on. Its elements are double or complex<double>.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <vector>

// The inline namespace keeps these short names from clashing with those of other families.
namespace kiln::inline linalg {

using Complex = std::complex<double>;

// std::conj() would make a real number complex.
inline double conjugate(double x) { return x; }
inline Complex conjugate(Complex x) { return std::conj(x); }

// Stored column by column, as Eigen prefers.
template <class T>
struct Matrix {
  Matrix() = default;
  Matrix(std::int64_t rows, std::int64_t cols, T value = T())
      : rows(rows), cols(cols), elements(static_cast<std::size_t>(rows * cols), value) {}

  static Matrix identity(std::int64_t rows, std::int64_t cols) {
    Matrix result(rows, cols);
    for (std::int64_t i = 0; i < std::min(rows, cols); ++i) result(i, i) = 1;
    return result;
  }

  T& operator()(std::int64_t row, std::int64_t col) { return elements[(col * rows) + row]; }
  T operator()(std::int64_t row, std::int64_t col) const { return elements[(col * rows) + row]; }

  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<T> elements;
};

}  // namespace kiln::inline linalg
