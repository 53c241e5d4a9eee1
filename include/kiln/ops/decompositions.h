/// \file
/// Inverses, determinants, solvers and decompositions, in `kiln::extended`. They take floats and
/// complex numbers. The last two dimensions are a matrix, and those before them are a batch. `^H`
/// stands for the conjugate transpose.
#pragma once

#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of matrix_inverse() and matrix_solve().
struct AdjointOptions {
  bool adjoint = false;  ///< Use the matrix's conjugate transpose in its place.
  std::string name{};    ///< The node's name.
};

/// The inverse of each square matrix. A run fails if one is exactly singular; one that is nearly
/// singular gives large, inexact numbers.
Output matrix_inverse(const Operand& input, const AdjointOptions& options = {},
                      Location where = Location::here());

/// The `x` of `matrix x = rhs`, for `[..., n, n]` and `[..., n, k]` with the same batch. A run
/// fails if a matrix is exactly singular.
Output matrix_solve(const Operand& matrix, const Operand& rhs, const AdjointOptions& options = {},
                    Location where = Location::here());

/// The determinant of each square matrix.
Output matrix_determinant(const Operand& input, const OpOptions& options = {},
                          Location where = Location::here());

/// What slogdet() returns. The determinant is `sign * exp(log_abs_determinant)`.
struct SlogdetResult {
  Output sign;                 ///< Of absolute value 1, or 0 for a singular matrix.
  Output log_abs_determinant;  ///< Minus infinity for a singular matrix.
};

/// The determinant of each square matrix, in a form that does not overflow.
SlogdetResult slogdet(const Operand& input, const OpOptions& options = {},
                      Location where = Location::here());

/// The options of lu().
struct LuOptions {
  DType output_idx_type = DType::kInt32;  ///< Of the permutation: int32 or int64.
  std::string name{};                     ///< The node's name.
};

/// What lu() returns.
struct LuResult {
  Output lu;  ///< `U` from the diagonal upwards, and below it `L`, whose own diagonal is all ones.
  Output p;   ///< Row `i` of `L U` is row `p[i]` of the input.
};

/// The LU decomposition with partial pivoting. A run fails if a matrix is exactly singular. It has
/// no gradient.
LuResult lu(const Operand& input, const LuOptions& options = {}, Location where = Location::here());

/// The lower triangular `L` of `input = L L^H`. It reads only the lower triangle, and gives NaN for
/// a matrix that is not positive definite. Its gradient is symmetric.
Output cholesky(const Operand& input, const OpOptions& options = {},
                Location where = Location::here());

/// The `x` of `a x = rhs`, given `chol`, the cholesky() of `a`.
Output cholesky_solve(const Operand& chol, const Operand& rhs, const OpOptions& options = {},
                      Location where = Location::here());

/// The options of matrix_triangular_solve() and banded_triangular_solve().
struct TriangularSolveOptions {
  bool lower = true;     ///< Whether the lower triangle is given; if not, the upper one is.
  bool adjoint = false;  ///< Use the matrix's conjugate transpose in its place.
  std::string name{};    ///< The node's name.
};

/// The `x` of `matrix x = rhs`, reading only one triangle of `matrix`. The batches broadcast. A
/// zero on the diagonal gives infinities or NaN.
Output matrix_triangular_solve(const Operand& matrix, const Operand& rhs,
                               const TriangularSolveOptions& options = {},
                               Location where = Location::here());

/// Like matrix_triangular_solve(), for a matrix that is zero outside `k` diagonals. `bands` is
/// `[..., k, n]`, as matrix_diag_part() gives it with DiagonalAlignment::kLeftRight. A run fails
/// for a zero on the main diagonal.
Output banded_triangular_solve(const Operand& bands, const Operand& rhs,
                               const TriangularSolveOptions& options = {},
                               Location where = Location::here());

/// The options of tridiagonal_solve().
struct TridiagonalSolveOptions {
  bool partial_pivoting =
      true;  ///< Needless for a diagonally dominant or positive definite matrix.
  bool perturb_singular = false;  ///< Move a pivot of zero slightly, as inverse iteration needs.
  std::string name{};             ///< The node's name.
};

/// The `x` of `a x = rhs`, in time proportional to the size of `rhs`. A singular `a` gives NaN.
///
/// `diagonals` is `[..., 3, n]`: the superdiagonal, whose last element is not read, the main
/// diagonal, and the subdiagonal, whose first element is not read. `rhs` is `[..., n, k]`.
Output tridiagonal_solve(const Operand& diagonals, const Operand& rhs,
                         const TridiagonalSolveOptions& options = {},
                         Location where = Location::here());

/// The product `a rhs`, with `diagonals` as for tridiagonal_solve().
Output tridiagonal_matmul(const Operand& diagonals, const Operand& rhs,
                          const OpOptions& options = {}, Location where = Location::here());

/// The options of matrix_solve_ls().
struct MatrixSolveLsOptions {
  Operand l2_regularizer = 0.0;  ///< A float64 scalar. It counts only if `fast` is on.
  /// Solve the normal equations, which fails for a matrix without full rank unless there is a
  /// regularizer. If off, any matrix will do, but there is no gradient.
  bool fast = true;
  std::string name{};  ///< The node's name.
};

/// The shortest `x` that minimizes `|matrix x - rhs|^2 + l2_regularizer |x|^2`, for `[..., m, n]`
/// and `[..., m, k]` with the same batch.
Output matrix_solve_ls(const Operand& matrix, const Operand& rhs,
                       const MatrixSolveLsOptions& options = {}, Location where = Location::here());

/// The options of qr().
struct QrOptions {
  bool full_matrices = false;  ///< Make `q` square. A tall matrix then has no gradient.
  std::string name{};          ///< The node's name.
};

/// What qr() returns for `[..., m, n]`. `p` is the smaller of `m` and `n`, or `m` if full.
struct QrResult {
  Output q;  ///< `[..., m, p]`, with orthonormal columns.
  Output r;  ///< `[..., p, n]`, upper triangular.
};

/// The decomposition `input = q r`, by Householder's reflections.
QrResult qr(const Operand& input, const QrOptions& options = {}, Location where = Location::here());

/// The options of svd().
struct SvdOptions {
  /// Make `u` and `v` square. They then have a gradient only if the matrix's sides are known to
  /// differ by at most 1.
  bool full_matrices = false;
  bool compute_uv = true;  ///< If off, `u` and `v` are empty handles.
  std::string name{};      ///< The node's name.
};

/// What svd() returns for `[..., m, n]`. `p` is the smaller of `m` and `n`.
struct SvdResult {
  Output s;  ///< `[..., p]`: the singular values, real and in descending order.
  Output u;  ///< `[..., m, p]`: the left singular vectors, as columns.
  Output v;  ///< `[..., n, p]`: the right singular vectors, as columns.
};

/// The singular value decomposition `tensor = u diag(s) v^H`. A matrix that holds a NaN or an
/// infinity gives NaN.
SvdResult svd(const Operand& tensor, const SvdOptions& options = {},
              Location where = Location::here());

/// What self_adjoint_eig() and eig() return.
struct EigResult {
  Output e;  ///< `[..., n]`: the eigenvalues.
  Output v;  ///< `[..., n, n]`: column `i` is an eigenvector of length 1 for `e[i]`.
};

/// The eigenvalues, in ascending order, and the eigenvectors of each symmetric or Hermitian matrix.
/// It reads only the lower triangle. A run fails if that holds a NaN or an infinity.
EigResult self_adjoint_eig(const Operand& tensor, const OpOptions& options = {},
                           Location where = Location::here());

/// The eigenvalues of self_adjoint_eig() alone, which take less time.
Output self_adjoint_eigvals(const Operand& tensor, const OpOptions& options = {},
                            Location where = Location::here());

/// The eigenvalues and eigenvectors of any square matrix, as complex numbers. A run fails if it
/// holds a NaN or an infinity.
EigResult eig(const Operand& tensor, const OpOptions& options = {},
              Location where = Location::here());

/// The eigenvalues of eig() alone, which take less time.
Output eigvals(const Operand& tensor, const OpOptions& options = {},
               Location where = Location::here());

/// The principal square root of each invertible matrix. A real matrix with a negative eigenvalue
/// gives NaN.
Output matrix_square_root(const Operand& input, const OpOptions& options = {},
                          Location where = Location::here());

/// The principal logarithm of each complex matrix; NaN for a singular one. It has no gradient.
Output logm(const Operand& input, const OpOptions& options = {}, Location where = Location::here());

/// The cross products of the vectors in the last dimension, whose size is 3. Both inputs have one
/// shape, and any real dtype.
Output cross(const Operand& a, const Operand& b, const OpOptions& options = {},
             Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
