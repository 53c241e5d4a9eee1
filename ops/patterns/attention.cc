// Recognizes attention around a Softmax. With ' for a transpose, and g for a gradient:
//
//   logits  = adjust(Q K')            g_weights = adjust(g_result V')
//   P       = softmax(logits)         g_logits  = adjust((g_weights - sum(g_weights P)) P)
//   weights = adjust(P)               g_Q = g_logits K     g_K = g_logits' Q
//   result  = weights V               g_V = weights' g_result
//
// Each `adjust` is any run of elementwise ops, such as a scale, a mask or dropout. A product may be
// written transposed, as Einsum leaves some. Nothing is fused if any other op reads the scores.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ops/common/chain_attr.h"
#include "ops/common/fused_product.h"
#include "ops/kernels/attention.h"
#include "ops/kernels/isa.h"
#include "ops/patterns/attention_attrs.h"
#include "ops/patterns/explorer.h"
#include "ops/patterns/matrix_views.h"
#include "ops/patterns/patterns.h"

namespace kiln {
namespace {

using kernels::ElementwiseKernels;
using kernels::ScoreStage;

// Longer runs of ops are not looked at.
constexpr int kLongestAdjustment = 8;

struct ScoreOp {
  const char* type;
  kernels::Loop ElementwiseKernels::* loop;
};

constexpr ScoreOp kScoreOps[] = {
    {"Mul", &ElementwiseKernels::mul},         {"RealDiv", &ElementwiseKernels::div},
    {"Div", &ElementwiseKernels::div},         {"AddV2", &ElementwiseKernels::add},
    {"Add", &ElementwiseKernels::add},         {"Sub", &ElementwiseKernels::sub},
    {"Maximum", &ElementwiseKernels::maximum}, {"Minimum", &ElementwiseKernels::minimum},
    {"Tanh", &ElementwiseKernels::tanh},       {"SelectV2", &ElementwiseKernels::select}};

const ScoreOp* as_score_op(const Instr& instr) {
  const auto* found =
      std::ranges::find_if(kScoreOps, [&](const ScoreOp& op) { return instr.is(op.type); });
  return found != std::end(kScoreOps) && is_open_to_rewrites(instr) ? found : nullptr;
}

// An op that adjusts the scores in one of its inputs.
struct Adjustment {
  const Instr* instr;
  const Value* scores;
};
using Adjustments = std::vector<Adjustment>;

// Scores that are adjust(rows * columns').
struct ScoreSource {
  MatrixView rows;
  MatrixView columns;
  Adjustments adjustments;
};

// A product of the scores, or of their transpose, and `other`.
struct ScoreUse {
  MatrixView other;
  Oriented result;
};

// What becomes of some scores: adjust(scores) * other, and adjust(scores)' * other.
struct ScoreUses {
  Adjustments adjustments;
  std::optional<ScoreUse> plain;
  std::optional<ScoreUse> transposed;
};

class AttentionFinder {
 public:
  explicit AttentionFinder(Rewriter& rewriter) : rewriter_(rewriter) {}

  // The scores must have no more than `uses` readers, and what lies before them only one.
  std::optional<ScoreSource> source(Oriented scores, int uses = 1, int distance = 0) {
    const Instr* instr = scores.value->producer;
    if (instr == nullptr || scores.value->uses > uses || distance > kLongestAdjustment) return {};
    if (is_plain_product(*instr)) {
      ScoreSource found = {source_of(rewriter_, factor_of(*instr, 0)),
                           source_of(rewriter_, factor_of(*instr, 1).flipped()),
                           {}};
      if (scores.transposed) std::swap(found.rows, found.columns);
      return found;
    }
    const bool flips = transposes_matrices(rewriter_, *instr);
    if (flips || keeps_matrices(*instr)) {
      return source({instr->inputs[0], scores.transposed != flips}, 1, distance + 1);
    }
    if (scores.transposed || as_score_op(*instr) == nullptr) return {};
    for (Value* input : instr->inputs) {
      if (input->shape() != scores.value->shape() || input->dtype() != DType::kFloat32) continue;
      if (std::optional<ScoreSource> found = source({input}, 1, distance + 1)) {
        found->adjustments.push_back({instr, input});
        return found;
      }
    }
    return {};
  }

  // `readers` are those of the scores that must be accounted for.
  std::optional<ScoreUses> uses(Value* scores, std::vector<Instr*> readers) {
    ScoreUses found;
    for (int distance = 0; readers.size() == 1 && distance < kLongestAdjustment; ++distance) {
      const Instr& next = *readers[0];
      const bool adjusts = as_score_op(next) != nullptr &&
                           std::ranges::count(next.inputs, scores) == 1 &&
                           next.outputs[0]->shape() == scores->shape();
      if (!adjusts && !keeps_matrices(next)) break;
      if (adjusts) found.adjustments.push_back({&next, scores});
      scores = next.outputs[0];
      readers = readers_of(scores);
    }
    return find_products({scores}, readers, found, 0) ? std::optional(found) : std::nullopt;
  }

  std::vector<Instr*> readers_of(const Value* value) const { return rewriter_.consumers(value); }

  // If the graph has the gradient of this softmax, takes its two ops out of `readers`, and returns
  // the gradient of the softmax's result and that of its logits.
  std::optional<std::pair<Value*, Value*>> take_gradient(Value* softmax,
                                                         std::vector<Instr*>& readers) {
    for (const Instr* outer : readers) {
      const Value* difference = times(outer, softmax);
      const Instr* sub =
          difference != nullptr && difference->uses == 1 ? difference->made_by("Sub") : nullptr;
      if (sub == nullptr || sub->inputs[0]->shape() != softmax->shape()) continue;
      Shape row_shape = softmax->shape();
      row_shape.set(-1, 1);
      const Value* total = sub->inputs[1];
      const Instr* sum =
          total->uses == 1 && total->shape() == row_shape ? total->made_by("Sum") : nullptr;
      if (sum == nullptr || !reduces_rows(rewriter_, *sum) || sum->inputs[0]->uses != 1) continue;
      const Instr* inner = sum->inputs[0]->producer;
      if (times(inner, softmax) != sub->inputs[0]) continue;
      const std::pair gradients(sub->inputs[0], outer->outputs[0]);
      std::erase_if(readers,
                    [=](const Instr* reader) { return reader == inner || reader == outer; });
      return gradients;
    }
    return std::nullopt;
  }

 private:
  // The other factor, if the op is a Mul of `factor`.
  static Value* times(const Instr* instr, const Value* factor) {
    if (instr == nullptr || !is_open_to_rewrites(*instr) || !instr->is("Mul")) return nullptr;
    if (instr->inputs[0] == factor) return instr->inputs[1];
    return instr->inputs[1] == factor ? instr->inputs[0] : nullptr;
  }

  bool find_products(Oriented scores, const std::vector<Instr*>& readers, ScoreUses& found,
                     int distance) {
    return distance < kLongestAdjustment &&
           std::ranges::all_of(
               readers,
               [&](const Instr* reader) {
                 if (is_plain_product(*reader)) return note_product(*reader, scores, found);
                 const bool flips = transposes_matrices(rewriter_, *reader);
                 if (!flips && !keeps_matrices(*reader)) return false;
                 Value* next = reader->outputs[0];
                 return find_products({next, scores.transposed != flips}, readers_of(next), found,
                                      distance + 1);
               });
  }

  // With the scores S on the right, A S is (S' A')'.
  bool note_product(const Instr& product, Oriented scores, ScoreUses& found) {
    const int side = product.inputs[0] == scores.value ? 0 : 1;
    const bool is_right = side == 1;
    const Oriented other = factor_of(product, 1 - side);
    const bool is_transposed =
        (scores.transposed != factor_of(product, side).transposed) != is_right;
    std::optional<ScoreUse>& use = is_transposed ? found.transposed : found.plain;
    if (use || other.value == scores.value) return false;
    use = {source_of(rewriter_, is_right ? other.flipped() : other),
           {product.outputs[0], is_right}};
    return true;
  }

  Rewriter& rewriter_;
};

// Collects the inputs, attributes and outputs of one of the two fused ops.
class AttentionBuilder {
 public:
  AttentionBuilder(Rewriter& rewriter, std::initializer_list<MatrixView> views)
      : rewriter_(rewriter) {
    for (MatrixView view : views) {
      if (!view.has_contiguous_rows()) {
        view.tensor = rewriter.add("Transpose", {view.tensor, rewriter.ints(view.order)});
        std::ranges::sort(view.order);
      }
      attrs_.set(attention_attrs::input_order(append_input(inputs_, view.tensor)), view.order);
    }
  }

  void add_chain(ScoreStage stage, const Adjustments& adjustments) {
    if (adjustments.empty()) return;
    int operand_count = 0;
    for (const Adjustment& step : adjustments)
      operand_count += static_cast<int>(step.instr->inputs.size()) - 1;
    std::vector<kernels::Chain::Step> steps;
    std::vector<const char*> types;
    std::vector<int> operands;
    for (const auto& [instr, scores] : adjustments) {
      const ScoreOp& op = *as_score_op(*instr);
      kernels::Chain::Step step = {kernels::table<ElementwiseKernels>().*op.loop};
      for (Value* input : instr->inputs) {
        const int latest = steps.empty() ? 0 : operand_count + static_cast<int>(steps.size());
        if (input != scores) operands.push_back(add_operand(input, scores->shape()));
        step.operands[step.arity++] = input == scores ? latest : static_cast<int>(operands.size());
      }
      steps.push_back(step);
      types.push_back(op.type);
    }
    attrs_.set(
        attention_attrs::kChains[static_cast<int>(stage)],
        std::make_shared<ChainAttr>(std::move(steps), std::move(types), std::move(operands)));
  }

  // An output that takes the place of a product; or, without one, that is laid out as `like`.
  void add_output(const std::optional<ScoreUse>& use, int like) {
    const int index = static_cast<int>(outputs_.size());
    Output& output = outputs_.emplace_back();
    Shape shape = inputs_[like]->shape();
    std::vector<std::int64_t> order = attrs_.get_ints(attention_attrs::input_order(like));
    if (use) {
      const MatrixView view = destination_of(rewriter_, use->result);
      output.replaces = view.tensor;
      shape = view.tensor->shape();
      order = view.order;
      if (!view.has_contiguous_rows()) {
        output.transposition.resize(order.size());
        for (int axis = 0; axis < shape.rank(); ++axis) {
          shape.set(axis, view.tensor->shape()[static_cast<int>(view.order[axis])]);
          output.transposition[view.order[axis]] = axis;
        }
        std::ranges::sort(order);
      }
    }
    attrs_.set(attention_attrs::output_shape(index), shape)
        .set(attention_attrs::output_order(index), order);
  }

  void add_op(const char* type) { results_ = rewriter_.add_outputs(type, inputs_, attrs_); }

  void replace_products() {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [replaces, transposition] = outputs_[i];
      if (replaces == nullptr) continue;
      rewriter_.replace(
          replaces, transposition.empty()
                        ? results_[i]
                        : rewriter_.add("Transpose", {results_[i], rewriter_.ints(transposition)}));
    }
  }

 private:
  struct Output {
    Value* replaces = nullptr;
    std::vector<std::int64_t> transposition;  // What is still to be done to the op's output.
  };

  // A mask is not spread out over the scores first.
  int add_operand(Value* operand, const Shape& scores) {
    if (const Instr* broadcast = operand->made_by("BroadcastTo")) operand = broadcast->inputs[0];
    if (const Instr* fill = operand->made_by("Fill")) operand = fill->inputs[1];
    const int index = append_input(inputs_, operand);
    if (operand->shape().num_elements() != 1)
      attrs_.set(attention_attrs::scores_shape(index), scores);
    return index;
  }

  Rewriter& rewriter_;
  std::vector<Value*> inputs_;
  Attrs attrs_;
  std::vector<Output> outputs_;
  std::vector<Value*> results_;
};

std::vector<const Value*> operands_of(std::initializer_list<const Adjustments*> chains) {
  std::vector<const Value*> operands;
  for (const Adjustments* chain : chains) {
    for (const auto& [instr, scores] : *chain) {
      std::ranges::remove_copy(instr->inputs, std::back_inserter(operands), scores);
    }
  }
  return operands;
}

// The backward half, if it belongs to the forward one.
struct AttentionGradient {
  ScoreSource of_weights;
  ScoreUses of_logits;

  bool fits(const ScoreSource& logits, const ScoreUses& weights) const {
    const auto reads = [](const std::optional<ScoreUse>& use, const MatrixView& view) {
      return !use || use->other == view;
    };
    // An operand that only the gradient has might depend on one of the fused op's outputs.
    const std::vector<const Value*> known =
        operands_of({&logits.adjustments, &weights.adjustments});
    const auto is_known = [&](const Value* operand) {
      return operand->from_constants || operand->producer == nullptr ||
             std::ranges::count(known, operand) > 0;
    };
    const std::vector<const Value*> own =
        operands_of({&of_weights.adjustments, &of_logits.adjustments});
    return reads(weights.plain, of_weights.columns) && reads(weights.transposed, of_weights.rows) &&
           reads(of_logits.plain, logits.columns) && reads(of_logits.transposed, logits.rows) &&
           std::ssize(own) <= kernels::Chain::kMaxOperands && std::ranges::all_of(own, is_known);
  }
};

}  // namespace

void recognize_attention(Rewriter& rewriter, Instr& softmax) {
  rewriter.follows_sizes();
  Value* probabilities = softmax.outputs[0];
  if (!rewriter.optimizations().fuse_attention || probabilities->dtype() != DType::kFloat32) return;
  AttentionFinder finder(rewriter);
  Value* scores = softmax.inputs[0];
  // Early versions of TensorFlow flatten all but the last axis around a Softmax.
  const Instr* flatten = scores->uses == 1 ? scores->made_by("Reshape") : nullptr;
  const Instr* restore = flatten != nullptr ? rewriter.sole_consumer(probabilities) : nullptr;
  if (restore != nullptr && restore->is("Reshape") &&
      restore->outputs[0]->shape() == flatten->inputs[0]->shape() &&
      restore->outputs[0]->shape().rank() > 0 &&
      restore->outputs[0]->shape()[-1] == scores->shape()[-1]) {
    scores = flatten->inputs[0];
    probabilities = restore->outputs[0];
  }
  const std::optional<ScoreSource> logits = finder.source({scores});
  if (!logits) return;
  std::vector<Instr*> readers = finder.readers_of(probabilities);
  const auto gradients = finder.take_gradient(probabilities, readers);
  const std::optional<ScoreUses> weights = finder.uses(probabilities, readers);
  if (!weights || !weights->plain || (weights->transposed && !gradients) ||
      std::ssize(operands_of({&logits->adjustments, &weights->adjustments})) >
          kernels::Chain::kMaxOperands) {
    return;
  }
  // Without heads, and with keys that are weights, it is two dense layers.
  if (logits->columns.tensor->invariant || weights->plain->other.tensor->invariant) return;

  std::optional<AttentionGradient> gradient;
  if (gradients) {
    const auto of_weights = finder.source({gradients->first}, /*uses=*/2);
    const auto of_logits = finder.uses(gradients->second, finder.readers_of(gradients->second));
    if (!of_weights || !of_logits) return;
    gradient = {*of_weights, *of_logits};
    if (!gradient->fits(*logits, *weights)) return;
  }

  const auto begin = [&](std::initializer_list<MatrixView> views) {
    AttentionBuilder builder(rewriter, views);
    builder.add_chain(ScoreStage::kLogits, logits->adjustments);
    builder.add_chain(ScoreStage::kWeights, weights->adjustments);
    return builder;
  };
  AttentionBuilder forward = begin({logits->rows, logits->columns, weights->plain->other});
  forward.add_output(weights->plain, 0);
  forward.add_op("_Attention");
  if (gradient) {
    AttentionBuilder backward =
        begin({logits->rows, logits->columns, weights->plain->other, gradient->of_weights.rows});
    backward.add_chain(ScoreStage::kWeightsGradient, gradient->of_weights.adjustments);
    backward.add_chain(ScoreStage::kLogitsGradient, gradient->of_logits.adjustments);
    backward.add_output(gradient->of_logits.plain, 0);
    backward.add_output(gradient->of_logits.transposed, 1);
    backward.add_output(weights->transposed, 2);
    backward.add_op("_AttentionGrad");
    backward.replace_products();
  }
  forward.replace_products();
}

}  // namespace kiln
