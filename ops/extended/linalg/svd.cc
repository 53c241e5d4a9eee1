// Svd, the singular value decomposition, and its gradient.
#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/error.h"
#include "kiln/ops/complex.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

void infer_svd(InferContext& context) {
  const MatrixShape matrix(context.shape(0), "the matrix");
  const bool is_full = context.attrs().get_bool("full_matrices");
  const bool has_vectors = context.attrs().get_bool("compute_uv");
  context.add_output(context.dtype(0), matrix.with({matrix.shorter_side()}));
  for (const std::int64_t side : {matrix.rows, matrix.cols}) {
    context.add_output(
        context.dtype(0),
        has_vectors ? matrix.with({side, is_full ? side : matrix.shorter_side()}) : Shape{0});
  }
}

template <class T>
void compute_svd(const Task& task) {
  Matrix<T> a = task.input<T>(0);
  if (a.elements.empty()) {  // Only a full U or V has elements then.
    const std::int64_t side = std::max(a.rows, a.cols);
    return task.set_output(a.rows > 0 ? 1 : 2, Matrix<T>::identity(side, side));
  }
  if (!is_finite(a)) {
    for (int i = 0; i < 3; ++i) task.fill_output(i, kNan);
    return;
  }
  const SingularVectors vectors = !task.flag("compute_uv")     ? SingularVectors::kNone
                                  : task.flag("full_matrices") ? SingularVectors::kFull
                                                               : SingularVectors::kThin;
  const SvdFactors<T> factors = factor_svd(std::move(a), vectors);
  task.set_output(0, factors.s);
  task.set_output(1, factors.u);
  task.set_output(2, factors.v);
}

// What the gradient needs of U, or of V.
struct SingularBasis {
  SingularBasis(GradientContext& context, int output, const Output& count)
      : all(context.output(output)),
        all_grad(context.grad(output)),
        thin(columns_before(all, count)),
        grad(columns_before(all_grad, count)),
        inner(adjoint_times(thin, grad)) {}

  // The part of the gradient that leaves the span of the thin vectors.
  Output outer(const Output& count, bool is_full) const {
    Output part = grad - times(thin, inner);
    if (!is_full) return part;
    return part -
           times(columns_from(all, count), adjoint_times(columns_from(all_grad, count), thin));
  }

  Output all, all_grad;
  Output thin, grad;  // The columns that have a singular value.
  Output inner;       // thin^H grad.
};

void differentiate_svd(GradientContext& context) {
  const Output ds = ops::matrix_diag(context.grad(0));
  if (!context.attrs().get_bool("compute_uv")) {
    const Operation again = add_op("Svd", {context.input(0)}, {}, {}, Location::here());
    return context.set(0, times(again.output(1), times_adjoint(ds, again.output(2))));
  }
  const MatrixShape matrix(context.input(0).shape(), "the matrix");
  const bool is_known = matrix.shorter_side() != kAny;
  const bool is_full = context.attrs().get_bool("full_matrices");
  if (is_full && (context.has_grad(1) || context.has_grad(2)) &&
      (!is_known || std::abs(matrix.rows - matrix.cols) > 1)) {
    throw UnimplementedError(
        "Svd with full_matrices has a gradient only if the matrix's sides are known to differ by "
        "at most 1");
  }
  const Output s = context.output(0);
  const Output count = size_along(s, -1);
  const SingularBasis u(context, 1, count);
  const SingularBasis v(context, 2, count);
  // Multiplying by a row or a column scales the columns or the rows.
  const Output s_row = ops::expand_dims(s, -2);
  const Output s_column = ops::expand_dims(s, -1);
  const Output inverse_row = safe_reciprocal(s_row);
  const Output gaps = reciprocal_gaps(s * s);
  Output middle = ds + (gaps * (u.inner - adjoint(u.inner)) * s_row) +
                  (s_column * gaps * (v.inner - adjoint(v.inner)));
  if (is_complex(s.dtype())) {  // A pair of vectors can also turn in phase.
    middle += ops::matrix_band_part(adjoint(v.inner) - v.inner, 0, 0) * inverse_row * 0.5;
  }
  Output left = times(u.thin, middle);
  if (!is_known || matrix.rows > matrix.cols) left += u.outer(count, is_full) * inverse_row;
  Output gradient = times_adjoint(left, v.thin);
  if (!is_known || matrix.rows < matrix.cols) {
    gradient += times_adjoint(u.thin * inverse_row, v.outer(count, is_full));
  }
  context.set(0, gradient);
}

}  // namespace

void register_svd_op(OpRegistry& registry) {
  add_with_batch_alias(registry,
                       {.name = "Svd",
                        .inputs = {kMatrices},
                        .attrs = {"compute_uv", "full_matrices"},
                        .defaults = {{"compute_uv", true}, {"full_matrices", false}},
                        .infer = infer_svd,
                        .prepare = prepare_batch<compute_svd<double>, compute_svd<Complex>>,
                        .cost = cubic_cost<20>,
                        .gradient = differentiate_svd});
}

namespace ops {

SvdResult svd(const Operand& tensor, const SvdOptions& options, Location where) {
  const Composite composite("svd", {tensor}, where);
  const Operation node =
      add_op("Svd", {tensor},
             {{"compute_uv", options.compute_uv}, {"full_matrices", options.full_matrices}},
             options.name, where);
  const Output s = is_complex(node.output(0).dtype()) ? real(node.output(0)) : node.output(0);
  return options.compute_uv ? SvdResult{s, node.output(1), node.output(2)} : SvdResult{s, {}, {}};
}

}  // namespace ops
}  // namespace kiln
