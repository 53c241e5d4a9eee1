// Inverses, determinants, solvers and the cross product.
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/decompositions.h"
#include "tests/ops/linalg/matrices.h"

namespace kiln::test {
namespace {

constexpr DType kF32 = DType::kFloat32;
constexpr DType kF64 = DType::kFloat64;
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Builder inverse(bool adjoint = false) {
  return [=](In x) { return ops::matrix_inverse(x[0], {.adjoint = adjoint}); };
}

Builder solve(bool adjoint = false) {
  return [=](In x) { return ops::matrix_solve(x[0], x[1], {.adjoint = adjoint}); };
}

Builder triangular(bool lower = true, bool adjoint = false) {
  return [=](In x) {
    return ops::matrix_triangular_solve(x[0], x[1], {.lower = lower, .adjoint = adjoint});
  };
}

Builder banded(bool lower = true, bool adjoint = false) {
  return [=](In x) {
    return ops::banded_triangular_solve(x[0], x[1], {.lower = lower, .adjoint = adjoint});
  };
}

Builder tridiagonal(bool pivots = true, bool perturbs = false) {
  return [=](In x) {
    return ops::tridiagonal_solve(x[0], x[1],
                                  {.partial_pivoting = pivots, .perturb_singular = perturbs});
  };
}

Builder least_squares(double l2 = 0, bool fast = true) {
  return
      [=](In x) { return ops::matrix_solve_ls(x[0], x[1], {.l2_regularizer = l2, .fast = fast}); };
}

Builder lu_of(DType index_dtype = DType::kInt32) {
  return [=](In x) { return ops::lu(x[0], {.output_idx_type = index_dtype}).lu.op(); };
}

Output determinant(In x) { return ops::matrix_determinant(x[0]); }
Operation log_determinant(In x) { return ops::slogdet(x[0]).sign.op(); }
Output cholesky_of(In x) { return ops::cholesky(x[0]); }

Output tridiagonal_product(In x) { return add_tensor("TridiagonalMatMul", x.all()); }
Output cross_of(In x) { return ops::cross(x[0], x[1]); }

void add_solvers(Cases& cases, DType dtype, const std::string& suffix) {
  const auto add = [&](const std::string& name, std::initializer_list<Input> inputs,
                       const Builder& build) -> OpCase& {
    return cases.add(name + suffix, inputs, build).allocates();
  };
  const Input square = matrices(dtype, {2, 3, 3}, 4);
  const Input rhs = matrices(dtype, {2, 3, 2});
  add("inverse", {square}, inverse());
  add("inverse_adjoint", {square}, inverse(true));
  add("solve", {square, rhs}, solve());
  add("solve_adjoint", {square, rhs}, solve(true));
  add("determinant", {matrices(dtype, {3, 4, 4})}, determinant);
  add("slogdet", {matrices(dtype, {3, 4, 4})}, log_determinant);
  add("lu", {matrices(dtype, {2, 5, 5})}, lu_of());
  add("cholesky", {square}, cholesky_of).skip_gradient();
  add("triangular", {square, rhs}, triangular());
  add("triangular_upper_adjoint", {square, rhs}, triangular(false, true));
  add("banded", {matrices(dtype, {1, 3}, 4), rhs}, banded());
  add("tridiagonal", {square, rhs}, tridiagonal());
  const Input diagonal = matrices(dtype, {2, 1, 3});
  add("tridiagonal_product", {diagonal, matrices(dtype, {2, 1, 3}, 1), diagonal, rhs},
      tridiagonal_product);
  add("ls_tall", {matrices(dtype, {2, 3, 2}, 3), rhs}, least_squares());
  add("ls_wide", {matrices(dtype, {2, 3, 5}, 3), rhs}, least_squares());
  add("ls_slow", {matrices(dtype, {2, 3, 5}, 3), rhs}, least_squares(0, false)).skip_gradient();
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const NamedDType& type : matrix_dtypes()) add_solvers(cases, type.dtype, type.suffix);

  const Input square = matrices(kF32, {2, 3, 3}, 4);
  const Input rhs = matrices(kF32, {2, 3, 2});
  add_batch_alias(cases, "MatrixInverse", {square}, {{"adjoint", true}});
  add_batch_alias(cases, "MatrixDeterminant", {square}, {});
  add_batch_alias(cases, "MatrixSolve", {square, rhs}, {{"adjoint", true}});
  add_batch_alias(cases, "MatrixTriangularSolve", {square, rhs},
                  {{"lower", false}, {"adjoint", true}});
  add_batch_alias(cases, "CholeskyGrad", {square, matrices(kF32, {2, 3, 3})}, {});
  add_batch_alias(cases, "MatrixDiag", {rhs}, {});
  add_batch_alias(cases, "MatrixDiagPart", {rhs}, {});
  add_batch_alias(cases, "MatrixSetDiag", {square, f32({2, 3})}, {});
  add_batch_alias(cases, "MatrixBandPart",
                  {square, Tensor::scalar<std::int64_t>(1), Tensor::scalar<std::int64_t>(0)}, {});
  add_batch_alias(cases, "MatrixSolveLs", {square, rhs, Tensor::scalar(0.5)}, {});
  cases
      .add(
          "batch_ls_slow", {square, rhs},
          [](In x) { return add_tensor("BatchMatrixSolveLs", {x[0], x[1], 0}, {{"fast", false}}); })
      .same_as(least_squares(0, false))
      .skip_gradient()
      .allocates();
  // Cholesky's gradient is that for a symmetric matrix.
  const auto of_symmetric = [](const char* type) -> Builder {
    return [=](In x) {
      const Output symmetric = x[0] + ops::matrix_transpose(x[0]);
      x.end_setup();
      return add_tensor(type, {symmetric});
    };
  };
  cases.add("cholesky_gradient", {square}, of_symmetric("Cholesky")).second_order().allocates();
  cases.add("BatchCholesky", {square}, of_symmetric("BatchCholesky"))
      .same_as(of_symmetric("Cholesky"))
      .allocates();
  cases
      .add("cholesky_grad", {square, matrices(kF32, {2, 3, 3})},
           [](In x) { return add_tensor("CholeskyGrad", x.all()); })
      .allocates();
  cases.add("cholesky_solve", {square, rhs}, [](In x) { return ops::cholesky_solve(x[0], x[1]); })
      .allocates();
}

KILN_OP_CASES(cases) {
  const auto add = [&](const std::string& name, std::initializer_list<Input> inputs,
                       const Builder& build) -> OpCase& {
    return cases.add(name, inputs, build).allocates();
  };
  const Input singular = matrix2(1, 2, 2, 4);
  const Input column = f32({2, 1}).differentiated(false);
  const Input large = matrices(kF64, {140, 140}, 40).differentiated(false);
  add("inverse_second_order", {matrices(kF64, {3, 3}, 3)}, inverse()).second_order();
  add("inverse_large", {large}, inverse());
  add("inverse_empty", {f32({2, 0, 0})}, inverse());
  add("inverse_singular", {singular}, inverse()).fails("Input is not invertible");
  add("inverse_singular_in_float32", {matrix2(3, 1, 1, 1.0F / 3)}, inverse()).fails("invertible");
  add("inverse_nearly_singular", {matrix2(1, 1, 1, 1 + 0x1p-23F)}, inverse());
  add("inverse_nan", {matrix2(kNaN, 1, 1, 2)}, inverse()).fails("invertible");
  add("inverse_oblong", {f32({2, 3})}, inverse()).fails("square");
  add("inverse_vector", {f32({2})}, inverse()).fails("rank");
  add("solve_singular", {singular, column}, solve()).fails("not invertible");
  add("solve_no_columns", {singular, f32({2, 0}).differentiated(false)}, solve());
  add("solve_misfit", {f32({2, 2}), f32({3, 1})}, solve()).fails("rows");
  add("solve_other_batch", {f32({1, 2, 2}), f32({3, 2, 1})}, solve()).fails("batch");
  add("determinant_empty", {f32({2, 0, 0}).differentiated(false)}, determinant);
  add("determinant_singular", {singular}, determinant);
  add("slogdet_singular", {singular}, log_determinant);
  add("slogdet_nan", {matrix2(kNaN, 1, 1, 2)}, log_determinant);
  add("lu_int64", {matrices(kF64, {4, 4})}, lu_of(DType::kInt64));
  add("lu_singular", {singular}, lu_of()).fails("not invertible");
  add("cholesky_large", {large}, cholesky_of);
  // TensorFlow leaves the upper triangle unwritten.
  add("cholesky_indefinite", {matrix2(1, 2, 2, 1)}, cholesky_of)
      .expect({matrix2(kNaN, 0, kNaN, kNaN)});

  const Input triangles = matrices(kF32, {2, 1, 3, 3}, 3);
  const Input sides = f32({4, 3, 2});
  add("triangular_broadcast", {triangles, sides}, triangular(false));
  add("triangular_adjoint", {matrices(kF32, {3, 3}, 3), sides}, triangular(true, true));
  add("triangular_singular", {matrix2(0, 0, 1, 1), column}, triangular());
  add("triangular_misfit", {triangles, f32({3, 1, 3, 2})}, triangular())
      .fails("Incompatible shapes");
  for (const bool lower : {false, true}) {
    for (const bool adjoint : {false, true}) {
      add(std::string(lower ? "banded_lower" : "banded_upper") + (adjoint ? "_adjoint" : ""),
          {f32({2, 1, 3, 5}, 1, 2), f32({2, 5, 2})}, banded(lower, adjoint));
    }
  }
  add("banded_complex_adjoint",
      {uniform(DType::kComplex64, {2, 4}, 1, 2), matrices(DType::kComplex64, {4, 2})},
      banded(false, true));
  add("banded_singular", {matrix2(0, 2, 3, 4), column}, banded()).fails("not invertible");
  add("banded_no_bands", {f32({0, 2}), column}, banded()).fails("one band");

  const Input stuck = Tensor::of<float>({3, 2}, {2, 0, 1, 4, 0, 2});
  add("tridiagonal_pivots", {matrices(kF64, {2, 3, 7}), f64({2, 7, 2})}, tridiagonal());
  add("tridiagonal_no_pivots", {matrices(kF64, {3, 6}), f64({6, 2})}, tridiagonal(false));
  add("tridiagonal_one", {f32({3, 1}, 1, 2), f32({1, 2})}, tridiagonal());
  add("tridiagonal_singular", {stuck, column}, tridiagonal());
  add("tridiagonal_perturbed", {stuck, column}, tridiagonal(true, true));
  add("tridiagonal_unperturbed", {matrices(kF64, {3, 6}), f64({6, 2})}, tridiagonal(true, true));
  add("tridiagonal_perturbed_no_pivots", {stuck, column}, tridiagonal(false, true))
      .fails("partial_pivoting");
  add("tridiagonal_two_rows", {singular, column}, tridiagonal()).fails("3 rows");
  add("tridiagonal_matmul", {f32({2, 3, 4}), f32({2, 4, 2})},
      [](In x) { return ops::tridiagonal_matmul(x[0], x[1]); });
  add("tridiagonal_product_rows", {singular, singular, singular, column}, tridiagonal_product)
      .fails("one row");

  add("ls_regularized_tall", {f32({5, 3}), f32({5, 2})}, least_squares(0.5));
  add("ls_regularized_wide", {f32({2, 4}), f32({2, 2})}, least_squares(0.5));
  add("ls_deficient", {singular, column}, least_squares()).fails("rank deficient");
  add("ls_deficient_slow", {singular, column}, least_squares(0, false));
  add("ls_negative", {singular, column}, least_squares(-1)).fails("l2_regularizer must be >= 0");
  add("ls_no_equations", {f32({0, 2}), f32({0, 2})}, least_squares())
      .expect({matrix2(0, 0, 0, 0)})
      .skip_gradient();

  cases.add("cross", {f32({2, 4, 3}), f32({2, 4, 3})}, cross_of).second_order();
  cases.add("cross_integers", {i32({3}), i32({3})}, cross_of);
  cases.add("cross_of_pairs", {f32({2}), f32({2})}, cross_of).fails("3 elements");
  cases.add("cross_misfit", {f32({2, 3}), f32({3})}, cross_of).fails("shapes");
}

}  // namespace kiln::test
