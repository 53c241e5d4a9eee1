// Qr, and MatrixSolveLs, which solves a system that need not be square.
#include <algorithm>

#include "kiln/error.h"
#include "kiln/ops/control.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

void infer_qr(InferContext& context) {
  const MatrixShape matrix(context.shape(0), "the matrix");
  const std::int64_t inner =
      context.attrs().get_bool("full_matrices") ? matrix.rows : matrix.shorter_side();
  context.add_output(context.dtype(0), matrix.with({matrix.rows, inner}));
  context.add_output(context.dtype(0), matrix.with({inner, matrix.cols}));
}

template <class T>
void compute_qr(const Task& task) {
  const Matrix<T> a = task.input<T>(0);
  const std::int64_t inner = task.flag("full_matrices") ? a.rows : std::min(a.rows, a.cols);
  const auto identity = Matrix<T>::identity(a.rows, inner);
  if (a.elements.empty()) return task.set_output(0, identity);
  const Reflections<T> q = factor_qr(a);
  task.set_output(0, reflect(q, identity));
  task.set_output(1, upper_triangle(q.vectors, inner));
}

// For a square `r`: (dq + q m) r^-H, where m is the self-adjoint matrix that has the lower triangle
// of r dr^H - dq^H q.
Output tall_qr_gradient(const Output& q, const Output& r, const Output& dq, const Output& dr) {
  const Output half = lower_half(times_adjoint(r, dr) - adjoint_times(dq, q));
  const Output numerator = dq + times(q, half + adjoint(half));
  return adjoint(ops::matrix_triangular_solve(r, adjoint(numerator), {.lower = false}));
}

// The input is split as [x y], where x has as many columns as q. So y is empty unless it is wide.
void differentiate_qr(GradientContext& context) {
  const MatrixShape matrix(context.input(0).shape(), "the matrix");
  if (context.attrs().get_bool("full_matrices") && matrix.shorter_side() != kAny &&
      matrix.rows > matrix.cols) {
    throw UnimplementedError(
        "Qr has no gradient with full_matrices if there are more rows than columns");
  }
  const Output q = context.output(0);
  const Output r = context.output(1);
  const Output dr = context.grad(1);
  const Output split = size_along(q, -1);
  const Output dv = columns_from(dr, split);
  const Output dq = context.grad(0) + times_adjoint(columns_from(context.input(0), split), dv);
  const Output dx = tall_qr_gradient(q, columns_before(r, split), dq, columns_before(dr, split));
  context.set(0, ops::concat({dx, times(q, dv)}, -1));
}

void infer_least_squares(InferContext& context) {
  context.attrs().get_bool("fast");
  with_rank(context.shape(2), 0, "l2_regularizer");
  const MatrixShape matrix(context.shape(0), "the matrix");
  const MatrixShape rhs = right_hand_sides(context, 1, matrix.batch, matrix.rows);
  context.add_output(context.dtype(0), rhs.with({matrix.cols, rhs.cols}));
}

// The x of (gramian + l2 I) x = b.
template <class T>
Matrix<T> solve_normal_equations(const Matrix<T>& gramian, double l2, const Matrix<T>& b,
                                 Precision precision) {
  const auto l = factor_cholesky(plus_diagonal(gramian, l2), precision);
  require(l.has_value(),
          "Input matrix was rank deficient or ill-conditioned. Give a larger l2_regularizer, or "
          "turn `fast` off");
  return solve_upper(adjoint(*l), solve_lower(*l, b));
}

// V S^-1 U^H b, without the singular values that are mere rounding in `precision`.
template <class T>
Matrix<T> shortest_solution(const Matrix<T>& a, const Matrix<T>& b, Precision precision) {
  const SvdFactors<T> factors = factor_svd(a, SingularVectors::kThin);
  const double noise = factors.s(0, 0) * precision.epsilon() * static_cast<double>(factors.s.rows);
  const Matrix<T> projected = multiply(adjoint(factors.u), b);
  return multiply(factors.v, tabulate<T>(projected.rows, b.cols, [&](auto row, auto col) {
                    return factors.s(row, 0) > noise ? projected(row, col) / factors.s(row, 0)
                                                     : T();
                  }));
}

template <class T>
void compute_least_squares(const Task& task) {
  const double l2 = *task.run().input<double>(2);
  require(l2 >= 0, "l2_regularizer must be >= 0, but is ", l2);
  const Matrix<T> a = task.input<T>(0);
  const Matrix<T> b = task.input<T>(1);
  if (a.rows == 0) return task.fill_output(0, 0);
  const Precision precision = task.precision();
  if (!task.flag("fast")) {
    if (!is_finite(a)) return task.fill_output(0, kNan);
    return task.set_output(0, shortest_solution(a, b, precision));
  }
  const Matrix<T> ah = adjoint(a);
  task.set_output(0, a.rows >= a.cols
                         ? solve_normal_equations(multiply(ah, a), l2, multiply(ah, b), precision)
                         : multiply(ah, solve_normal_equations(multiply(a, ah), l2, b, precision)));
}

// The gradient for the matrix is -db x^H, plus this term. Its two forms are equal if the
// regularizer is positive; without one, only the smaller Gramian has an inverse.
Output gramian_term(GradientContext& context, const Output& db) {
  const Output a = context.input(0);
  const Output b = context.input(1);
  const Output grad = context.grad();
  const Output l2 = ops::cast(context.input(2), a.dtype());
  const auto solve = [&](const Output& gramian, const Output& rhs) {
    const Output shifted = ops::matrix_set_diag(gramian, ops::matrix_diag_part(gramian) + l2);
    return ops::cholesky_solve(ops::cholesky(shifted), rhs);
  };
  const auto tall = [&] {
    return times_adjoint(b - times(a, context.output()), solve(adjoint_times(a, a), grad));
  };
  const auto wide = [&] {
    return times_adjoint(solve(times_adjoint(a, a), b), grad - adjoint_times(a, db));
  };
  const MatrixShape matrix(a.shape(), "the matrix");
  if (matrix.shorter_side() != kAny) return matrix.rows >= matrix.cols ? tall() : wide();
  return ops::cond(size_along(a, -2) >= size_along(a, -1), tall, wide);
}

void differentiate_least_squares(GradientContext& context) {
  if (!context.attrs().get_bool("fast")) {
    throw UnimplementedError("MatrixSolveLs has a gradient only if `fast` is on");
  }
  const Output db = ops::matrix_solve_ls(adjoint(context.input(0)), context.grad(),
                                         {.l2_regularizer = context.input(2)});
  if (context.needs(0)) {
    context.set(0, gramian_term(context, db) - times_adjoint(db, context.output()));
  }
  if (context.needs(1)) context.set(1, db);
}

}  // namespace

void register_least_squares_ops(OpRegistry& registry) {
  registry.add({.name = "Qr",
                .inputs = {kMatrices},
                .attrs = {"full_matrices"},
                .defaults = {{"full_matrices", false}},
                .infer = infer_qr,
                .prepare = prepare_batch<compute_qr<double>, compute_qr<Complex>>,
                .cost = cubic_cost<4>,
                .gradient = differentiate_qr});
  add_with_batch_alias(
      registry,
      {.name = "MatrixSolveLs",
       .inputs = {kMatrices, kMatrices, input(DType::kFloat64)},
       .attrs = {"fast"},
       .defaults = {{"fast", true}},
       .infer = infer_least_squares,
       .prepare = prepare_batch<compute_least_squares<double>, compute_least_squares<Complex>>,
       .cost = cubic_cost<4>,
       .gradient = differentiate_least_squares});
}

namespace ops {

QrResult qr(const Operand& input, const QrOptions& options, Location where) {
  const Operation node =
      add_op("Qr", {input}, {{"full_matrices", options.full_matrices}}, options.name, where);
  return {node.output(0), node.output(1)};
}

Output matrix_solve_ls(const Operand& matrix, const Operand& rhs,
                       const MatrixSolveLsOptions& options, Location where) {
  return add_tensor("MatrixSolveLs", {matrix, rhs, options.l2_regularizer},
                    {{"fast", options.fast}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
