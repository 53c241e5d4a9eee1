// Recognizes layer norm and RMS norm, and their gradients, by their formulas; see explorer.h. The
// ops that take their place are in layer_norm_ops.cc.
#include <ranges>
#include <utility>
#include <vector>

#include "ops/common/fused_product.h"
#include "ops/patterns/explorer.h"
#include "ops/patterns/patterns.h"

namespace kiln {
namespace {

struct Normalization {
  Polynomial inverse_deviation;
  Polynomial unit;  // The normalized x, before its scale and offset.
  bool centers;
  double epsilon;
};

// `result` is unit * factor + rest; or, if it is a gradient, the unit's gradient is the factor.
struct NormMatch {
  Value* result;
  Polynomial factor;
  Polynomial rest;
};

class NormFinder {
 public:
  NormFinder(Rewriter& rewriter, Value* x) : rewriter_(rewriter), x_(x), algebra_(x) {}

  // Says whether it replaced anything.
  bool replace_all() {
    Explorer explorer(rewriter_, algebra_, {.most_others = 4, .over_rows = true});
    explorer.explore([&](Value* value, const Polynomial& formula) {
      return find_normalization() &&
             (match_forward(value, formula) || match_backward(value, formula));
    });
    if (!norm_) return false;
    for (const auto& [sum, term] : explorer.column_sums()) {
      const std::optional<Polynomial> factor = algebra_.factor_of(term, norm_->unit);
      if (factor && term == *factor * norm_->unit) scale_gradients_.push_back({sum, *factor, {}});
    }
    for (const NormMatch& match : backward_ | std::views::reverse) replace_backward(match);
    for (const NormMatch& match : forward_ | std::views::reverse) replace_forward(match);
    return !forward_.empty() || !backward_.empty();
  }

 private:
  bool find_normalization() {
    for (int index = 0; !norm_ && index < std::ssize(algebra_.variables()); ++index) {
      if (algebra_.variables()[index].kind != Algebra::Kind::kRsqrt) continue;
      const Polynomial radicand = algebra_.variables()[index].argument;
      for (const bool centers : {true, false}) {
        const Polynomial centered = Algebra::x() - (centers ? algebra_.row_mean(Algebra::x()) : 0);
        const auto epsilon = (radicand - algebra_.row_mean(centered * centered)).constant();
        const Polynomial inverse = Polynomial::variable(index);
        if (epsilon) norm_ = {inverse, centered * inverse, centers, *epsilon};
      }
    }
    return norm_.has_value();
  }

  // The tensor, if the formula is just one with a value for each column.
  Value* as_columns(const Polynomial& formula) const {
    const std::optional<int> variable = formula.as_variable();
    if (!variable || !algebra_.is_other(*variable)) return nullptr;
    Value* value = algebra_.value_of(*variable);
    const Shape& shape = x_->shape();
    return spans_columns(value->shape(), shape, shape[-1]) ? value : nullptr;
  }

  // The search goes on until it has met the offset.
  bool match_forward(Value* value, const Polynomial& formula) {
    const std::optional<Polynomial> scale = algebra_.factor_of(formula, norm_->unit);
    if (!scale || (*scale != 1 && as_columns(*scale) == nullptr)) return false;
    const Polynomial offset = formula - (*scale * norm_->unit);
    if (offset != 0 && as_columns(offset) == nullptr) return false;
    forward_.push_back({value, *scale, offset});
    return offset != 0;
  }

  bool match_backward(Value* value, const Polynomial& formula) {
    const std::optional<Polynomial> h = algebra_.factor_of(formula, norm_->inverse_deviation);
    if (!h || h->constant()) return false;
    const Polynomial shift = norm_->centers ? algebra_.row_mean(*h) : 0;
    const Polynomial stretch = norm_->unit * algebra_.row_mean(*h * norm_->unit);
    const Polynomial rest = formula - ((*h - shift - stretch) * norm_->inverse_deviation);
    if (algebra_.depends_on_x(rest) || !algebra_.is_apart(rest, 0)) return false;
    backward_.push_back({value, *h, rest});
    return true;
  }

  bool can_replace(const NormMatch& match) const {
    return match.result->uses > 0 && algebra_.can_compute(match.factor) &&
           algebra_.can_compute(match.rest);
  }

  Attrs attrs_for(std::vector<Value*>& inputs, Value* scale) const {
    return {{"epsilon", norm_->epsilon},
            {"centers", norm_->centers},
            {"scale", append_input(inputs, scale)}};
  }

  void replace_forward(const NormMatch& match) {
    if (!can_replace(match)) return;
    std::vector<Value*> inputs = {x_};
    Attrs attrs = attrs_for(inputs, as_columns(match.factor));
    attrs.set("offset", append_input(inputs, as_columns(match.rest)));
    rewriter_.replace(match.result, rewriter_.add("_LayerNorm", inputs, std::move(attrs)));
  }

  void replace_backward(const NormMatch& match) {
    if (!can_replace(match)) return;
    // The unit's gradient is that of the result, times the scale.
    auto [scale, gradient] = split(match.factor.terms()[0], [&](int variable) {
      return as_columns(Polynomial::variable(variable)) != nullptr;
    });
    if (as_columns(scale) == nullptr) gradient = gradient * std::exchange(scale, 1);
    Value* given = algebra_.compute(rewriter_, gradient);
    if (given->shape() != x_->shape()) {
      given = rewriter_.add("BroadcastTo", {given, rewriter_.sizes(x_->shape().dims())});
    }
    std::vector<Value*> inputs = {x_, given};
    Attrs attrs = attrs_for(inputs, as_columns(scale));
    const auto of_scale =
        std::ranges::find_if(scale_gradients_, [&, &gradient = gradient](const auto& sum) {
          return sum.result->uses > 0 && sum.factor == gradient;
        });
    if (of_scale != scale_gradients_.end()) attrs.set("scale_shape", of_scale->result->shape());
    const std::vector<Value*> results = rewriter_.add_outputs("_LayerNormGrad", inputs, attrs);
    rewriter_.replace(match.result, algebra_.plus(rewriter_, results[0], match.rest));
    if (results.size() > 1) rewriter_.replace(of_scale->result, results[1]);
  }

  Rewriter& rewriter_;
  Value* x_;
  Algebra algebra_;
  std::optional<Normalization> norm_;
  std::vector<NormMatch> forward_;
  std::vector<NormMatch> backward_;
  std::vector<NormMatch> scale_gradients_;
};

// The first input of the op that makes `value`, leaving out numbers; or null.
Value* main_input(Rewriter& rewriter, const Value* value) {
  const Instr* instr = value != nullptr ? value->producer : nullptr;
  if (instr == nullptr || !is_open_to_rewrites(*instr) || instr->inputs.empty()) return nullptr;
  return instr->inputs[instr->inputs.size() == 2 && number_in(rewriter, instr->inputs[0]) ? 1 : 0];
}

}  // namespace

void recognize_layer_norm(Rewriter& rewriter, Instr& core) {
  constexpr int kFarthestMean = 4;  // In ops before the root.
  rewriter.follows_sizes();
  Value* value = core.inputs[0];
  if (!rewriter.optimizations().fuse_layer_norm || value->dtype() != DType::kFloat32 ||
      value->shape().rank() == 0 || value->shape()[-1] != 1) {
    return;
  }
  for (int distance = 0; distance < kFarthestMean; ++distance) {
    Value* input = main_input(rewriter, value);
    if (input == nullptr) return;
    if (!reduces_rows(rewriter, *value->producer)) {
      value = input;
      continue;
    }
    // What is squared is x, or x minus its mean.
    Value* squared = main_input(rewriter, input);
    if (squared == nullptr || input->shape().num_elements() == 0) return;
    const bool is_difference = squared->made_by("Sub") || squared->made_by("AddV2");
    for (Value* x : {is_difference ? main_input(rewriter, squared) : nullptr, squared}) {
      if (x != nullptr && x->uses > 1 && x->dtype() == DType::kFloat32 &&
          x->shape() == input->shape() && NormFinder(rewriter, x).replace_all()) {
        return;
      }
    }
    return;
  }
}

}  // namespace kiln
