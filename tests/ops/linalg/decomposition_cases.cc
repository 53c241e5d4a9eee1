// QR, singular values, eigenvalues, and the functions of a matrix.
#include <limits>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/complex.h"
#include "kiln/ops/decompositions.h"
#include "tests/ops/linalg/matrices.h"

namespace kiln::test {
namespace {

constexpr DType kSingle = DType::kFloat32;
constexpr DType kDouble = DType::kFloat64;

Builder qr_of(bool full = false) {
  return [=](In x) { return ops::qr(x[0], {.full_matrices = full}).q.op(); };
}

Builder svd_of(bool full = false) {
  return [=](In x) { return ops::svd(x[0], {.full_matrices = full}).u.op(); };
}

// u diag(s) v^H, which does not depend on how the vectors were chosen.
Output svd_product(In x) {
  const Operation svd = ops::svd(x[0]).u.op();
  const Output scaled = svd.output(1) * ops::expand_dims(svd.output(0), -2);
  return add_tensor("BatchMatMulV2", {scaled, svd.output(2)}, {{"adj_y", true}});
}

Output singular_values(In x) { return ops::svd(x[0], {.compute_uv = false}).s; }
Operation eigh(In x) { return ops::self_adjoint_eig(x[0]).e.op(); }
Output eigvalsh(In x) { return ops::self_adjoint_eigvals(x[0]); }
Operation eig_of(In x) { return ops::eig(x[0]).e.op(); }
Output eigvals_of(In x) { return ops::eigvals(x[0]); }
Output root_of(In x) { return ops::matrix_square_root(x[0]); }
Output logarithm_of(In x) { return ops::logm(x[0]); }
Output exponential_of(In x) { return add_tensor("MatrixExponential", {x[0]}); }

Input fixed_matrices(DType dtype, const Shape& shape, double diagonal = 0) {
  return matrices(dtype, shape, diagonal).differentiated(false);
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const NamedDType& type : matrix_dtypes()) {
    const auto add = [&](const std::string& name, const Shape& shape, double diagonal,
                         const Builder& build) -> OpCase& {
      return cases.add(name + type.suffix, {matrices(type.dtype, shape, diagonal)}, build)
          .allocates();
    };
    add("qr_tall", {2, 4, 3}, 1, qr_of());
    add("qr_wide", {2, 3, 5}, 1, qr_of(true));
    add("qr_full", {4, 2}, 1, qr_of(true)).skip_gradient();
    add("singular_values", {2, 3, 4}, 0, singular_values);
    add("svd_product_tall", {2, 4, 3}, 0, svd_product);
    add("svd_product_wide", {2, 4}, 0, svd_product);
    add("eigvalsh", {2, 4, 4}, 0, eigvalsh);
    add("eigh", {4, 4}, 0, eigh).skip_gradient();
    add("eigvals", {2, 3, 3}, 0, eigvals_of).skip_gradient();
    add("root", {2, 3, 3}, 3, root_of);
  }
}

KILN_OP_CASES(cases) {
  const auto add = [&](const std::string& name, const Input& input,
                       const Builder& build) -> OpCase& {
    return cases.add(name, {input}, build).allocates();
  };
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Input with_nan = matrix2(1, 2, kNan, 3);
  const Input with_infinity = matrix2(1, 2, kInfinity, 3);
  const Input no_columns = Tensor(kSingle, {2, 0});

  add("qr_large", fixed_matrices(kDouble, {150, 110}, 9), qr_of());
  add("qr_empty", no_columns, qr_of(true));
  add("qr_vector", f32({3}), qr_of()).fails("rank");

  add("svd_square", matrices(kSingle, {2, 3, 3}), svd_of());
  add("svd_tall", matrices(kSingle, {5, 3}), svd_of());
  add("svd_wide", matrices(kSingle, {2, 5}), svd_of());
  add("svd_full_tall", matrices(kDouble, {4, 3}), svd_of(true)).needs_shapes();
  add("svd_full_wide", matrices(kDouble, {2, 3}), svd_of(true)).needs_shapes();
  add("svd_divided", fixed_matrices(kDouble, {40, 33}), svd_of());
  add("svd_reduced_tall", fixed_matrices(kDouble, {90, 17}), svd_of(true));
  add("svd_reduced_wide", fixed_matrices(kDouble, {3, 20}), svd_of());
  // Its many equal singular values defeat the divide-and-conquer method of Eigen 3.4.0.
  add("svd_ones", Tensor::of<double>({64, 64}, std::vector<double>(64 * 64, 1)), svd_product);
  add("svd_ones_wide", Tensor::of<double>({3, 20}, std::vector<double>(60, 1)), svd_product);
  add("svd_of_nothing", Tensor(kSingle, {0, 3, 3}), svd_of());
  add("svd_zeros", Tensor(kSingle, {17, 17}), singular_values);
  add("svd_empty", no_columns, svd_of(true));
  add("svd_nan", with_nan, svd_of());
  add("svd_infinity", with_infinity, svd_of());
  add_batch_alias(cases, "Svd", {matrices(kDouble, {2, 3, 3})}, {{"full_matrices", true}})
      .needs_shapes();
  add("batch_singular_values", matrices(kSingle, {2, 3, 2}), [](In x) {
    return add_tensor("BatchSvd", {x[0]}, {{"compute_uv", false}});
  }).same_as(singular_values);

  // The signs of the vectors depend on the precision; their products with themselves do not.
  add("eigh_gradient", matrices(kSingle, {2, 3, 3}), [](In x) {
    const ops::EigResult pairs = ops::self_adjoint_eig(x[0]);
    return Results{pairs.e, pairs.v * pairs.v[{kEllipsis, Slice(0, 1), kAll}]};
  });
  add("eigh_large", fixed_matrices(kDouble, {60, 60}), eigvalsh);
  add("eigh_single", matrices(kSingle, {2, 1, 1}), eigh);
  add("eigh_zeros", matrix2(0, 0, 0, 0), eigh);
  add("eigh_unread_nan", matrix2(1, kNan, 1, 2), eigh);
  add("eigh_nan", with_nan, eigh).fails("was not successful");
  add("eigh_infinity", with_infinity, eigh).fails("infinity");
  add("eigh_oblong", f32({2, 3}), eigh).fails("square");
  add("batch_eigvalsh", matrices(kSingle, {2, 3, 3}), [](In x) {
    return add_tensor("BatchSelfAdjointEigV2", {x[0]}, {{"compute_v", false}});
  }).same_as(eigvalsh);
  for (const std::string type : {"SelfAdjointEig", "BatchSelfAdjointEig"}) {
    add(type, matrix2(1, 2, 2, 5), [=](In x) {
      return add_tensor(type, {x[0]});
    }).same_as([](In x) {
      const ops::EigResult pairs = ops::self_adjoint_eig(x[0]);
      return ops::concat({pairs.e[kNewAxis], pairs.v}, 0);
    });
  }

  // The phases of a real matrix's vectors depend on rounding.
  add("eig", matrices(kDouble, {4, 4}), [](In x) {
    const ops::EigResult pairs = ops::eig(x[0]);
    return Results{pairs.e, ops::real(pairs.v * ops::conj(pairs.v))};
  });
  add("eig_complex", fixed_matrices(DType::kComplex128, {3, 3}), eig_of);
  add("eig_single", fixed_matrices(kSingle, {1, 1}), eig_of);
  add("eig_nan", with_nan, eig_of).fails("was not successful");

  add("root_of_negative", matrix2(-1, 0, 0, 2), root_of);
  add("root_of_rotation", matrix2(0, -1, 1, 0), root_of);
  add("root_of_nan", with_nan, root_of);
  add("logarithm", matrices(DType::kComplex64, {2, 3, 3}, 2), logarithm_of);
  add("logarithm_double", matrices(DType::kComplex128, {5, 5}), logarithm_of);
  // TensorFlow does not end for this one.
  add("logarithm_singular", Tensor(DType::kComplex64, {1, 1}), logarithm_of)
      .expect({Tensor::of<std::complex<float>>({1, 1}, {{kNan, kNan}})});
  // TensorFlow 2 no longer loads this op. The exponential of [0 -t; t 0] is the rotation by t.
  const auto turn = [](double along, double across) {
    return Tensor::of<double>({2, 2}, {along, -across, across, along});
  };
  add("exponential", turn(0, 5), exponential_of).expect({turn(std::cos(5), std::sin(5))});
  add("exponential_infinity", with_infinity, exponential_of)
      .expect({matrix2(kNan, kNan, kNan, kNan)});
}

}  // namespace kiln::test
