// Complex numbers: their parts, and the ops of other files on them.
#include <complex>
#include <string>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/complex.h"
#include "kiln/ops/control.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/scatter.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using ops::LoopValues;

Input c64(const Shape& shape, double low = -2, double high = 2) {
  return uniform(DType::kComplex64, shape, low, high);
}
Input c128(const Shape& shape, double low = -2, double high = 2) {
  return uniform(DType::kComplex128, shape, low, high);
}
Input complexes(std::initializer_list<std::complex<float>> values) {
  return Tensor::of<std::complex<float>>({static_cast<std::int64_t>(values.size())}, values);
}

Builder op_named(const std::string& type, const Attrs& attrs = {}) {
  return [=](In x) { return add_tensor(type, x.all(), attrs); };
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const bool is_double : {false, true}) {
    const std::string suffix = is_double ? "_128" : "_64";
    const Input z = is_double ? c128({2, 3}) : c64({2, 3});
    const DType part = is_double ? DType::kFloat64 : DType::kFloat32;
    cases
        .add("complex" + suffix, {uniform(part, {2, 1}, -2, 2), uniform(part, {3}, -2, 2)},
             [](In x) { return ops::complex(x[0], x[1]); })
        .second_order();
    cases.add("real" + suffix, {z}, [](In x) { return ops::real(x[0]); }).second_order();
    cases.add("imag" + suffix, {z}, [](In x) { return ops::imag(x[0]); }).second_order();
    cases.add("abs" + suffix, {z}, [](In x) { return ops::abs(x[0]); }).second_order();
    cases.add("angle" + suffix, {z}, [](In x) { return ops::angle(x[0]); }).second_order();
    cases.add("conj" + suffix, {z}, [](In x) { return ops::conj(x[0]); }).second_order();
  }
  cases.add("parts_of_reals", {f32({4})}, [](In x) {
    return Results{ops::imag(x[0]), ops::real(x[0] * 2), ops::conj(x[0] * 3), ops::angle(x[0])};
  });
  cases.add("abs_of_extremes", {complexes({{0, 0}, {3e30F, 4e30F}, {-3e-30F, 4e-30F}})},
            [](In x) { return ops::log(ops::abs(x[0])); });
  cases.add("casts", {c64({3}), f32({3})}, [](In x) {
    return Results{ops::cast(x[0], DType::kFloat32), ops::cast(x[1], DType::kComplex64),
                   ops::cast(x[0], DType::kComplex128)};
  });
  cases.add("fused_parts", {f32({3, 1}), c64({3, 5})}, [](In x) {
    return ops::abs(ops::conj(ops::conj(x[1])) * ops::exp(ops::complex(0, x[0])) + 1) * x[0];
  });
  cases.add("wrong_precision", {c64({2})}, op_named("Real", {{"Tout", DType::kFloat64}}))
      .fails("Tout must be float32");
  cases
      .add("complex_of_float16", {uniform(DType::kFloat16, {2}, 0, 1)},
           [](In x) { return ops::complex(x[0], x[0]); })
      .fails("float16");
  cases.add("no_order", {c64({2})}, [](In x) { return ops::maximum(x[0], x[0]); })
      .fails("but is complex64");
}

KILN_OP_CASES(cases) {
  for (const std::string type :
       {"Neg",   "Square", "Sqrt",  "Rsqrt", "Reciprocal", "Exp",    "Expm1", "Log",
        "Log1p", "Sin",    "Cos",   "Tan",   "Asin",       "Acos",   "Atan",  "Sinh",
        "Cosh",  "Tanh",   "Asinh", "Acosh", "Atanh",      "Sigmoid"}) {
    cases.add(type + "_64", {c64({2, 3})}, op_named(type));
    cases.add(type + "_128", {c128({3})}, op_named(type)).second_order();
  }
  // TensorFlow takes the gradient to be zero, as for real numbers.
  cases.add("Sign", {complexes({{0, 0}, {3, -4}, {-2, 0}})}, op_named("Sign"));
  // These are z + z^2 / 2 and z - z^2 / 2. TensorFlow's Log1p loses some of their digits.
  const auto one = [](double x, double y) { return Tensor::scalar(std::complex(x, y)); };
  cases
      .add("near_zero", {one(1e-9, 3e-9)},
           [](In x) { return Results{ops::expm1(x[0]) * 1e9, ops::log1p(x[0]) * 1e9}; })
      .expect({one(1 - 4e-9, 3 + 3e-9), one(1 + 4e-9, 3 - 3e-9)});

  for (const std::string type : {"AddV2", "Sub", "Mul", "Div", "RealDiv", "DivNoNan", "MulNoNan",
                                 "SquaredDifference", "Pow", "Xlogy", "Xlog1py", "Xdivy"}) {
    cases.add(type + "_64", {c64({2, 3}), c64({3})}, op_named(type));
    cases.add(type + "_128", {c128({2, 1}), c128({3})}, op_named(type));
  }
  for (const std::string type : {"DivNoNan", "MulNoNan", "Xlogy", "Xlog1py", "Xdivy"}) {
    cases.add(type + "_of_zeros", {complexes({0, 0, {1, 2}}), complexes({0, -1, {0, 1}})},
              op_named(type));
  }
  for (const std::string type :
       {"SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "AddN"}) {
    cases.add(type, {c64({4}), c64({4})}, op_named(type));
  }
  cases.add("equal", {complexes({{1, 2}, {1, 3}, {0, 2}}), complexes({{1, 2}})},
            [](In x) { return Results{ops::equal(x[0], x[1]), ops::not_equal(x[0], x[1])}; });
  cases.add("bias_add", {c64({2, 3}), c64({3})}, op_named("BiasAdd")).second_order();
  cases.add("clip", {c64({6}), c64({}, -1, 0), c64({}, 0, 1)}, op_named("ClipByValue"))
      .skip_gradient();
  cases.add("nonzero", {complexes({0, {0, 1}, 2})}, [](In x) { return ops::where(x[0]); });
  cases.add("where", {bools({3}), c64({2, 3}), c64({3})},
            [](In x) { return ops::where(x[0], x[1], x[2]) * ops::ones_like(x[1]); });
}

KILN_OP_CASES(cases) {
  for (const std::string type : {"Sum", "Mean", "Prod", "EuclideanNorm"}) {
    cases.add(type + "_64", {c64({2, 3, 2}), ints({0, -1}).constant()}, op_named(type));
    cases.add(type + "_128", {c128({3, 2}), ints({0})}, op_named(type, {{"keep_dims", true}}));
    cases.add(type + "_of_nothing", {c64({0, 2}).differentiated(false), ints({0})}, op_named(type));
  }
  cases.add("real_norm", {f32({2, 3}), ints({1})}, op_named("EuclideanNorm")).second_order();
  cases.add("integer_norm", {i32({2, 3}), ints({1})}, op_named("EuclideanNorm"));
  cases.add("cumsum", {c64({3, 2})}, [](In x) { return ops::cumsum(x[0], 0); });
  cases.add("cumprod", {c128({2, 3})},
            [](In x) { return ops::cumprod(x[0], 1, {.exclusive = true, .reverse = true}); });
  for (const std::string type : {"SegmentSum", "SegmentMean", "SegmentProd"}) {
    cases.add(type, {c64({4, 9}), ints({0, 0, 2, 2})}, op_named(type));
  }
  for (const std::string type : {"UnsortedSegmentSum", "UnsortedSegmentProd"}) {
    cases.add(type, {c64({4, 2}), ints({2, 0, 2, -1}), Input(Tensor::scalar(3)).constant()},
              op_named(type));
  }
}

KILN_OP_CASES(cases) {
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const std::string suffix = std::string(a ? "_t" : "_n") + (b ? "t" : "n");
      const auto multiply = [a, b](In x) { return ops::matmul(x[0], x[1], {a, b}); };
      cases.add("matmul" + suffix, {c64({3, 3}), c64({3, 3})}, multiply);
      cases.add("batch_matmul" + suffix, {c64({2, 3, 3}), c64({3, 3})}, multiply);
      cases.add("adjoint" + suffix, {c128({2, 3, 3}), c128({1, 3, 3})},
                op_named("BatchMatMulV2", {{"adj_x", a}, {"adj_y", b}}));
    }
  }
  // The fixtures above come from the builder's own nodes, so they cannot show which it conjugates.
  for (const Shape& shape : {Shape{1, 1}, Shape{1, 1, 1}}) {
    const auto filled = [&](float x, float y) {
      return Tensor::of<std::complex<float>>(shape, {{x, y}});
    };
    cases
        .add("adjoint_options_" + std::to_string(shape.rank()), {filled(1, 2), filled(3, 4)},
             [](In x) {
               return Results{ops::matmul(x[0], x[1], {.transpose_a = true, .adjoint_b = true}),
                              ops::matmul(x[0], x[1], {.transpose_b = true, .adjoint_a = true})};
             })
        .expect({filled(11, 2), filled(11, -2)});
  }
  cases
      .add("transpose_and_adjoint", {c64({2, 2})},
           [](In x) { return ops::matmul(x[0], x[0], {.transpose_a = true, .adjoint_a = true}); })
      .fails("not both");
  cases.add("matmul_v3", {c64({2, 2, 3}), c64({2, 4, 3})},
            op_named("BatchMatMulV3", {{"adj_y", true}, {"Tout", DType::kComplex64}}));
  cases.add("einsum", {c64({2, 3, 4}), c64({2, 5, 3})},
            [](In x) { return ops::einsum("bji,bkj->bik", {x[0], x[1]}); });
  cases.add("conjugate_transpose", {c64({2, 3, 2}), ints({2, 0, 1})},
            op_named("ConjugateTranspose"));
  cases.add("conjugate_transpose_of_reals", {f32({2, 3}), ints({1, 0})},
            op_named("ConjugateTranspose"));
}

KILN_OP_CASES(cases) {
  const Input rows = Tensor::of<std::int32_t>({3, 1}, {2, 0, 2});
  cases.add("scatter_nd", {rows, c64({3, 2})},
            [](In x) { return ops::scatter_nd(x[0], x[1], {4, 2}); });
  cases.add("tensor_scatter_sub", {c128({4, 2}), rows, c128({3, 2})}, op_named("TensorScatterSub"));
  cases.add("gather", {c64({4, 2}), ints({3, 0, 3})},
            [](In x) { return ops::gather(x[0], x[1]) * 2; });
  cases.add("mirror_pad", {c64({4})},
            [](In x) { return ops::pad(x[0], {{2, 1}}, {.mode = ops::PadMode::kReflect}); });
  cases.add("loop", {c64({3}, -1, 1), c64({3}, -1, 1)}, [](In x) {
    return ops::while_loop(
        [](const LoopValues& v) { return v[0] > 0; },
        [&](const LoopValues& v) { return LoopValues{v[0] - 1, v[1] * x[1] + 1}; }, {3, x[0]})[1];
  });
  cases
      .add("assign_sub", {c64({3}), c64({3})},
           [](In x) { return ops::assign_sub(x.variable(0), x[1]); })
      .skip_gradient();
  cases
      .add("scatter_div", {c64({3}), ints({2, 0}), c64({2})},
           [](In x) { return ops::scatter_div(x.variable(0), x[1], x[2]); })
      .skip_gradient();
}

}  // namespace kiln::test
