// The square root, the logarithm and the exponential of a matrix. Eigen's versions would take as
// long to compile as the SVD, and its logarithm never ends for a singular matrix. So the first two
// are computed here on the triangular T of a complex Schur form U T U^H, as U f(T) U^H.
#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

// The series below are summed for matrices of at most this norm, for which so many terms reach the
// precision of double.
constexpr double kSeriesNorm = 0.25;
constexpr int kSeriesTerms = 12;
// Each root halves the logarithm, and no finite one is left large after so many.
constexpr int kMostRoots = 1100;

// The largest sum of a column's absolute values.
template <class T>
double one_norm(const Matrix<T>& a) {
  double norm = 0;
  for (std::int64_t col = 0; col < a.cols; ++col) {
    double sum = 0;
    for (std::int64_t row = 0; row < a.rows; ++row) sum += std::abs(a(row, col));
    norm = std::max(norm, sum);
  }
  return norm;
}

// Solves r r = t for one element of r after another.
Matrix<Complex> triangular_root(const Matrix<Complex>& t) {
  Matrix<Complex> r(t.rows, t.cols);
  for (std::int64_t col = 0; col < t.cols; ++col) {
    r(col, col) = std::sqrt(t(col, col));
    for (std::int64_t row = col - 1; row >= 0; --row) {
      Complex rest = t(row, col);
      for (std::int64_t k = row + 1; k < col; ++k) rest -= r(row, k) * r(k, col);
      r(row, col) = rest / (r(row, row) + r(col, col));
    }
  }
  return r;
}

// Takes roots until t is near I. Then log t = 2 (z + z^3/3 + ...), with z = (t + I)^-1 (t - I).
Matrix<Complex> triangular_logarithm(const Matrix<Complex>& triangle) {
  Matrix<Complex> t = triangle;
  int roots = 0;
  for (; one_norm(plus_diagonal(t, -1)) > kSeriesNorm; ++roots) {
    bool is_singular = false;
    for (std::int64_t i = 0; i < t.rows; ++i) is_singular |= t(i, i) == 0.0;
    if (is_singular || !is_finite(t) || roots == kMostRoots) return {t.rows, t.cols, kNan};
    t = triangular_root(t);
  }
  const Matrix<Complex> z = solve_upper(plus_diagonal(t, 1), plus_diagonal(t, -1));
  const Matrix<Complex> z_squared = multiply(z, z);
  Matrix<Complex> sum(t.rows, t.cols);
  for (int k = kSeriesTerms - 1; k >= 0; --k) {
    sum = plus_diagonal(multiply(z_squared, sum), 1.0 / ((2 * k) + 1));
  }
  Matrix<Complex> logarithm = scaled(multiply(z, sum), std::ldexp(2.0, roots));
  // The roots cost the diagonal some digits.
  for (std::int64_t i = 0; i < t.rows; ++i) logarithm(i, i) = std::log(triangle(i, i));
  return logarithm;
}

// NaN if the input is not finite.
Matrix<Complex> apply_to_schur_form(const Matrix<Complex>& a,
                                    Matrix<Complex> (*function)(const Matrix<Complex>&)) {
  const std::optional<SchurFactors> schur = is_finite(a) ? factor_schur(a) : std::nullopt;
  if (!schur) return {a.rows, a.cols, kNan};
  return multiply(multiply(schur->u, function(schur->t)), adjoint(schur->u));
}

void compute_complex_root(const Task& task) {
  task.set_output(0, apply_to_schur_form(task.input<Complex>(0), triangular_root));
}

// A matrix with a negative eigenvalue has no real principal root, and gives NaN. One that is only
// negative by rounding is let pass.
void compute_real_root(const Task& task) {
  const Matrix<Complex> root =
      apply_to_schur_form(converted<Complex>(task.input<double>(0)), triangular_root);
  const double rounding = std::sqrt(task.precision().epsilon()) * largest_part(root);
  const bool is_real = std::ranges::all_of(
      root.elements, [&](Complex element) { return std::abs(element.imag()) <= rounding; });
  is_real ? task.set_output(0, root) : task.fill_output(0, kNan);
}

// The root of [a^H grad; 0 a^H] has the gradient as its upper right block.
void differentiate_root(GradientContext& context) {
  const Output ah = adjoint(context.input(0));
  const Output blocks = ops::concat(
      {ops::concat({ah, context.grad()}, -1), ops::concat({ops::zeros_like(ah), ah}, -1)}, -2);
  const Output size = size_along(ah, -1);
  context.set(0,
              ops::matrix_square_root(blocks)[{kEllipsis, Slice(kOpen, size), Slice(size, kOpen)}]);
}

void compute_logarithm(const Task& task) {
  task.set_output(0, apply_to_schur_form(task.input<Complex>(0), triangular_logarithm));
}

// Sums Taylor's series for a / 2^k, and squares the result k times.
template <class T>
void compute_exponential(const Task& task) {
  const Matrix<T> a = task.input<T>(0);
  const double ratio = one_norm(a) / kSeriesNorm;
  if (!is_finite(a) || !std::isfinite(ratio)) return task.fill_output(0, kNan);
  const int halvings = ratio > 1 ? std::ilogb(ratio) + 1 : 0;
  const Matrix<T> small = scaled(a, std::ldexp(1.0, -halvings));
  auto result = Matrix<T>::identity(a.rows, a.rows);
  for (int k = kSeriesTerms; k > 0; --k) {
    result = plus_diagonal(scaled(multiply(small, result), 1.0 / k), 1);
  }
  for (int i = 0; i < halvings; ++i) result = multiply(result, result);
  task.set_output(0, result);
}

}  // namespace

void register_matrix_function_ops(OpRegistry& registry) {
  registry.add({.name = "MatrixSquareRoot",
                .inputs = {kMatrices},
                .infer = infer_square,
                .prepare = prepare_batch<compute_real_root, compute_complex_root>,
                .cost = cubic_cost<100>,
                .gradient = differentiate_root});
  registry.add(
      {.name = "MatrixLogarithm",
       .inputs = {input("T", kComplexes)},
       .infer = infer_square,
       .prepare =
           [](PrepareContext& context) { return make_batch_kernel(context, compute_logarithm); },
       .cost = cubic_cost<200>,
       .gradient = refuse_gradient});
  registry.add({.name = "MatrixExponential",
                .inputs = {kMatrices},
                .infer = infer_square,
                .prepare = prepare_batch<compute_exponential<double>, compute_exponential<Complex>>,
                .cost = cubic_cost<30>,
                .gradient = refuse_gradient});
}

namespace ops {

Output matrix_square_root(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("MatrixSquareRoot", {input}, {}, options.name, where);
}

Output logm(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("MatrixLogarithm", {input}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
