#include "ops/common/fused_product.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/common/cost_rules.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Activation = kernels::Epilogue::Activation;

// A product that takes in a residual or a gate cannot run until that tensor is computed, and keeps
// its own inputs alive until then. That wastes memory if they are much larger than its result.
bool may_wait(Rewriter& rewriter, const Instr& product) {
  const SizeRule dwarfs = [](std::span<const Shape> shapes, std::span<const std::int64_t>) {
    constexpr std::int64_t kMostInputPerOutput = 8;
    return std::int64_t{shapes[0].num_elements() / kMostInputPerOutput > shapes[1].num_elements()};
  };
  return std::ranges::none_of(product.inputs, [&](const Value* input) {
    return !input->invariant &&
           rewriter.decide(dwarfs, {input->shape(), product.outputs[0]->shape()}) != 0;
  });
}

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
      const bool reshapes = next->is("Reshape") && next->inputs[0] == value;
      if (!reshapes && !absorb(*next, value)) break;
      value = next->outputs[0];
      if (!reshapes) result_ = value;
    }
  }

  // The last value that the epilogue computes.
  Value* result() const { return result_; }

  // Appends the epilogue's operands to the fused op's `inputs`, and says where they are.
  EpilogueSpec append_operands(std::vector<Value*>& inputs) const {
    const auto append = [&inputs](Value* operand) { return append_input(inputs, operand); };
    return {.scale = append(scale_),
            .bias = append(bias_),
            .residual = append(residual_),
            .activation = activation_,
            .alpha = alpha_,
            .gate = append(gate_),
            .slopes = append(slopes_)};
  }

 private:
  // Adds `next`, which reads `value`, to the epilogue if the epilogue's fixed order allows that.
  bool absorb(const Instr& next, const Value* value) {
    if (gate_ != nullptr || next.outputs.size() != 1 ||
        next.outputs[0]->shape() != value->shape()) {
      return false;
    }
    const bool first = next.inputs[0] == value;
    Value* other = next.inputs.size() == 2 ? next.inputs[first ? 1 : 0] : nullptr;
    if (next.is("ReluGrad") && first && other->shape() == value->shape() &&
        may_wait(rewriter_, product_)) {
      gate_ = other;
      return true;
    }
    if (activation_ != Activation::kNone) return false;
    if (other == nullptr) return activate(next);
    shape_ = value->shape();
    if (next.is("_Prelu") && first && is_per_column(other)) {
      activation_ = Activation::kLeakyRelu;
      slopes_ = per_column(other);
      return true;
    }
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
    if (other->shape() == value->shape() && may_wait(rewriter_, product_)) residual_ = other;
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
    return spans_columns(value->shape(), shape_, columns_);
  }

  // A value that is_per_column(), as a scalar or with all its numbers along its last axis.
  Value* flat(Value* value) const {
    if (value->shape().num_elements() == 1 || value->shape()[-1] == columns_) return value;
    return rewriter_.add("Reshape", {value, rewriter_.sizes({columns_})});
  }

  Value* per_column(Value* value) const {
    if (value->shape().num_elements() == columns_) return flat(value);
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
    if (bias_ != nullptr) bias_ = rewriter_.add("Mul", {bias_, flat(factor)});
    scale_ = scale_ != nullptr ? rewriter_.add("Mul", {scale_, flat(factor)}) : per_column(factor);
    return true;
  }

  bool shift(Value* term) {
    if (!is_per_column(term) || !merges(bias_, term)) return false;
    bias_ = bias_ != nullptr ? rewriter_.add("AddV2", {bias_, flat(term)}) : per_column(term);
    return true;
  }

  Rewriter& rewriter_;
  const Instr& product_;
  Value* result_;
  std::int64_t columns_;
  Shape shape_;  // What the result has been reshaped to, at the op that is being looked at.
  Value* scale_ = nullptr;
  Value* bias_ = nullptr;
  Value* residual_ = nullptr;
  Value* gate_ = nullptr;
  Value* slopes_ = nullptr;
  Activation activation_ = Activation::kNone;
  float alpha_ = 0;
};

std::optional<EpilogueSpec::Spread> spread_of(const Shape& operand, const Shape& result,
                                              std::int64_t columns) {
  using enum EpilogueSpec::Spread;
  if (operand.num_elements() == 1) return kOne;
  if (operand.num_elements() == result.num_elements()) return kEachElement;
  if (spans_columns(operand, result, columns)) return kEachColumn;
  Shape rows = result;
  rows.set(-1, 1);
  return result[-1] == columns && operand == rows ? std::optional(kEachRow) : std::nullopt;
}

void infer_fused_product(InferContext& context) {
  context.add_output(DType::kFloat32, context.attrs().get_shape("shape"));
}

void infer_packed(InferContext& context) {
  context.add_output(DType::kFloat32, {context.attrs().get_int("floats")});
}

}  // namespace

int append_input(std::vector<Value*>& inputs, Value* operand) {
  if (operand == nullptr) return EpilogueSpec::kAbsent;
  inputs.push_back(operand);
  return static_cast<int>(inputs.size()) - 1;
}

bool spans_columns(const Shape& operand, const Shape& shape, std::int64_t columns) {
  if (operand.num_elements() != columns || operand.rank() > shape.rank()) return false;
  bool has_begun = false;
  for (int axis = -operand.rank(); axis < 0; ++axis) {
    has_begun |= operand[axis] != 1;
    if (has_begun && operand[axis] != shape[axis]) return false;
  }
  return true;
}

void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type,
                  std::vector<Value*> inputs, Attrs attrs, WithEpilogue with_epilogue) {
  EpilogueMatcher matcher(rewriter, product);
  if (with_epilogue != WithEpilogue::kNo) matcher.follow();
  if (with_epilogue == WithEpilogue::kAny) attrs.set("row", Shape{product.outputs[0]->shape()[-1]});
  set_fused_result(attrs, matcher.append_operands(inputs), matcher.result()->shape());
  rewriter.replace(matcher.result(), rewriter.add(type, inputs, std::move(attrs)));
}

Instr* product_open_to_chain(const Value& value) {
  if (const Instr* reshape = value.made_by("Reshape")) {
    return reshape->inputs[0]->uses == 1 ? product_open_to_chain(*reshape->inputs[0]) : nullptr;
  }
  Instr* product = value.producer;
  const bool is_open = product != nullptr && is_open_to_rewrites(*product) &&
                       product->op->traits.internal && product->attrs->has("row") &&
                       !epilogue_of(*product->attrs).chain;
  return is_open ? product : nullptr;
}

bool append_chain(Rewriter& rewriter, ChainAfterProduct chain) {
  const Instr& product = *product_open_to_chain(*chain.product);
  const Shape& shape = chain.result->shape();
  EpilogueSpec epilogue = epilogue_of(*product.attrs);
  std::vector<Value*> inputs = product.inputs;
  std::vector<int> places;
  for (Value* operand : chain.operands) {
    const auto spread = spread_of(operand->shape(), shape, product.attrs->get_shape("row")[0]);
    if (!spread || (operand->producer != nullptr && !may_wait(rewriter, product))) return false;
    epilogue.spreads.push_back(*spread);
    places.push_back(append_input(inputs, operand));
  }
  epilogue.chain = std::make_shared<ChainAttr>(std::move(chain.steps), std::move(chain.types),
                                               std::move(places));
  epilogue.chain_cost = chain.cost;
  Attrs attrs = *product.attrs;
  set_fused_result(attrs, epilogue, shape);
  Value* fused = rewriter.add(product.op->name, inputs, std::move(attrs));
  // A profile should name the product, which takes the time.
  if (fused->producer != nullptr) fused->producer->origin = product.origin;
  rewriter.replace(chain.result, fused);
  return true;
}

OpDef fused_product_op(std::string_view type, PrepareFn prepare, CostFn cost) {
  return {.name = std::string(type),
          .inputs = {mixed_list("T", kNumbersAndBool)},
          .traits = {.internal = true},
          .infer = infer_fused_product,
          .prepare = prepare,
          .cost = cost,
          .gradient = kNoGradient};
}

double epilogue_cost(const SizedContext& context) {
  return epilogue_of(context.attrs()).cost() * known_elements(context.output_shape(0));
}

OpDef packing_op(std::string_view type, PrepareFn prepare) {
  return {.name = std::string(type),
          .inputs = {input(DType::kFloat32)},
          .traits = {.packs_weights = true, .internal = true},
          .infer = infer_packed,
          .prepare = prepare,
          .gradient = kNoGradient};
}

}  // namespace kiln
