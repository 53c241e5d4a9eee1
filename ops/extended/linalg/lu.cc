// The ops that rest on an LU decomposition with partial pivoting: Lu, MatrixInverse, MatrixSolve
// and the determinants.
#include <cmath>
#include <utility>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

// The factors of input 0, or of its adjoint if the op says so. `refusal` is TensorFlow's message.
template <class T>
LuFactors<T> invertible_factors(const Task& task, const char* refusal) {
  const Matrix<T> a = task.input<T>(0);
  LuFactors<T> factors = factor_lu(task.flag("adjoint") ? adjoint(a) : a, task.precision());
  require(is_invertible(factors), refusal);
  return factors;
}

void infer_lu(InferContext& context) {
  const DType index_dtype = context.attrs().get_dtype("output_idx_type");
  require_dtype(index_dtype, kIndices);
  const MatrixShape matrix = MatrixShape::square(context.shape(0));
  context.add_output(context.dtype(0), matrix.whole());
  context.add_output(index_dtype, matrix.with({matrix.rows}));
}

template <class T>
void compute_lu(const Task& task) {
  const LuFactors<T> factors = invertible_factors<T>(task, "Input is not invertible.");
  task.set_output(0, factors.packed);
  task.set_output(1, tabulate<double>(factors.packed.rows, 1, [&](auto row, auto /*col*/) {
                    return static_cast<double>(factors.rows[row]);
                  }));
}

void infer_inverse(InferContext& context) {
  context.attrs().get_bool("adjoint");
  infer_square(context);
}

template <class T>
void compute_inverse(const Task& task) {
  const LuFactors<T> factors = invertible_factors<T>(task, "Input is not invertible.");
  const std::int64_t size = factors.packed.rows;
  task.set_output(0, solve_lu(factors, Matrix<T>::identity(size, size)));
}

void differentiate_inverse(GradientContext& context) {
  const Output inverse = context.output();
  context.set(0, context.attrs().get_bool("adjoint")
                     ? -times(inverse, adjoint_times(context.grad(), inverse))
                     : -adjoint_times(inverse, times_adjoint(context.grad(), inverse)));
}

void infer_solve(InferContext& context) {
  context.attrs().get_bool("adjoint");
  const MatrixShape matrix = MatrixShape::square(context.shape(0));
  context.add_output(context.dtype(0),
                     right_hand_sides(context, 1, matrix.batch, matrix.rows).whole());
}

template <class T>
void compute_solve(const Task& task) {
  task.set_output(0, solve_lu(invertible_factors<T>(task, "Input matrix is not invertible."),
                              task.input<T>(1)));
}

void differentiate_solve(GradientContext& context) {
  const Output rhs_gradient = ops::matrix_solve(context.input(0), context.grad(),
                                                {.adjoint = !context.attrs().get_bool("adjoint")});
  if (context.needs(0)) context.set(0, solver_matrix_gradient(context, rhs_gradient));
  if (context.needs(1)) context.set(1, rhs_gradient);
}

template <int kOutputs>
void infer_determinant(InferContext& context) {
  const Shape batch = MatrixShape::square(context.shape(0)).batch;
  for (int i = 0; i < kOutputs; ++i) context.add_output(context.dtype(0), batch);
}

// The determinant is sign * exp(log_abs), which no product of pivots can overflow on the way.
template <class T>
struct LogDeterminant {
  explicit LogDeterminant(const Task& task) {
    const Matrix<T> a = task.input<T>(0);
    if (a.rows == 0) return;
    const LuFactors<T> factors = factor_lu(a, task.precision());
    sign = factors.sign;
    for (std::int64_t k = 0; k < a.rows; ++k) {
      const T pivot = factors.packed(k, k);
      const double size = std::abs(pivot);
      log_abs += std::log(size);
      if (size == 0) {
        sign = 0;
      } else {
        sign *= std::isinf(size) ? T(std::copysign(1.0, std::real(pivot))) : pivot / size;
      }
    }
  }

  T sign = 1;
  double log_abs = 0;
};

template <class T>
void compute_determinant(const Task& task) {
  const LogDeterminant<T> determinant(task);
  task.set_output(0, Matrix<T>(1, 1, determinant.sign * std::exp(determinant.log_abs)));
}

template <class T>
void compute_log_determinant(const Task& task) {
  const LogDeterminant<T> determinant(task);
  task.set_output(0, Matrix<T>(1, 1, determinant.sign));
  task.fill_output(1, determinant.log_abs);
}

// The gradient of the log-determinant of each matrix of input 0, times its element of `weights`.
Output weighted_inverse_adjoint(const GradientContext& context, const Output& weights) {
  return weights[{kEllipsis, kNewAxis, kNewAxis}] *
         ops::matrix_inverse(context.input(0), {.adjoint = true});
}

void differentiate_determinant(GradientContext& context) {
  context.set(0, weighted_inverse_adjoint(context, context.grad() * conjugate(context.output())));
}

void differentiate_log_determinant(GradientContext& context) {
  if (!context.has_grad(1)) return;
  // The logarithm is real, whatever its dtype.
  const Output grad = context.grad(1);
  context.set(0, weighted_inverse_adjoint(
                     context, is_complex(grad.dtype()) ? (grad + conjugate(grad)) * 0.5 : grad));
}

}  // namespace

void register_lu_ops(OpRegistry& registry) {
  registry.add({.name = "Lu",
                .inputs = {kMatrices},
                .attrs = {"output_idx_type"},
                .defaults = {{"output_idx_type", DType::kInt32}},
                .infer = infer_lu,
                .prepare = prepare_batch<compute_lu<double>, compute_lu<Complex>>,
                .cost = cubic_cost<1>,
                .gradient = refuse_gradient});
  add_with_batch_alias(registry,
                       {.name = "MatrixInverse",
                        .inputs = {kMatrices},
                        .attrs = {"adjoint"},
                        .defaults = {{"adjoint", false}},
                        .infer = infer_inverse,
                        .prepare = prepare_batch<compute_inverse<double>, compute_inverse<Complex>>,
                        .cost = cubic_cost<3>,
                        .gradient = differentiate_inverse});
  add_with_batch_alias(registry,
                       {.name = "MatrixSolve",
                        .inputs = {kMatrices, kMatrices},
                        .attrs = {"adjoint"},
                        .defaults = {{"adjoint", false}},
                        .infer = infer_solve,
                        .prepare = prepare_batch<compute_solve<double>, compute_solve<Complex>>,
                        .cost = cubic_cost<2>,
                        .gradient = differentiate_solve});
  add_with_batch_alias(
      registry,
      {.name = "MatrixDeterminant",
       .inputs = {kMatrices},
       .infer = infer_determinant<1>,
       .prepare = prepare_batch<compute_determinant<double>, compute_determinant<Complex>>,
       .cost = cubic_cost<1>,
       .gradient = differentiate_determinant});
  registry.add(
      {.name = "LogMatrixDeterminant",
       .inputs = {kMatrices},
       .infer = infer_determinant<2>,
       .prepare = prepare_batch<compute_log_determinant<double>, compute_log_determinant<Complex>>,
       .cost = cubic_cost<1>,
       .gradient = differentiate_log_determinant});
}

namespace ops {

LuResult lu(const Operand& input, const LuOptions& options, Location where) {
  const Operation node =
      add_op("Lu", {input}, {{"output_idx_type", options.output_idx_type}}, options.name, where);
  return {node.output(0), node.output(1)};
}

Output matrix_inverse(const Operand& input, const AdjointOptions& options, Location where) {
  return add_tensor("MatrixInverse", {input}, {{"adjoint", options.adjoint}}, options.name, where);
}

Output matrix_solve(const Operand& matrix, const Operand& rhs, const AdjointOptions& options,
                    Location where) {
  return add_tensor("MatrixSolve", {matrix, rhs}, {{"adjoint", options.adjoint}}, options.name,
                    where);
}

Output matrix_determinant(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("MatrixDeterminant", {input}, {}, options.name, where);
}

SlogdetResult slogdet(const Operand& input, const OpOptions& options, Location where) {
  const Operation node = add_op("LogMatrixDeterminant", {input}, {}, options.name, where);
  return {node.output(0), node.output(1)};
}

}  // namespace ops
}  // namespace kiln
