// Cholesky, and the solvers for a triangular matrix: a whole one, or one that is stored as bands.
#include <algorithm>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

// As in TensorFlow 2, a matrix that is not positive definite gives NaN, and spares the others.
template <class T>
void compute_cholesky(const Task& task) {
  const Matrix<T> a = task.input<T>(0);
  if (const auto l = factor_cholesky(a, task.precision())) return task.set_output(0, *l);
  task.set_output(0, adjoint(upper_triangle(Matrix<double>(a.rows, a.rows, kNan), a.rows)));
}

// The symmetric part of L^-H lower_half(L^H grad) L^-1.
Output cholesky_gradient(const Output& l, const Output& grad) {
  const Output middle = lower_half(adjoint_times(l, grad));
  const Output left = ops::matrix_triangular_solve(l, middle, {.adjoint = true});
  const Output both = ops::matrix_triangular_solve(l, adjoint(left), {.adjoint = true});
  return (both + adjoint(both)) * 0.5;
}

void differentiate_cholesky(GradientContext& context) {
  context.set(0, cholesky_gradient(context.output(), context.grad()));
}

void infer_cholesky_grad(InferContext& context) {
  const Shape shape =
      merge_shapes(context.shape(0), context.shape(1), "the shapes of the factor and its gradient");
  context.add_output(context.dtype(0), MatrixShape::square(shape).whole());
}

// cholesky_gradient() as one op, which early graphs of TensorFlow 1 hold.
void compute_cholesky_grad(const Task& task) {
  const Matrix<double> l = task.input<double>(0);
  const std::int64_t size = l.rows;
  const Matrix<double> u = upper_triangle(adjoint(l), size);
  const Matrix<double> product =
      multiply(u, adjoint(upper_triangle(adjoint(task.input<double>(1)), size)));
  const auto middle = tabulate<double>(size, size, [&](auto row, auto col) {
    return product(std::max(row, col), std::min(row, col)) / 2;
  });
  task.set_output(0, solve_upper(u, adjoint(solve_upper(u, middle))));
}

ops::TriangularSolveOptions triangle_of(const Attrs& attrs) {
  return {.lower = attrs.get_bool("lower"), .adjoint = attrs.get_bool("adjoint")};
}

Attrs triangle_attrs(const ops::TriangularSolveOptions& options) {
  return {{"lower", options.lower}, {"adjoint", options.adjoint}};
}

void add_triangular_solution(InferContext& context, const MatrixShape& matrix) {
  triangle_of(context.attrs());
  context.add_output(
      context.dtype(0),
      right_hand_sides(context, 1, matrix.batch, matrix.cols, /*broadcasts=*/true).whole());
}

void infer_triangular_solve(InferContext& context) {
  add_triangular_solution(context, MatrixShape::square(context.shape(0)));
}

template <class T>
void compute_triangular_solve(const Task& task) {
  const bool is_adjoint = task.flag("adjoint");
  const Matrix<T> a = is_adjoint ? adjoint(task.input<T>(0)) : task.input<T>(0);
  const Matrix<T> b = task.input<T>(1);
  task.set_output(0, task.flag("lower") != is_adjoint ? solve_lower(a, b) : solve_upper(a, b));
}

void infer_banded_solve(InferContext& context) {
  const MatrixShape bands(context.shape(0), "the bands");
  require(bands.rows != 0, "there must be at least one band");
  add_triangular_solution(context, bands);
}

// Column i of the bands holds row i of the matrix, from its last nonzero element to its first.
template <class T>
void compute_banded_solve(const Task& task) {
  const Matrix<T> bands = task.input<T>(0);
  const bool is_lower = task.flag("lower");
  const bool is_adjoint = task.flag("adjoint");
  const std::int64_t diagonal = is_lower ? 0 : bands.rows - 1;
  const auto element = [&](std::int64_t row, std::int64_t col) {
    return is_adjoint ? conjugate(bands(diagonal + col - row, col))
                      : bands(diagonal + row - col, row);
  };
  const std::int64_t size = bands.cols;
  const std::int64_t direction = is_lower != is_adjoint ? 1 : -1;
  Matrix<T> x = task.input<T>(1);
  for (std::int64_t solved = 0; solved < size; ++solved) {
    const std::int64_t row = direction > 0 ? solved : size - 1 - solved;
    require(std::abs(element(row, row)) > 0, "Input matrix is not invertible.");
    for (std::int64_t col = 0; col < x.cols; ++col) {
      for (std::int64_t back = 1; back <= std::min(solved, bands.rows - 1); ++back) {
        const std::int64_t known = row - (direction * back);
        x(row, col) -= element(row, known) * x(known, col);
      }
      x(row, col) /= element(row, row);
    }
  }
  task.set_output(0, x);
}

double substitution_cost(const SizedContext& context) {
  return known_elements(context.output_shape(0)) * known_elements({context.shape(0)[-2]});
}

// Of a whole matrix, the part that the op's input 0 stands for.
Output triangle_part(const GradientContext& context, const Output& matrix) {
  return context.attrs().get_bool("lower") ? ops::matrix_band_part(matrix, -1, 0)
                                           : ops::matrix_band_part(matrix, 0, -1);
}

Output bands_part(const GradientContext& context, const Output& matrix) {
  const Output& bands = context.input(0);
  const Output reach = size_along(bands, -2) - 1;
  const Output range =
      context.attrs().get_bool("lower") ? ops::stack({-reach, 0}) : ops::stack({0, reach});
  const Output part =
      ops::matrix_diag_part(matrix, {.k = range, .align = ops::DiagonalAlignment::kLeftRight});
  // A single band comes without its dimension.
  return ops::reshape(part, ops::concat({shape_tensor(matrix)[Slice(kOpen, -2)],
                                         shape_tensor(bands)[Slice(-2, kOpen)]},
                                        0));
}

void differentiate_triangular(GradientContext& context, const char* solver,
                              Output (*stored_part)(const GradientContext&, const Output&)) {
  ops::TriangularSolveOptions options = triangle_of(context.attrs());
  options.adjoint = !options.adjoint;
  const Output rhs_gradient =
      add_tensor(solver, {context.input(0), context.grad()}, triangle_attrs(options));
  if (context.needs(0)) {
    const Output gradient = stored_part(context, solver_matrix_gradient(context, rhs_gradient));
    context.set(0, unbroadcast(gradient, context.input(0)));
  }
  if (context.needs(1)) context.set(1, unbroadcast(rhs_gradient, context.input(1)));
}

}  // namespace

void register_triangular_ops(OpRegistry& registry) {
  add_with_batch_alias(
      registry, {.name = "Cholesky",
                 .inputs = {kMatrices},
                 .infer = infer_square,
                 .prepare = prepare_batch<compute_cholesky<double>, compute_cholesky<Complex>>,
                 .cost = cubic_cost<1>,
                 .gradient = differentiate_cholesky});
  add_with_batch_alias(registry, {.name = "CholeskyGrad",
                                  .inputs = {input("T", kFloats), input("T", kFloats)},
                                  .infer = infer_cholesky_grad,
                                  .prepare =
                                      [](PrepareContext& context) {
                                        return make_batch_kernel(context, compute_cholesky_grad);
                                      },
                                  .cost = cubic_cost<4>,
                                  .gradient = refuse_gradient});
  add_with_batch_alias(
      registry,
      {.name = "MatrixTriangularSolve",
       .inputs = {kMatrices, kMatrices},
       .attrs = {"lower", "adjoint"},
       .defaults = triangle_attrs({}),
       .infer = infer_triangular_solve,
       .prepare =
           prepare_batch<compute_triangular_solve<double>, compute_triangular_solve<Complex>>,
       .cost = substitution_cost,
       .gradient = [](GradientContext& context) {
         differentiate_triangular(context, "MatrixTriangularSolve", triangle_part);
       }});
  registry.add(
      {.name = "BandedTriangularSolve",
       .inputs = {kMatrices, kMatrices},
       .attrs = {"lower", "adjoint"},
       .defaults = triangle_attrs({}),
       .infer = infer_banded_solve,
       .prepare = prepare_batch<compute_banded_solve<double>, compute_banded_solve<Complex>>,
       .cost = substitution_cost,
       .gradient = [](GradientContext& context) {
         differentiate_triangular(context, "BandedTriangularSolve", bands_part);
       }});
}

namespace ops {

Output cholesky(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("Cholesky", {input}, {}, options.name, where);
}

Output cholesky_solve(const Operand& chol, const Operand& rhs, const OpOptions& options,
                      Location where) {
  const Composite composite("cholesky_solve", {chol, rhs}, options.name, where);
  return composite.result(
      matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), {.adjoint = true}));
}

Output matrix_triangular_solve(const Operand& matrix, const Operand& rhs,
                               const TriangularSolveOptions& options, Location where) {
  return add_tensor("MatrixTriangularSolve", {matrix, rhs}, triangle_attrs(options), options.name,
                    where);
}

Output banded_triangular_solve(const Operand& bands, const Operand& rhs,
                               const TriangularSolveOptions& options, Location where) {
  return add_tensor("BandedTriangularSolve", {bands, rhs}, triangle_attrs(options), options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
