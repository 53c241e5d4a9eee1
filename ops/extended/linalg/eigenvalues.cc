// Eigenvalues and eigenvectors: SelfAdjointEigV2 and its first version, and Eig for any matrix.
#include <algorithm>
#include <optional>
#include <utility>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

void add_eigenpairs(InferContext& context, DType dtype) {
  const MatrixShape matrix = MatrixShape::square(context.shape(0));
  context.add_output(dtype, matrix.with({matrix.rows}));
  context.add_output(dtype, context.attrs().get_bool("compute_v") ? matrix.whole() : Shape{0});
}

void infer_self_adjoint(InferContext& context) { add_eigenpairs(context, context.dtype(0)); }

// The steps of Eigen's SelfAdjointEigenSolver. Each sweep of its iteration may flip the signs of
// vectors, and the number of sweeps depends on the precision. So that step runs in the op's own.
template <class T>
Eigenpairs<T> self_adjoint_eigenpairs(const Task& task, bool with_vectors) {
  const Matrix<T> a = task.input<T>(0);
  const std::int64_t size = a.rows;
  if (size == 1) return {Matrix<T>(1, 1, std::real(a(0, 0))), Matrix<T>(1, 1, 1)};
  constexpr const char* kRefusal = "Self-adjoint eigen decomposition was not successful. ";
  auto lower =
      tabulate<T>(size, size, [&](auto row, auto col) { return row >= col ? a(row, col) : T(); });
  require(is_finite(lower), kRefusal, "The matrix holds a NaN or an infinity");
  double scale = 0;
  for (const T& element : lower.elements) scale = std::max(scale, std::abs(element));
  if (scale == 0) scale = 1;
  for (T& element : lower.elements) element /= scale;

  const Reflections<T> q = tridiagonalize(lower);
  const auto band = [&](std::int64_t offset) {
    return tabulate<double>(size - offset, 1, [&](auto i, auto /*col*/) {
      return std::real(q.vectors(i + offset, i));
    });
  };
  std::optional<Eigenpairs<double>> pairs;
  if (task.precision().is_single) {
    pairs = tridiagonal_eigenpairs<float>(band(0), band(1), with_vectors);
  }
  if (!pairs) pairs = tridiagonal_eigenpairs<double>(band(0), band(1), with_vectors);
  require(pairs.has_value(), kRefusal, "The iteration did not converge");
  return {converted<T>(scaled(pairs->values, scale)),
          with_vectors ? reflect(q, converted<T>(pairs->vectors)) : Matrix<T>()};
}

template <class T>
void compute_self_adjoint(const Task& task) {
  const Eigenpairs<T> pairs = self_adjoint_eigenpairs<T>(task, task.flag("compute_v"));
  task.set_output(0, pairs.values);
  task.set_output(1, pairs.vectors);
}

// The first version gives one matrix: a row of the values, above the vectors.
void infer_stacked_eigenpairs(InferContext& context) {
  const MatrixShape matrix = MatrixShape::square(context.shape(0));
  context.add_output(context.dtype(0), matrix.with({add_dims(matrix.rows, 1), matrix.rows}));
}

void compute_stacked_eigenpairs(const Task& task) {
  const Eigenpairs<double> pairs = self_adjoint_eigenpairs<double>(task, true);
  const std::int64_t size = pairs.values.rows;
  task.set_output(0, tabulate<double>(size + 1, size, [&](auto row, auto col) {
                    return row == 0 ? pairs.values(col, 0) : pairs.vectors(row - 1, col);
                  }));
}

void differentiate_self_adjoint(GradientContext& context) {
  const bool has_vectors = context.attrs().get_bool("compute_v");
  const Output v = has_vectors ? context.output(1) : ops::self_adjoint_eig(context.input(0)).v;
  Output middle = ops::matrix_diag(context.grad(0));
  if (has_vectors && context.has_grad(1)) {
    middle += reciprocal_gaps(context.output(0)) * adjoint_times(v, context.grad(1));
  }
  const Output gradient = times(v, times_adjoint(middle, v));
  // The op reads only the lower triangle.
  context.set(0, lower_half(gradient + adjoint(gradient)));
}

void infer_eig(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("Tout");
  require_dtype(dtype, kComplexes);
  add_eigenpairs(context, dtype);
}

template <class T>
void compute_eig(const Task& task) {
  constexpr const char* kRefusal = "Eigen decomposition was not successful. ";
  const Matrix<T> a = task.input<T>(0);
  require(is_finite(a), kRefusal, "The matrix holds a NaN or an infinity");
  const auto pairs = general_eigenpairs(a, task.flag("compute_v"));
  require(pairs.has_value(), kRefusal, "The iteration did not converge");
  task.set_output(0, pairs->values);
  task.set_output(1, pairs->vectors);
}

void differentiate_eig(GradientContext& context) {
  const Output a = context.input(0);
  const Output e = context.output(0);
  const bool has_vectors = context.attrs().get_bool("compute_v");
  const Output v = has_vectors
                       ? context.output(1)
                       : add_op("Eig", {a}, {{"Tout", e.dtype()}}, {}, Location::here()).output(1);
  Output middle = ops::matrix_diag(context.grad(0));
  if (has_vectors && context.has_grad(1)) {
    // The vectors have length 1, so the gradient along each vector itself does not count.
    const Output inner = adjoint_times(v, context.grad(1));
    const Output along = ops::matrix_band_part(inner + conjugate(inner), 0, 0) * 0.5;
    middle += conjugate(reciprocal_gaps(e)) * (inner - times(adjoint_times(v, v), along));
  }
  context.set(
      0, ops::cast(ops::matrix_solve(v, times_adjoint(middle, v), {.adjoint = true}), a.dtype()));
}

Operation add_eig(const Operand& tensor, bool with_vectors, const std::string& name,
                  Location where) {
  return add_op("Eig", {tensor},
                {{"compute_v", with_vectors}, {"Tout", complex_dtype(dtype_of(tensor))}}, name,
                where);
}

}  // namespace

void register_eigenvalue_ops(OpRegistry& registry) {
  add_with_batch_alias(
      registry,
      {.name = "SelfAdjointEigV2",
       .inputs = {kMatrices},
       .attrs = {"compute_v"},
       .defaults = {{"compute_v", true}},
       .infer = infer_self_adjoint,
       .prepare = prepare_batch<compute_self_adjoint<double>, compute_self_adjoint<Complex>>,
       .cost = cubic_cost<9>,
       .gradient = differentiate_self_adjoint});
  add_with_batch_alias(registry, {.name = "SelfAdjointEig",
                                  .inputs = {input("T", kFloats)},
                                  .infer = infer_stacked_eigenpairs,
                                  .prepare =
                                      [](PrepareContext& context) {
                                        return make_batch_kernel(context,
                                                                 compute_stacked_eigenpairs);
                                      },
                                  .cost = cubic_cost<9>,
                                  .gradient = refuse_gradient});
  registry.add({.name = "Eig",
                .inputs = {kMatrices},
                .attrs = {"compute_v", "Tout"},
                .defaults = {{"compute_v", true}},
                .infer = infer_eig,
                .prepare = prepare_batch<compute_eig<double>, compute_eig<Complex>>,
                .cost = cubic_cost<25>,
                .gradient = differentiate_eig});
}

namespace ops {

EigResult self_adjoint_eig(const Operand& tensor, const OpOptions& options, Location where) {
  const Operation node = add_op("SelfAdjointEigV2", {tensor}, {}, options.name, where);
  return {node.output(0), node.output(1)};
}

Output self_adjoint_eigvals(const Operand& tensor, const OpOptions& options, Location where) {
  return add_tensor("SelfAdjointEigV2", {tensor}, {{"compute_v", false}}, options.name, where);
}

EigResult eig(const Operand& tensor, const OpOptions& options, Location where) {
  const Operation node = add_eig(tensor, /*with_vectors=*/true, options.name, where);
  return {node.output(0), node.output(1)};
}

Output eigvals(const Operand& tensor, const OpOptions& options, Location where) {
  return add_eig(tensor, /*with_vectors=*/false, options.name, where).output(0);
}

}  // namespace ops
}  // namespace kiln
