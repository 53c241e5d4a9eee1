// The decompositions that iterate until they converge: eigenvalues and singular values.
#include "ops/extended/decompositions/decompositions.h"
#include "ops/extended/decompositions/eigen_matrix.h"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <type_traits>

namespace kiln::inline linalg {
namespace {

unsigned svd_options(SingularVectors vectors) {
  if (vectors == SingularVectors::kNone) return 0;
  return vectors == SingularVectors::kThin ? Eigen::ComputeThinU | Eigen::ComputeThinV
                                           : Eigen::ComputeFullU | Eigen::ComputeFullV;
}

template <class T, class Svd>
SvdFactors<T> factors_of(const Svd& svd) {
  SvdFactors<T> factors;
  factors.s = from_eigen<double>(svd.singularValues());
  if (svd.computeU()) {
    factors.u = from_eigen<T>(svd.matrixU());
    factors.v = from_eigen<T>(svd.matrixV());
  }
  return factors;
}

}  // namespace

template <class T>
Reflections<T> tridiagonalize(const Matrix<T>& a) {
  const Eigen::Tridiagonalization<Dense<T>> form(to_eigen(a));
  Reflections<T> q = {from_eigen<T>(form.packedMatrix()),
                      from_eigen<T>(form.householderCoefficients()), 1};
  for (T& scale : q.scales.elements) scale = conjugate(scale);
  return q;
}

template <class Real>
std::optional<Eigenpairs<double>> tridiagonal_eigenpairs(const Matrix<double>& diagonal,
                                                         const Matrix<double>& subdiagonal,
                                                         bool with_vectors) {
  Eigen::SelfAdjointEigenSolver<Dense<Real>> solver;
  solver.computeFromTridiagonal(copied_as<Column<Real>>(diagonal),
                                copied_as<Column<Real>>(subdiagonal),
                                with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return Eigenpairs<double>{
      from_eigen<double>(solver.eigenvalues()),
      with_vectors ? from_eigen<double>(solver.eigenvectors()) : Matrix<double>()};
}

template <class T>
std::optional<Eigenpairs<Complex>> general_eigenpairs(const Matrix<T>& a, bool with_vectors) {
  using Solver = std::conditional_t<std::is_same_v<T, double>, Eigen::EigenSolver<Dense<T>>,
                                    Eigen::ComplexEigenSolver<Dense<T>>>;
  const Solver solver(to_eigen(a), with_vectors);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return Eigenpairs<Complex>{
      from_eigen<Complex>(solver.eigenvalues()),
      with_vectors ? from_eigen<Complex>(solver.eigenvectors()) : Matrix<Complex>()};
}

std::optional<SchurFactors> factor_schur(const Matrix<Complex>& a) {
  const Eigen::ComplexSchur<Dense<Complex>> schur(to_eigen(a));
  if (schur.info() != Eigen::Success) return std::nullopt;
  return SchurFactors{from_eigen<Complex>(schur.matrixU()), from_eigen<Complex>(schur.matrixT())};
}

template <class T>
SvdFactors<T> jacobi_svd(const Matrix<T>& a, SingularVectors vectors) {
  // The real form is compiled anyway, as part of the divide-and-conquer SVD.
  constexpr int kPreconditioner = std::is_same_v<T, double>
                                      ? Eigen::ColPivHouseholderQRPreconditioner
                                      : Eigen::NoQRPreconditioner;
  return factors_of<T>(
      Eigen::JacobiSVD<Dense<T>, kPreconditioner>(to_eigen(a), svd_options(vectors)));
}

std::optional<SvdFactors<double>> divide_and_conquer_svd(const Matrix<double>& a,
                                                         SingularVectors vectors) try {
  const Eigen::BDCSVD<Dense<double>> svd(to_eigen(a), svd_options(vectors));
  if (svd.info() != Eigen::Success) return std::nullopt;
  return factors_of<double>(svd);
} catch (const InternalError&) {
  return std::nullopt;
}

template Reflections<double> tridiagonalize(const Matrix<double>&);
template Reflections<Complex> tridiagonalize(const Matrix<Complex>&);
template std::optional<Eigenpairs<double>> tridiagonal_eigenpairs<float>(const Matrix<double>&,
                                                                         const Matrix<double>&,
                                                                         bool);
template std::optional<Eigenpairs<double>> tridiagonal_eigenpairs<double>(const Matrix<double>&,
                                                                          const Matrix<double>&,
                                                                          bool);
template std::optional<Eigenpairs<Complex>> general_eigenpairs(const Matrix<double>&, bool);
template std::optional<Eigenpairs<Complex>> general_eigenpairs(const Matrix<Complex>&, bool);
template SvdFactors<double> jacobi_svd(const Matrix<double>&, SingularVectors);
template SvdFactors<Complex> jacobi_svd(const Matrix<Complex>&, SingularVectors);

}  // namespace kiln::inline linalg
