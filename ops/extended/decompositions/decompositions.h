// Eigen's decompositions, behind functions that do not show Eigen. They are slow to compile, so
// each exists only for double and Complex, and all that can be written without Eigen is in
// ops/extended/linalg. No matrix that is passed here may be empty.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/extended/decompositions/matrix.h"

namespace kiln::inline linalg {

template <class T>
Matrix<T> multiply(const Matrix<T>& a, const Matrix<T>& b);

// The x of u x = b. Reads only the upper triangle of `u`.
Matrix<double> solve_upper(const Matrix<double>& u, const Matrix<double>& b);
Matrix<Complex> solve_upper(const Matrix<Complex>& u, const Matrix<Complex>& b);

// L U is the input with its rows exchanged. L has ones on its diagonal, which are not stored.
template <class T>
struct LuFactors {
  Matrix<T> packed;                // L below the diagonal, and U from it upwards.
  std::vector<std::int64_t> rows;  // Row i of L U is row rows[i] of the input.
  int sign = 1;                    // Of that permutation.
};
LuFactors<double> factor_lu(const Matrix<double>& a);
LuFactors<Complex> factor_lu(const Matrix<Complex>& a);

// The L of a = L L^H, from the lower triangle of `a`; nothing unless that is positive definite.
std::optional<Matrix<double>> factor_cholesky(const Matrix<double>& a);
std::optional<Matrix<Complex>> factor_cholesky(const Matrix<Complex>& a);

// A unitary matrix Q, as a product of Householder reflections.
template <class T>
struct Reflections {
  Matrix<T> vectors;       // Below the diagonal, or below the subdiagonal if `shift` is 1.
  Matrix<T> scales;        // A column, with an element for each reflection.
  std::int64_t shift = 0;  // The leading rows that Q leaves alone.
};
// Q b.
template <class T>
Matrix<T> reflect(const Reflections<T>& q, const Matrix<T>& b);

// The Q of a = Q R. R is the upper triangle of its `vectors`.
template <class T>
Reflections<T> factor_qr(const Matrix<T>& a);

// The Q of a = Q T Q^H, for a self-adjoint `a` of two rows or more, given by its lower triangle. T
// is real, symmetric and tridiagonal, and is in the diagonal and subdiagonal of Q's `vectors`.
template <class T>
Reflections<T> tridiagonalize(const Matrix<T>& a);

template <class T>
struct Eigenpairs {
  Matrix<T> values;   // A column.
  Matrix<T> vectors;  // A column for each value; empty if they were not asked for.
};
// Of the symmetric matrix with these columns as its diagonals, in ascending order, computed in the
// precision of `Real`: float or double. Nothing if the iteration does not converge.
template <class Real>
std::optional<Eigenpairs<double>> tridiagonal_eigenpairs(const Matrix<double>& diagonal,
                                                         const Matrix<double>& subdiagonal,
                                                         bool with_vectors);
// Of any square matrix of finite numbers. Nothing if the iteration does not converge.
template <class T>
std::optional<Eigenpairs<Complex>> general_eigenpairs(const Matrix<T>& a, bool with_vectors);

// The input is U T U^H, where U is unitary and T is upper triangular.
struct SchurFactors {
  Matrix<Complex> u;
  Matrix<Complex> t;
};
// `a` must be finite. Nothing if the iteration does not converge.
std::optional<SchurFactors> factor_schur(const Matrix<Complex>& a);

enum class SingularVectors : std::uint8_t { kNone, kThin, kFull };

// The input is U diag(s) V^H.
template <class T>
struct SvdFactors {
  Matrix<double> s;  // A column, in descending order.
  Matrix<T> u;
  Matrix<T> v;
};
// Reliable, but slow for large matrices. `a` must be finite, and square if it is complex.
template <class T>
SvdFactors<T> jacobi_svd(const Matrix<T>& a, SingularVectors vectors);
// Fast. With many equal singular values, Eigen 3.4.0 may give nothing, or a wrong result.
std::optional<SvdFactors<double>> divide_and_conquer_svd(const Matrix<double>& a,
                                                         SingularVectors vectors);

}  // namespace kiln::inline linalg
