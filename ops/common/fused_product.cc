#include "ops/common/fused_product.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ops/common/cost_rules.h"
#include "runtime/op/key.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Activation = kernels::Epilogue::Activation;

// The attribute "epilogue" of a fused product.
struct EpilogueAttr : AttrObject {
  static constexpr const char* kName = "epilogue";

  explicit EpilogueAttr(const EpilogueSpec& spec) : spec(spec) {}

  // The names of the operations that it applies, in order.
  std::vector<const char*> operations() const {
    std::vector<const char*> names;
    if (spec.scale != EpilogueSpec::kAbsent) names.push_back("scale");
    if (spec.bias != EpilogueSpec::kAbsent) names.push_back("bias");
    if (spec.residual != EpilogueSpec::kAbsent) names.push_back("residual");
    if (spec.activation == Activation::kRelu) names.push_back("relu");
    if (spec.activation == Activation::kRelu6) names.push_back("relu6");
    if (spec.activation == Activation::kLeakyRelu) names.push_back("leaky_relu");
    if (spec.gate != EpilogueSpec::kAbsent) names.push_back("relu_grad");
    return names;
  }

  void append_key(std::string& key) const override {
    for (const int field : {spec.scale, spec.bias, spec.residual, static_cast<int>(spec.activation),
                            std::bit_cast<int>(spec.alpha), spec.gate}) {
      kiln::append_key(key, field);
    }
  }
  std::size_t bytes() const override { return sizeof(*this); }
  std::string describe() const override {
    const std::vector<const char*> names = operations();
    return names.empty() ? "none" : absl::StrJoin(names, ",");
  }

  EpilogueSpec spec;
};

// Follows a product's result from one op to the next, for as long as an epilogue can do the same.
class EpilogueMatcher {
 public:
  EpilogueMatcher(Rewriter& rewriter, const Instr& product)
      : rewriter_(rewriter),
        product_(product),
        result_(product.outputs[0]),
        columns_(result_->shape()[-1]) {}

  void follow() {
    Value* value = result_;
    while (const Instr* next = rewriter_.sole_consumer(value)) {
      const bool reshapes = keeps_rows(*next, value);
      if (!reshapes && !absorb(*next, value)) break;
      value = next->outputs[0];
      if (!reshapes) result_ = value;
    }
  }

  // The last value that the epilogue computes.
  Value* result() const { return result_; }

  // Appends the epilogue's operands to the fused op's `inputs`, and says where they are.
  EpilogueSpec append_operands(std::vector<Value*>& inputs) const {
    const auto append = [&inputs](Value* operand) {
      if (operand == nullptr) return EpilogueSpec::kAbsent;
      inputs.push_back(operand);
      return static_cast<int>(inputs.size()) - 1;
    };
    return {.scale = append(scale_),
            .bias = append(bias_),
            .residual = append(residual_),
            .activation = activation_,
            .alpha = alpha_,
            .gate = append(gate_)};
  }

 private:
  // A product that takes in a residual or a gate cannot run until that tensor is computed, and
  // keeps its own inputs alive until then. That wastes memory if they are much larger than its
  // result.
  bool may_wait() const {
    const SizeRule dwarfs = [](std::span<const Shape> shapes, std::span<const std::int64_t>) {
      constexpr std::int64_t kMostInputPerOutput = 8;
      return std::int64_t{shapes[0].num_elements() / kMostInputPerOutput >
                          shapes[1].num_elements()};
    };
    return std::ranges::none_of(product_.inputs, [&](const Value* input) {
      return !input->invariant && rewriter_.decide(dwarfs, {input->shape(), result_->shape()}) != 0;
    });
  }

  // Whether `next` only reshapes `value`, and leaves every element in its column.
  bool keeps_rows(const Instr& next, const Value* value) const {
    if (!next.is("Reshape") && !next.is("Squeeze") && !next.is("ExpandDims")) return false;
    const Shape& shape = next.outputs[0]->shape();
    return next.inputs[0] == value && shape.rank() > 0 && shape[-1] == columns_;
  }

  // Adds `next`, which reads `value`, to the epilogue if the epilogue's fixed order allows that.
  bool absorb(const Instr& next, const Value* value) {
    if (gate_ != nullptr || next.outputs.size() != 1 ||
        next.outputs[0]->shape() != value->shape()) {
      return false;
    }
    const bool first = next.inputs[0] == value;
    Value* other = next.inputs.size() == 2 ? next.inputs[first ? 1 : 0] : nullptr;
    if (next.is("ReluGrad") && first && other->shape() == value->shape() && may_wait()) {
      gate_ = other;
      return true;
    }
    if (activation_ != Activation::kNone) return false;
    if (other == nullptr) return activate(next);
    if (residual_ != nullptr) return false;
    if (next.is("Mul")) return multiply(other);
    if (next.is("Sub") && first && other->invariant && is_per_column(other)) {
      return shift(rewriter_.add("Neg", {other}));
    }
    const bool adds =
        next.is("Add") || next.is("AddV2") || next.is("AddN") || (first && next.is("BiasAddV1")) ||
        (first && next.is("BiasAdd") && next.attrs->get_string("data_format") == "NHWC");
    if (!adds) return false;
    if (shift(other)) return true;
    if (other->shape() == value->shape() && may_wait()) residual_ = other;
    return residual_ != nullptr;
  }

  bool activate(const Instr& next) {
    if (next.is("Relu")) activation_ = Activation::kRelu;
    if (next.is("Relu6")) activation_ = Activation::kRelu6;
    if (next.is("LeakyRelu")) {
      activation_ = Activation::kLeakyRelu;
      alpha_ = next.attrs->get_float("alpha");
    }
    return activation_ != Activation::kNone;
  }

  // Whether `value` has one number for each column, or is a scalar that costs a warm run nothing to
  // spread over the columns.
  bool is_per_column(const Value* value) const {
    const std::int64_t elements = value->shape().num_elements();
    if (elements == 1) return columns_ == 1 || value->invariant;
    return elements == columns_ && value->shape()[-1] == columns_;
  }

  Value* per_column(Value* value) const {
    if (value->shape().num_elements() == columns_) return value;
    Value* scalar = rewriter_.add("Reshape", {value, rewriter_.ints({})});
    return rewriter_.add("BroadcastTo", {scalar, rewriter_.sizes({columns_})});
  }

  // Whether `value` can be combined with the `earlier` scale or bias at no cost to a warm run. So
  // (x + b) * s becomes x * s + b * s, which folds an inference batch norm into the bias before it.
  static bool merges(const Value* earlier, const Value* value) {
    return earlier == nullptr || (earlier->invariant && value->invariant);
  }

  bool multiply(Value* factor) {
    if (!is_per_column(factor) || !merges(scale_, factor) || !merges(bias_, factor)) return false;
    if (bias_ != nullptr) bias_ = rewriter_.add("Mul", {bias_, factor});
    scale_ = scale_ != nullptr ? rewriter_.add("Mul", {scale_, factor}) : per_column(factor);
    return true;
  }

  bool shift(Value* term) {
    if (!is_per_column(term) || !merges(bias_, term)) return false;
    bias_ = bias_ != nullptr ? rewriter_.add("AddV2", {bias_, term}) : per_column(term);
    return true;
  }

  Rewriter& rewriter_;
  const Instr& product_;
  Value* result_;
  std::int64_t columns_;
  Value* scale_ = nullptr;
  Value* bias_ = nullptr;
  Value* residual_ = nullptr;
  Value* gate_ = nullptr;
  Activation activation_ = Activation::kNone;
  float alpha_ = 0;
};

void infer_fused_product(InferContext& context) {
  context.add_output(DType::kFloat32, context.attrs().get_shape("shape"));
}

void infer_packed(InferContext& context) {
  context.add_output(DType::kFloat32, {context.attrs().get_int("floats")});
}

}  // namespace

void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type, Value* left,
                  Value* right, Attrs attrs, WithEpilogue with_epilogue) {
  EpilogueMatcher matcher(rewriter, product);
  if (with_epilogue == WithEpilogue::kYes) matcher.follow();
  std::vector<Value*> inputs = {left, right};
  set_fused_result(attrs, matcher.append_operands(inputs), matcher.result()->shape());
  rewriter.replace(matcher.result(), rewriter.add(type, inputs, std::move(attrs)));
}

OpDef fused_product_op(std::string_view type, PrepareFn prepare, CostFn cost) {
  return {.name = std::string(type),
          .inputs = {input_list("T", "N", DTypeSet::of({DType::kFloat32}))},
          .traits = {.internal = true},
          .infer = infer_fused_product,
          .prepare = prepare,
          .cost = cost,
          .gradient = kNoGradient};
}

double epilogue_cost(const SizedContext& context) {
  const auto epilogue = context.attrs().get_object<EpilogueAttr>(EpilogueAttr::kName);
  return static_cast<double>(epilogue->operations().size()) *
         known_elements(context.output_shape(0));
}

OpDef packing_op(std::string_view type, PrepareFn prepare) {
  return {.name = std::string(type),
          .inputs = {input(DType::kFloat32)},
          .traits = {.packs_weights = true, .internal = true},
          .infer = infer_packed,
          .prepare = prepare,
          .gradient = kNoGradient};
}

void set_fused_result(Attrs& attrs, const EpilogueSpec& epilogue, const Shape& shape) {
  attrs.set(EpilogueAttr::kName, std::make_shared<EpilogueAttr>(epilogue)).set("shape", shape);
}

OutputBinding::OutputBinding(const OpContext& context) {
  // A graph's own MatMul has no epilogue, even if a file gave it an attribute of that name.
  if (!context.op().traits.internal) return;
  epilogue_ = context.attrs().get_object<EpilogueAttr>(EpilogueAttr::kName)->spec;
}

kernels::ProductOutput OutputBinding::bind(const RunContext& run) const {
  const auto operand = [&run](int input) {
    return input == EpilogueSpec::kAbsent ? nullptr : run.input<float>(input);
  };
  return {.data = run.output<float>(0),
          .epilogue = {.scale = operand(epilogue_.scale),
                       .bias = operand(epilogue_.bias),
                       .residual = operand(epilogue_.residual),
                       .activation = epilogue_.activation,
                       .alpha = epilogue_.alpha,
                       .gate = operand(epilogue_.gate)}};
}

}  // namespace kiln
