#include <string>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using List = std::vector<std::int64_t>;
using Names = std::vector<std::string>;

// A node is named after its op by default, but a name cannot begin with an underscore.
constexpr const char* kName = "fused";

// These ops have no gradients.
Input data(const Shape& shape, double low = -2) { return f32(shape, low, 2).differentiated(false); }

Output fused(const std::string& type, In x, const Names& ops, Attrs attrs = {}) {
  const std::size_t arguments = x.all().size() - 2;
  attrs.set("T", DType::kFloat32).set("num_args", arguments).set("fused_ops", ops);
  if (type == "_FusedConv2D") attrs.set("TArgs", std::vector<DType>(arguments, DType::kFloat32));
  return add_tensor(type, x.all(), attrs, kName);
}

Attrs unit_strides(const char* padding) {
  return {{"strides", List{1, 1, 1, 1}}, {"padding", padding}};
}

// Inputs 2 to 5 are the scale, the offset, the mean and the variance.
Output normalized(const Output& y, In x, double epsilon) {
  return (y - x[4]) * ops::rsqrt(x[5] + epsilon) * x[2] + x[3];
}

Output to_nhwc(const Output& x) { return ops::transpose(x, {0, 2, 3, 1}); }
Output to_nchw(const Output& x) { return ops::transpose(x, {0, 3, 1, 2}); }

}  // namespace

// Where same_as() is used, only TensorFlow's GPU or oneDNN kernels have the form.
KILN_OP_CASES(cases) {
  const Input vector = data({4});
  const Input variance = data({4}, 0.5);
  cases.add("matmul_bias_relu", {data({2, 3}), data({3, 4}), vector},
            [](In x) { return fused("_FusedMatMul", x, {"BiasAdd", "Relu"}); });
  cases.add("matmul_transposed", {data({3, 2}), data({4, 3}), vector}, [](In x) {
    return fused("_FusedMatMul", x, {"BiasAdd", "LeakyRelu"},
                 {{"transpose_a", true}, {"transpose_b", true}, {"leakyrelu_alpha", 0.3}});
  });
  cases
      .add("matmul_batch_norm", {data({2, 3}), data({3, 4}), vector, vector, vector, variance},
           [](In x) { return fused("_FusedMatMul", x, {"FusedBatchNorm"}, {{"epsilon", 0.1}}); })
      .same_as([](In x) { return normalized(ops::matmul(x[0], x[1]), x, 0.1); });
  cases
      .add("matmul_curves", {data({2, 3}), data({3, 4}), vector},
           [](In x) {
             Results results;
             for (const char* curve :
                  {"GeluExact", "GeluApproximate", "_MklSwish", "_FusedHardSwish"}) {
               results.tensors.push_back(fused("_FusedMatMul", x, {"BiasAdd", curve}));
             }
             return results;
           })
      .same_as([](In x) {
        const Output y = ops::matmul(x[0], x[1]) + x[2];
        return Results{0.5 * y * (1 + ops::erf(y * 0.70710678)),
                       0.5 * y * (1 + ops::tanh(0.79788456 * (y + 0.044715 * y * y * y))),
                       y * ops::sigmoid(y), y * ops::relu6(y + 3) / 6};
      });
  cases
      .add("matmul_unknown_step", {data({2, 3}), data({3, 4}), vector},
           [](In x) { return fused("_FusedMatMul", x, {"BiasAdd", "Cos"}); })
      .fails("unknown op 'Cos'");
  cases
      .add("matmul_missing_argument", {data({2, 3}), data({3, 4})},
           [](In x) { return fused("_FusedMatMul", x, {"BiasAdd"}); })
      .fails("too few arguments");

  cases.add("conv_bias_relu6", {data({1, 4, 4, 2}), data({2, 2, 2, 4}), vector}, [](In x) {
    return fused("_FusedConv2D", x, {"BiasAdd", "Relu6"},
                 unit_strides("EXPLICIT").set("explicit_paddings", List{0, 0, 1, 0, 0, 1, 0, 0}));
  });
  cases.add("conv_batch_norm",
            {data({1, 4, 4, 2}), data({2, 2, 2, 4}), vector, vector, vector, variance}, [](In x) {
              return fused("_FusedConv2D", x, {"FusedBatchNorm", "LeakyRelu"},
                           unit_strides("SAME").set("epsilon", 0.1).set("leakyrelu_alpha", 0.3));
            });
  cases
      .add("conv_oihw", {data({1, 4, 4, 2}), data({4, 2, 3, 1}), vector},
           [](In x) {
             return fused("_FusedConv2D", x, {"BiasAdd"},
                          unit_strides("VALID").set("filter_format", "OIHW"));
           })
      .same_as([](In x) {
        return add_tensor("Conv2D", {x[0], ops::transpose(x[1], {2, 3, 1, 0})},
                          unit_strides("VALID")) +
               x[2];
      });
  for (const std::string type : {"Conv2D", "DepthwiseConv2dNative"}) {
    const Input filter = data({2, 2, 2, type == "Conv2D" ? 4 : 2});
    cases
        .add(type + "_nchw",
             {data({1, 2, 4, 4}), filter, vector, vector, vector, variance, data({1, 4, 2, 2})},
             [=](In x) {
               return fused("_Fused" + type, x, {"FusedBatchNorm", "Add", "LeakyRelu"},
                            unit_strides("VALID")
                                .set("data_format", "NCHW")
                                .set("dilations", List{1, 1, 2, 2})
                                .set("epsilon", 0.1)
                                .set("leakyrelu_alpha", 0.3));
             })
        .same_as([=](In x) {
          // A dilation of 2 reads every other pixel, so the filter gets rows and columns of zeros.
          Output spread = x[1];
          for (const int axis : {0, 1}) {
            const std::vector<Output> taps = ops::split(spread, 2, {.axis = axis});
            spread = ops::concat({taps[0], ops::zeros_like(taps[0]), taps[1]}, axis);
          }
          const Output y = add_tensor(type, {to_nhwc(x[0]), spread}, unit_strides("VALID"));
          return add_tensor("LeakyRelu", {to_nchw(normalized(y, x, 0.1)) + x[6]}, {{"alpha", 0.3}});
        });
  }

  const Attrs floats = {{"T", DType::kFloat32}, {"U", DType::kFloat32}, {"epsilon", 0.1}};
  cases
      .add("batch_norm_with_side_input",
           {data({1, 4, 2, 3}), vector, vector, vector, variance, data({1, 4, 2, 3})},
           [=](In x) {
             return add_tensor("_FusedBatchNormEx", x.all(),
                               Attrs(floats)
                                   .set("num_side_inputs", 1)
                                   .set("activation_mode", "Relu")
                                   .set("data_format", "NCHW")
                                   .set("is_training", false),
                               kName);
           })
      .same_as([](In x) {
        const Output y = (to_nhwc(x[0]) - x[3]) * ops::rsqrt(x[4] + 0.1) * x[1] + x[2];
        return ops::relu(to_nchw(y) + x[5]);
      });
  const auto training = [](const char* type, const Attrs& attrs) {
    return [=](In x) {
      const Operation node = add_op(type, x.all(), Attrs(attrs).set("exponential_avg_factor", 0.25),
                                    kName, Location::here());
      return Results{node.output(0), node.output(1), node.output(2)};
    };
  };
  cases
      .add("batch_norm_in_training", {data({2, 2, 3, 4}), vector, vector, vector, variance},
           training("_FusedBatchNormEx", floats))
      .same_as(training("FusedBatchNormV3", floats));

  cases.add("unary_composition", {data({2, 3})}, [](In x) {
    return add_tensor("_UnaryOpsComposition", {x[0]}, {{"op_names", Names{"Abs", "Sqrt", "Tanh"}}},
                      kName);
  });
  cases
      .add("unary_composition_of_another_op", {data({2})},
           [](In x) {
             return add_tensor("_UnaryOpsComposition", {x[0]}, {{"op_names", Names{"Shape"}}},
                               kName);
           })
      .fails("unknown op 'Shape'");
}

}  // namespace kiln::test
