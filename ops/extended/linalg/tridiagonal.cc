// TridiagonalSolve and TridiagonalMatMul. Element i of each diagonal is in row i of the matrix, so
// the superdiagonal's last element and the subdiagonal's first are not read.
#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/ops/reductions.h"
#include "ops/common/cost_rules.h"
#include "ops/extended/linalg/batch.h"
#include "ops/extended/linalg/expressions.h"

namespace kiln {
namespace {

// The rows of TridiagonalSolve's input 0, and the first inputs of TridiagonalMatMul.
constexpr int kSuperdiagonal = 0;
constexpr int kMainDiagonal = 1;
constexpr int kSubdiagonal = 2;

void infer_tridiagonal_solve(InferContext& context) {
  const Attrs& attrs = context.attrs();
  const bool perturbs = attrs.has("perturb_singular") && attrs.get_bool("perturb_singular");
  require(attrs.get_bool("partial_pivoting") || !perturbs,
          "perturb_singular requires partial_pivoting");
  const MatrixShape diagonals(context.shape(0), "the diagonals");
  require(diagonals.rows == 3 || diagonals.rows == kAny,
          "the diagonals must be a matrix of 3 rows, but have the shape ", context.shape(0));
  context.add_output(context.dtype(0),
                     right_hand_sides(context, 1, diagonals.batch, diagonals.cols).whole());
}

// Makes the system upper triangular, and changes `rhs` to match. Column i of the result is row i of
// the triangle, from the diagonal on; exchanging rows can fill in a third element.
template <class T>
Matrix<T> eliminate_subdiagonal(const Task& task, Matrix<T>& rhs) {
  const Matrix<T> diagonals = task.input<T>(0);
  const std::int64_t size = diagonals.cols;
  const bool pivots = task.flag("partial_pivoting");
  // To perturb as LAPACK's xLAGTF does, a pivot is measured against the size of its row.
  const bool weighs_rows = task.flag("perturb_singular");
  const auto weight_of = [&](const T* row) {
    return weighs_rows ? std::abs(row[0]) + std::abs(row[1]) + std::abs(row[2]) : 1;
  };
  const auto above = [&](std::int64_t i) {
    return i + 1 < size ? diagonals(kSuperdiagonal, i) : T();
  };
  Matrix<T> u(3, size);
  u(0, 0) = diagonals(kMainDiagonal, 0);
  u(1, 0) = above(0);
  double weight = weight_of(&u(0, 0));
  for (std::int64_t i = 0; i + 1 < size; ++i) {
    T* row = &u(0, i);
    T next[] = {diagonals(kSubdiagonal, i + 1), diagonals(kMainDiagonal, i + 1), above(i + 1)};
    const double next_weight = weight_of(next);
    if (pivots && (row[0] == T() || std::abs(next[0]) * weight > std::abs(row[0]) * next_weight) &&
        next[0] != T()) {
      std::swap_ranges(next, next + 3, row);
      for (std::int64_t col = 0; col < rhs.cols; ++col) std::swap(rhs(i, col), rhs(i + 1, col));
    } else {
      weight = next_weight;
    }
    const T factor = next[0] == T() ? T() : next[0] / row[0];
    const T pivot = next[1] - (factor * row[1]);
    u(0, i + 1) = task.precision().loses(std::abs(pivot), std::abs(next[1])) ? T() : pivot;
    u(1, i + 1) = next[2] - (factor * row[2]);
    for (std::int64_t col = 0; col < rhs.cols; ++col) rhs(i + 1, col) -= factor * rhs(i, col);
  }
  return u;
}

// Moves a pivot away from zero, in steps that double, until `numerator` over it does not overflow.
template <class T>
T perturbed(T pivot, double numerator, double step, Precision precision) {
  step = std::copysign(std::max(step, precision.smallest()), std::real(pivot));
  while (std::abs(pivot) < 1 &&
         (pivot == T() || numerator > std::abs(pivot) * precision.largest())) {
    pivot += step;
    step *= 2;
  }
  return pivot;
}

// As in TensorFlow 2, a singular matrix gives NaN, and spares the others.
template <class T>
void compute_tridiagonal_solve(const Task& task) {
  Matrix<T> x = task.input<T>(1);
  const Matrix<T> u = eliminate_subdiagonal(task, x);
  const bool perturbs = task.flag("perturb_singular");
  const double step = perturbs ? task.precision().epsilon() * largest_part(u) : 0;
  for (std::int64_t i = x.rows - 1; i >= 0; --i) {
    double numerator = 0;
    for (std::int64_t col = 0; col < x.cols; ++col) {
      for (std::int64_t k = 1; k < 3 && i + k < x.rows; ++k) x(i, col) -= u(k, i) * x(i + k, col);
      numerator = std::max(numerator, std::abs(x(i, col)));
    }
    const T pivot = perturbs ? perturbed(u(0, i), numerator, step, task.precision()) : u(0, i);
    if (pivot == T()) return task.fill_output(0, kNan);
    for (std::int64_t col = 0; col < x.cols; ++col) x(i, col) /= pivot;
  }
  task.set_output(0, x);
}

// Row i of the result is row i + 1 of `x`, or row i - 1; zeros where there is none.
Output rows_below(const Output& x) {
  const Output zeros = ops::zeros_like(x[{kEllipsis, Slice(kOpen, 1), kAll}]);
  return ops::concat({x[{kEllipsis, Slice(1, kOpen), kAll}], zeros}, -2);
}

Output rows_above(const Output& x) {
  const Output zeros = ops::zeros_like(x[{kEllipsis, Slice(kOpen, 1), kAll}]);
  return ops::concat({zeros, x[{kEllipsis, Slice(kOpen, -1), kAll}]}, -2);
}

// One of the three diagonals of left right^H, as a row.
Output diagonal_of_product(const Output& left, const Output& right, int diagonal) {
  const Output rows = diagonal == kSuperdiagonal  ? rows_below(right)
                      : diagonal == kMainDiagonal ? right
                                                  : rows_above(right);
  return ops::expand_dims(ops::reduce_sum(left * conjugate(rows), -1), -2);
}

void differentiate_tridiagonal_solve(GradientContext& context) {
  const Output columns = adjoint(context.input(0));
  const auto column = [&](int i) { return columns[{kEllipsis, Slice(i, i + 1)}]; };
  const Output adjoint_diagonals = ops::matrix_transpose(ops::concat(
      {rows_below(column(kSubdiagonal)), column(kMainDiagonal), rows_above(column(kSuperdiagonal))},
      -1));
  const Attrs& attrs = context.attrs();
  const Output db = ops::tridiagonal_solve(
      adjoint_diagonals, context.grad(),
      {.partial_pivoting = attrs.get_bool("partial_pivoting"),
       .perturb_singular = attrs.has("perturb_singular") && attrs.get_bool("perturb_singular")});
  if (context.needs(0)) {
    const auto part = [&](int i) { return diagonal_of_product(db, context.output(), i); };
    context.set(0,
                -ops::concat({part(kSuperdiagonal), part(kMainDiagonal), part(kSubdiagonal)}, -2));
  }
  if (context.needs(1)) context.set(1, db);
}

void infer_tridiagonal_product(InferContext& context) {
  const char* what = "the shapes of the three diagonals";
  const Shape shape =
      merge_shapes(merge_shapes(context.shape(0), context.shape(1), what), context.shape(2), what);
  const MatrixShape diagonal(shape, "each diagonal");
  require(diagonal.rows == 1 || diagonal.rows == kAny,
          "each diagonal must be a matrix of one row, but has the shape ", shape);
  context.add_output(context.dtype(0),
                     right_hand_sides(context, 3, diagonal.batch, diagonal.cols).whole());
}

template <class T>
void compute_tridiagonal_product(const Task& task) {
  const Matrix<T> above = task.input<T>(kSuperdiagonal);
  const Matrix<T> middle = task.input<T>(kMainDiagonal);
  const Matrix<T> below = task.input<T>(kSubdiagonal);
  const Matrix<T> x = task.input<T>(3);
  task.set_output(0, tabulate<T>(x.rows, x.cols, [&](auto row, auto col) {
                    T sum = middle(0, row) * x(row, col);
                    if (row > 0) sum += below(0, row) * x(row - 1, col);
                    if (row + 1 < x.rows) sum += above(0, row) * x(row + 1, col);
                    return sum;
                  }));
}

void differentiate_tridiagonal_product(GradientContext& context) {
  const Output grad = context.grad();
  for (const int i : {kSuperdiagonal, kMainDiagonal, kSubdiagonal}) {
    if (context.needs(i)) context.set(i, diagonal_of_product(grad, context.input(3), i));
  }
  if (!context.needs(3)) return;
  const auto weighted = [&](int i) { return adjoint(context.input(i)) * grad; };
  context.set(3, rows_above(weighted(kSuperdiagonal)) + weighted(kMainDiagonal) +
                     rows_below(weighted(kSubdiagonal)));
}

}  // namespace

void register_tridiagonal_ops(OpRegistry& registry) {
  registry.add(
      {.name = "TridiagonalSolve",
       .inputs = {kMatrices, kMatrices},
       .attrs = {"partial_pivoting", "perturb_singular"},
       .defaults = {{"partial_pivoting", true}},
       .infer = infer_tridiagonal_solve,
       .prepare =
           prepare_batch<compute_tridiagonal_solve<double>, compute_tridiagonal_solve<Complex>>,
       .cost = cost_per_output_element<8>,
       .gradient = differentiate_tridiagonal_solve});
  registry.add(
      {.name = "TridiagonalMatMul",
       .inputs = {kMatrices, kMatrices, kMatrices, kMatrices},
       .infer = infer_tridiagonal_product,
       .prepare =
           prepare_batch<compute_tridiagonal_product<double>, compute_tridiagonal_product<Complex>>,
       .cost = cost_per_output_element<5>,
       .gradient = differentiate_tridiagonal_product});
}

namespace ops {

Output tridiagonal_solve(const Operand& diagonals, const Operand& rhs,
                         const TridiagonalSolveOptions& options, Location where) {
  Attrs attrs = {{"partial_pivoting", options.partial_pivoting}};
  if (options.perturb_singular) attrs.set("perturb_singular", true);  // TensorFlow 1 lacks it.
  return add_tensor("TridiagonalSolve", {diagonals, rhs}, std::move(attrs), options.name, where);
}

Output tridiagonal_matmul(const Operand& diagonals, const Operand& rhs, const OpOptions& options,
                          Location where) {
  const Composite composite("tridiagonal_matmul", {diagonals, rhs}, options.name, where);
  const std::vector<Output> rows =
      split(composite.tensor(diagonals, dtype_of(rhs)), 3, {.axis = -2});
  return composite.result(add_tensor("TridiagonalMatMul", {rows[0], rows[1], rows[2], rhs}));
}

}  // namespace ops
}  // namespace kiln
