// The costs of the math and neural-network ops, and the attributes of their fused forms.
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ops/common/fused_product.h"
#include "ops/math/fused_formula.h"
#include "ops/nn/conv_attr.h"
#include "ops/registry.h"
#include "runtime/op/signature.h"

namespace kiln {
namespace {

using Activation = kernels::Epilogue::Activation;
using Ints = std::vector<std::int64_t>;

TensorInfo floats(const Shape& shape) { return {.dtype = DType::kFloat32, .shape = shape}; }
TensorInfo unknown_ints(const Shape& shape) { return {.dtype = DType::kInt32, .shape = shape}; }
TensorInfo sizes(const Ints& values) {
  return TensorInfo::of_constant(
      Tensor::of<std::int64_t>({std::ssize(values)}, values).converted(DType::kInt32));
}

std::vector<const TensorInfo*> pointers_to(const std::vector<TensorInfo>& infos) {
  std::vector<const TensorInfo*> pointers;
  pointers.reserve(infos.size());
  for (const TensorInfo& info : infos) pointers.push_back(&info);
  return pointers;
}

double cost(std::string_view type, const std::vector<TensorInfo>& inputs, Attrs attrs = {}) {
  const OpDef& op = builtin_ops().get(type);
  attrs.add_missing(op.defaults);
  const std::vector<const TensorInfo*> given = pointers_to(inputs);
  const std::vector<TensorInfo> outputs = infer_outputs(op, attrs, given);
  return cost_of(SizedContext(OpContext(op, attrs, given), pointers_to(outputs)));
}

Attrs window(std::int64_t stride, const char* padding) {
  return {{"strides", Ints{1, stride, stride, 1}}, {"padding", padding}};
}

Attrs with_epilogue(Attrs attrs, const EpilogueSpec& epilogue, const Shape& result) {
  set_fused_result(attrs, epilogue, result);
  return attrs;
}

std::string key_of(const Attrs& attrs) {
  std::string key;
  attrs.append_key(key);
  return key;
}

std::string description(const Attrs& attrs, const char* name) {
  return attrs.get_object<AttrObject>(name)->describe();
}

std::shared_ptr<FusedFormula> formula(const std::vector<const char*>& types) {
  auto result = std::make_shared<FusedFormula>();
  for (const char* type : types) {
    const OpDef& def = builtin_ops().get(type);
    const ElementwiseOp& op = *as_elementwise(def);
    result->append(op, make_operation(op, DType::kFloat32, DType::kFloat32, def.defaults));
  }
  return result;
}

// A 3 x 3 convolution from [2, 8, 8, 4] to [2, 8, 8, 6].
ConvSpec padded_conv() {
  const kernels::ConvAxis axis = {.in = 8, .out = 8, .taps = 3, .pad = 1};
  return {.shape = {.batch = 2, .y = axis, .x = axis, .in_channels = 4, .out_channels = 6}};
}

TEST(Cost, AProductHasAMultiplyAddForEachTerm) {
  EXPECT_EQ(cost("MatMul", {floats({3, 5}), floats({5, 7})}), 2 * 3 * 5 * 7);
  EXPECT_EQ(cost("MatMul", {floats({5, 3}), floats({5, 7})}, {{"transpose_a", true}}),
            2 * 3 * 5 * 7);
  EXPECT_EQ(cost("BatchMatMulV2", {floats({4, 1, 3, 5}), floats({6, 5, 7})}),
            4 * 6 * 2 * 3 * 5 * 7);
  EXPECT_EQ(cost("Einsum", {floats({4, 3, 5}), floats({4, 7, 5})}, {{"equation", "bij,bkj->bki"}}),
            4 * 2 * 3 * 5 * 7);
  EXPECT_EQ(cost("MatMul", {floats({3, 0}), floats({0, 7})}), 0);
}

TEST(Cost, AConvolutionAndItsGradientsCostTheSame) {
  const TensorInfo image = floats({2, 8, 8, 4});
  const TensorInfo filter = floats({3, 3, 4, 6});
  const TensorInfo output = floats({2, 4, 4, 6});
  const Attrs attrs = window(2, "SAME");
  constexpr int kCost = 2 * (2 * 4 * 4) * (3 * 3 * 4 * 6);
  EXPECT_EQ(cost("Conv2D", {image, filter}, attrs), kCost);
  EXPECT_EQ(cost("Conv2DBackpropInput", {sizes({2, 8, 8, 4}), filter, output}, attrs), kCost);
  EXPECT_EQ(cost("Conv2DBackpropFilter", {image, sizes({3, 3, 4, 6}), output}, attrs), kCost);
  EXPECT_EQ(cost("Conv2D", {image, floats({3, 3, 2, 6})}, attrs), kCost / 2);  // Two groups.
  EXPECT_EQ(cost("DepthwiseConv2dNative", {image, floats({3, 3, 4, 1})}, attrs), kCost / 6);
}

TEST(Cost, AFusedProductAddsItsEpilogue) {
  const EpilogueSpec bias_relu = {.bias = 2, .activation = Activation::kRelu};
  EXPECT_EQ(cost("_TiledMatMul", {floats({3, 5}), floats({80}), floats({7})},
                 with_epilogue({{"adj_x", false}, {"adj_y", false}}, bias_relu, {3, 7})),
            (2 * 3 * 5 * 7) + (2 * 3 * 7));
  const Attrs conv = conv_spec_attrs(padded_conv());
  constexpr int kDirect = 2 * (2 * 8 * 8) * (3 * 3 * 4 * 6);
  EXPECT_EQ(cost("_TiledConv2D", {floats({2, 8, 8, 4}), floats({576}), floats({6})},
                 with_epilogue(conv, bias_relu, {2, 8, 8, 6})),
            kDirect + (2 * 2 * 8 * 8 * 6));
  EXPECT_EQ(cost("_WinogradFilterGradient", {floats({2, 8, 8, 4}), floats({2, 8, 8, 6})}, conv),
            kDirect);
}

TEST(Cost, ElementwiseOpsGoByTheirFunctionAndTheBroadcastSize) {
  const TensorInfo x = floats({4, 5});
  EXPECT_EQ(cost("AddV2", {floats({4, 1}), floats({5})}), 20);
  EXPECT_EQ(cost("RealDiv", {x, x}), 3 * 20);
  EXPECT_EQ(cost("Tanh", {x}), 10 * 20);
  EXPECT_EQ(cost("Cast", {x}, {{"DstT", DType::kInt32}}), 20);
  EXPECT_EQ(cost("AddN", {x, x, x, x}), 3 * 20);
  EXPECT_EQ(cost("L2Loss", {x}), 2 * 20);
  EXPECT_EQ(cost("_FusedElementwise", {x, x},
                 {{FusedFormula::kName, formula({"Mul", "AddV2", "Tanh"})}, {"shape", x.shape}}),
            (1 + 1 + 10) * 20);
}

TEST(Cost, APoolReadsEachOfItsWindows) {
  const TensorInfo image = floats({2, 9, 9, 5});
  const TensorInfo pooled = floats({2, 4, 4, 5});
  Attrs attrs = window(2, "VALID");
  attrs.set("ksize", Ints{1, 3, 3, 1});
  constexpr int kCost = (2 * 4 * 4 * 5) * (3 * 3);
  EXPECT_EQ(cost("MaxPool", {image}, attrs), kCost);
  EXPECT_EQ(cost("MaxPoolGrad", {image, pooled, pooled}, attrs), kCost);
  EXPECT_EQ(cost("AvgPoolGrad", {sizes({2, 9, 9, 5}), pooled}, attrs), kCost);
}

TEST(Cost, SoftmaxAndNormalization) {
  const TensorInfo logits = floats({4, 5});
  EXPECT_EQ(cost("Softmax", {logits}), 14 * 20);
  EXPECT_EQ(cost("SoftmaxCrossEntropyWithLogits", {logits, logits}), 17 * 20);
  EXPECT_EQ(cost("SparseSoftmaxCrossEntropyWithLogits", {logits, unknown_ints({4})}), 14 * 20);
  const TensorInfo x = floats({1, 2, 5, 10});
  const TensorInfo v = floats({10});
  EXPECT_EQ(cost("FusedBatchNorm", {x, v, v, v, v}, {{"is_training", false}}), 2 * 100);
  EXPECT_EQ(cost("FusedBatchNorm", {x, v, v, v, v}), 8 * 100);
  EXPECT_EQ(cost("FusedBatchNormGrad", {x, x, v, v, v}), 10 * 100);
  EXPECT_EQ(cost("_ChannelDot", {x, v, x, v}), 4 * 100);
  EXPECT_EQ(cost("LRN", {x}, {{"depth_radius", 1}}), ((2 * 3) + 10) * 100);
  EXPECT_EQ(cost("LRNGrad", {x, x, x}, {{"depth_radius", 50}}), ((4 * 10) + 10) * 100);
}

TEST(Cost, TopKComparesEveryElementAndSortsTheBest) {
  EXPECT_EQ(cost("TopK", {floats({3, 100})}, {{"k", 8}}), (3 * 100) + (3 * 8 * 3));
  EXPECT_EQ(cost("TopK", {floats({3, 100})}, {{"k", 0}}), 3 * 100);
}

TEST(Cost, AShapeThatDependsOnDataCountsAsNothing) {
  const TensorInfo image = floats({2, 8, 8, 4});
  const TensorInfo list = unknown_ints({4});
  EXPECT_EQ(cost("TopKV2", {floats({3, 100}), unknown_ints({})}), 3 * 100);
  EXPECT_EQ(cost("MaxPoolV2", {image, list, list}, {{"padding", "SAME"}}), 0);
  EXPECT_EQ(cost("Conv2DBackpropFilter", {image, list, image}, window(1, "SAME")), 0);
  const TensorInfo unknown = floats(Shape::unknown());
  EXPECT_EQ(cost("BatchMatMulV2", {unknown, unknown}), 0);
  EXPECT_EQ(cost("Conv2D", {unknown, unknown}, window(1, "SAME")), 0);
  EXPECT_EQ(cost("Exp", {unknown}), 0);
}

TEST(FusedAttrs, AreEqualOnlyForEqualSettings) {
  const std::string conv = key_of(conv_spec_attrs(padded_conv()));
  EXPECT_EQ(key_of(conv_spec_attrs(padded_conv())), conv);
  ConvSpec other = padded_conv();
  other.shape.x.pad = 0;
  EXPECT_NE(key_of(conv_spec_attrs(other)), conv);
  EXPECT_NE(key_of(conv_spec_attrs({padded_conv().shape, {.winograd = true}})), conv);

  const auto leaky = [](float alpha) {
    return key_of(with_epilogue({}, {.activation = Activation::kLeakyRelu, .alpha = alpha}, {3}));
  };
  EXPECT_EQ(leaky(0.1F), leaky(0.1F));
  EXPECT_NE(leaky(0.1F), leaky(0.2F));
  EXPECT_NE(key_of(with_epilogue({}, {.scale = 2}, {3})),
            key_of(with_epilogue({}, {.bias = 2}, {3})));
}

TEST(FusedAttrs, DescribeThemselves) {
  EXPECT_EQ(description(conv_spec_attrs({padded_conv().shape, {.winograd = true}}), "conv"),
            "3x3,4->6,pad:1x1,winograd");
  EXPECT_EQ(
      description(with_epilogue({}, {.bias = 2, .activation = Activation::kRelu}, {3}), "epilogue"),
      "bias,relu");
  EXPECT_EQ(description(with_epilogue({}, {}, {3}), "epilogue"), "none");
  EXPECT_EQ(formula({"Mul", "AddV2", "LeakyRelu"})->describe(), "mul,add,leaky_relu");
  EXPECT_EQ(formula(std::vector<const char*>(15, "Neg"))->describe(),
            "neg,neg,neg,neg,neg,neg,neg,neg,neg,neg,neg,neg,+3");
}

}  // namespace
}  // namespace kiln
