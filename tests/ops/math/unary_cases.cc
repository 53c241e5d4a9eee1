// Functions of one tensor, activations and the ops of their gradients.
#include <limits>

#include "kiln/ops/activations.h"
#include "ops/common/builder.h"
#include "tests/ops/math/special_values.h"

namespace kiln::test {
namespace {

using Unary = Output (*)(const Operand&, const ops::OpOptions&, Location);

struct Function {
  const char* name;
  Unary build;
  double low = -2;
  double high = 2;
};

Builder call(Unary build) {
  return [build](In x) { return build(x[0], {}, Location::here()); };
}

}  // namespace

KILN_OP_CASES(cases) {
  for (const auto& [text, build, low, high] :
       std::initializer_list<Function>{{"abs", ops::abs},
                                       {"negative", ops::negative},
                                       {"sign", ops::sign},
                                       {"square", ops::square},
                                       {"sqrt", ops::sqrt, 0.2},
                                       {"rsqrt", ops::rsqrt, 0.2},
                                       {"reciprocal", ops::reciprocal, 0.2},
                                       {"exp", ops::exp},
                                       {"expm1", ops::expm1},
                                       {"log", ops::log, 0.2},
                                       {"log1p", ops::log1p, -0.8},
                                       {"sin", ops::sin, -9, 9},
                                       {"cos", ops::cos, -9, 9},
                                       {"tan", ops::tan, -1.2, 1.2},
                                       {"asin", ops::asin, -0.9, 0.9},
                                       {"acos", ops::acos, -0.9, 0.9},
                                       {"atan", ops::atan},
                                       {"sinh", ops::sinh},
                                       {"cosh", ops::cosh},
                                       {"tanh", ops::tanh},
                                       {"asinh", ops::asinh},
                                       {"acosh", ops::acosh, 1.2, 4},
                                       {"atanh", ops::atanh, -0.9, 0.9},
                                       {"erf", ops::erf},
                                       {"erfc", ops::erfc},
                                       {"sigmoid", ops::sigmoid},
                                       {"relu", ops::relu},
                                       {"relu6", ops::relu6, -4, 10},
                                       {"elu", ops::elu},
                                       {"selu", ops::selu},
                                       {"softplus", ops::softplus},
                                       {"softsign", ops::softsign},
                                       {"log_sigmoid", ops::log_sigmoid},
                                       {"swish", ops::swish}}) {
    const std::string name = text;
    cases.add(name, {f32({11}, low, high)}, call(build));
    cases.add(name + "_f64", {f64({2, 2}, low, high)}, call(build)).second_order();
    cases.add(name + "_special", {special_floats()}, call(build));
  }
}

KILN_OP_CASES(cases) {
  for (const Function& function : std::initializer_list<Function>{{"floor", ops::floor},
                                                                  {"ceil", ops::ceil},
                                                                  {"round", ops::round},
                                                                  {"rint", ops::rint},
                                                                  {"is_nan", ops::is_nan},
                                                                  {"is_inf", ops::is_inf},
                                                                  {"is_finite", ops::is_finite}}) {
    const std::string name = function.name;
    cases.add(name + "_special", {special_floats()}, call(function.build));
    cases.add(name + "_f64", {f64({5}).differentiated(false)}, call(function.build));
  }
  const Input extremes = ints({std::numeric_limits<std::int32_t>::min(), -3, 0, 7, 100000});
  cases.add("integers", {extremes, i64({4})}, [](In x) {
    Results results;
    for (const Unary build :
         {ops::abs, ops::negative, ops::sign, ops::square, ops::relu, ops::relu6}) {
      for (const Output& input : x.all()) {
        results.tensors.push_back(build(input, {}, Location::here()));
      }
    }
    return results;
  });
  cases.add("round_integers", {ints({-3, 7})}, call(ops::round))
      .expect({Tensor::of<std::int32_t>({2}, {-3, 7})});
  cases.add("empty", {f32({0, 3})}, call(ops::exp));
  cases.add("scalar", {f32({})}, call(ops::tanh));
  cases.add("sqrt_of_integers", {i32({2})}, call(ops::sqrt)).fails("int32");
  cases.add("negative_twice", {f32({3})}, [](In x) { return ops::negative(ops::negative(x[0])); });
  cases.add("inv", {f32({3}, 0.5)}, [](In x) { return add_tensor("Inv", {x[0]}); });
  cases.add("leaky_relu", {f32({11})}, [](In x) { return ops::leaky_relu(x[0]); }).second_order();
  cases
      .add("leaky_relu_steep", {f64({5})}, [](In x) { return ops::leaky_relu(x[0], {.alpha = 3}); })
      .second_order();
  cases.add("gelu", {f32({11}, -4, 4)}, [](In x) { return ops::gelu(x[0]); }).second_order();
  cases.add("gelu_approximate", {f32({11}, -4, 4)},
            [](In x) { return ops::gelu(x[0], {.approximate = true}); });
}

KILN_OP_CASES(cases) {
  for (const std::string type : {"ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad",
                                 "SoftplusGrad", "SoftsignGrad", "SigmoidGrad", "TanhGrad",
                                 "SqrtGrad", "RsqrtGrad", "ReciprocalGrad", "InvGrad"}) {
    const auto build = [type](In x) { return add_tensor(type, {x[0], x[1]}); };
    cases.add(type, {f32({11}, 0.3, 2), f32({11}, -3, 8)}, build);
    cases.add(type + "_f64", {f64({4}, 0.3, 2), f64({4})}, build).second_order();
  }
  cases.add("SqrtGrad_at_zero", {Tensor::full<float>({16}, 0), Tensor::full<float>({16}, 0)},
            [](In x) { return add_tensor("SqrtGrad", {x[0], x[1]}); });
  cases
      .add("ReluGrad_does_not_broadcast", {f32({3}), f32({1})},
           [](In x) { return add_tensor("ReluGrad", {x[0], x[1]}); })
      .fails("shapes");
}

KILN_OP_CASES(cases) {
  const auto to_every_dtype = [](In x) {
    Results results;
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64,
                              DType::kUInt8, DType::kBool}) {
      results.tensors.push_back(ops::cast(x[0], dtype));
    }
    return results;
  };
  cases.add("cast_f32", {floats({0, 0.9F, 1, 2.5F, 255.5F})}, to_every_dtype);
  cases.add("cast_f64", {f64({3}, 0, 200).differentiated(false)}, to_every_dtype);
  cases.add("cast_i32", {i32({11}, -300, 300)}, to_every_dtype);
  cases.add("cast_i64", {i64({3}, -1e12, 1e12)}, to_every_dtype);
  cases.add("cast_u8", {u8({11})}, to_every_dtype);
  cases.add("cast_bool", {bools({11})}, to_every_dtype);
  cases.add("cast_gradient", {f32({3})}, [](In x) { return ops::cast(x[0], DType::kFloat64); });
  constexpr std::int32_t kLowest = std::numeric_limits<std::int32_t>::min();
  cases
      .add("cast_out_of_range", {floats({kNan, kInf, 3e9F, -3e9F, -1.9F})},
           [](In x) { return ops::cast(x[0], DType::kInt32); })
      .expect({Tensor::of<std::int32_t>({5}, {kLowest, kLowest, kLowest, kLowest, -1})});

  const auto check = [](In x) { return ops::check_numerics(x[0], "the loss"); };
  cases.add("check_numerics", {f32({2, 3})}, check);
  cases.add("check_numerics_nan", {floats({1, kNan})}, check).fails("the loss : Tensor had NaN");
  cases.add("check_numerics_inf", {floats({-kInf, 1})}, check).fails("Tensor had Inf values");
}

}  // namespace kiln::test
