#include "ops/math/fused_product.h"

#include <string>
#include <utility>

#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Activation = kernels::Epilogue::Activation;

// Follows a product's result from one op to the next, for as long as an epilogue can do the same.
class EpilogueMatcher {
 public:
  EpilogueMatcher(Rewriter& rewriter, const Instr& product)
      : rewriter_(rewriter), result_(product.outputs[0]), columns_(result_->shape()[-1]) {
    // A product that waits for a residual keeps its inputs alive, so they should not dwarf it.
    constexpr std::int64_t kMostInputPerOutput = 8;
    for (const Value* input : product.inputs) {
      const std::int64_t elements = input->invariant ? 0 : input->shape().num_elements();
      if (elements / kMostInputPerOutput > result_->shape().num_elements()) may_wait_ = false;
    }
  }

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

  void describe(std::vector<Value*>& inputs, Attrs& attrs) const {
    std::vector<std::int64_t> places;
    for (Value* value : {scale_, bias_, residual_, gate_}) {
      places.push_back(value != nullptr ? std::ssize(inputs) : 0);
      if (value != nullptr) inputs.push_back(value);
    }
    attrs.set("epilogue_inputs", places).set("activation", static_cast<int>(activation_));
    attrs.set("alpha", alpha_).set("shape", result_->shape());
  }

 private:
  bool keeps_rows(const Instr& next, const Value* value) const {
    if (!next.is("Reshape") && !next.is("Squeeze") && !next.is("ExpandDims")) return false;
    const Shape& shape = next.outputs[0]->shape();
    return next.inputs[0] == value && shape.rank() > 0 && shape[-1] == columns_;
  }

  bool absorb(const Instr& next, const Value* value) {
    if (gate_ != nullptr || next.outputs.size() != 1 ||
        next.outputs[0]->shape() != value->shape()) {
      return false;
    }
    const bool first = next.inputs[0] == value;
    Value* other = next.inputs.size() == 2 ? next.inputs[first ? 1 : 0] : nullptr;
    if (next.is("ReluGrad") && first && may_wait_ && other->shape() == value->shape()) {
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
    if (may_wait_ && other->shape() == value->shape()) residual_ = other;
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

  bool is_per_column(const Value* value) const {
    const std::int64_t elements = value->shape().num_elements();
    if (elements == 1) return columns_ == 1 || value->invariant;
    return elements == columns_ && value->shape()[-1] == columns_;
  }

  Value* per_column(Value* value) const {
    if (value->shape().num_elements() == columns_) return value;
    Value* scalar = rewriter_.add("Reshape", {value, rewriter_.ints({})});
    return rewriter_.add("BroadcastTo", {scalar, rewriter_.ints({columns_})});
  }

  // Whether `value` can be merged into `earlier` at no cost to a warm run. This is what folds an
  // inference batch norm into the bias before it.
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
  Value* result_;
  std::int64_t columns_;
  bool may_wait_ = true;
  Value* scale_ = nullptr;
  Value* bias_ = nullptr;
  Value* residual_ = nullptr;
  Value* gate_ = nullptr;
  Activation activation_ = Activation::kNone;
  float alpha_ = 0;
};

void infer_fused(InferContext& context) {
  context.add_output(DType::kFloat32, context.attrs().get_shape("shape"));
}

void infer_packed(InferContext& context) {
  context.add_output(DType::kFloat32, {context.attrs().get_int("floats")});
}

}  // namespace

ScratchBlock reserve_floats(PrepareContext& context, std::int64_t count) {
  return context.reserve_scratch(byte_size(DType::kFloat32, {count}));
}

void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type, Value* left,
                  Value* right, Attrs attrs, bool takes_epilogue) {
  EpilogueMatcher matcher(rewriter, product);
  if (takes_epilogue) matcher.follow();
  std::vector<Value*> inputs = {left, right};
  matcher.describe(inputs, attrs);
  rewriter.replace(matcher.result(), rewriter.add(type, inputs, std::move(attrs)));
}

OpDef fused_product_op(std::string_view type, PrepareFn prepare) {
  return {.name = std::string(type),
          .inputs = {input_list("T", "N", DTypeSet::of({DType::kFloat32}))},
          .traits = {.internal = true},
          .infer = infer_fused,
          .prepare = prepare,
          .gradient = kNoGradient};
}

OpDef packing_op(std::string_view type, PrepareFn prepare) {
  return {.name = std::string(type),
          .inputs = {input(DType::kFloat32)},
          .traits = {.packs_weights = true, .internal = true},
          .infer = infer_packed,
          .prepare = prepare,
          .gradient = kNoGradient};
}

OutputBinding::OutputBinding(const OpContext& context) {
  if (!context.op().traits.internal) return;  // A file may give any node any attribute.
  inputs_ = context.attrs().get_ints("epilogue_inputs");
  epilogue_.activation = static_cast<Activation>(context.attrs().get_int("activation"));
  epilogue_.alpha = context.attrs().get_float("alpha");
}

kernels::ProductOutput OutputBinding::bind(const RunContext& run) const {
  kernels::ProductOutput output = {run.output<float>(0), epilogue_};
  if (inputs_.empty()) return output;
  const auto input = [&](int place) {
    return inputs_[place] != 0 ? run.input<float>(static_cast<int>(inputs_[place])) : nullptr;
  };
  output.epilogue.scale = input(0);
  output.epilogue.bias = input(1);
  output.epilogue.residual = input(2);
  output.epilogue.gate = input(3);
  return output;
}

}  // namespace kiln
