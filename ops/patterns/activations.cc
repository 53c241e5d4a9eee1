// Recognizes GELU, swish, hard swish and PReLU by their formulas; see explorer.h. The ops that take
// their place are in ops/math/fused_activations.cc.
#include <algorithm>
#include <numbers>
#include <ranges>
#include <utility>
#include <vector>

#include "ops/kernels/loops/elementwise.h"
#include "ops/patterns/explorer.h"
#include "ops/patterns/patterns.h"

namespace kiln {
namespace {

// x * gate, where the gate is a smooth step from 0 to 1.
struct GatedActivation {
  const char* type;
  const char* gradient_type;
  Attrs attrs;
  Polynomial value;
  Polynomial slope;
};

// The activation whose gate is made of this tanh or erf, if there is one.
std::optional<GatedActivation> activation_of(Algebra& algebra, std::size_t variable) {
  const Algebra::Variable function = algebra.variables()[variable];  // A copy: the list grows.
  const Polynomial x = Algebra::x();
  const Polynomial& u = function.argument;
  if (function.kind == Algebra::Kind::kErf && u == x * (1 / std::numbers::sqrt2)) {
    const Polynomial gate = (1 + algebra.erf(u)) * 0.5;
    const Polynomial density =
        algebra.exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return GatedActivation{"_Gelu", "_GeluGrad", {}, x * gate, gate + (x * density)};
  }
  if (function.kind != Algebra::Kind::kTanh || u.terms().empty()) return std::nullopt;
  const Polynomial gate = algebra.sigmoid(u * 2);
  const auto slope = [&](const Polynomial& slope_of_u) {
    return gate + (x * gate * (1 - gate) * slope_of_u * 2);
  };
  const Polynomial square = x * x * kernels::kGeluCubic;
  if (u == x * (1 + square) * kernels::kGeluScale) {
    const Polynomial slope_of_u = (1 + (square * 3)) * kernels::kGeluScale;
    return GatedActivation{"_TanhGelu", "_TanhGeluGrad", {}, x * gate, slope(slope_of_u)};
  }
  const double factor = u.terms()[0].coefficient;
  if (u != x * factor) return std::nullopt;
  return GatedActivation{"_Swish", "_SwishGrad", {{"beta", 2 * factor}}, x * gate, slope(factor)};
}

// `result` is the op of x, or of `operand` and x, plus `rest`.
struct ActivationMatch {
  Value* result;
  const char* type;
  Attrs attrs{};
  std::optional<Polynomial> operand{};
  bool operand_is_first = true;
  Polynomial rest{};
};

class ActivationFinder {
 public:
  ActivationFinder(Rewriter& rewriter, Value* x) : rewriter_(rewriter), algebra_(x) {}

  // Says whether it replaced anything.
  bool replace_all() {
    Explorer(rewriter_, algebra_, {.most_others = 3})
        .explore([&](Value* value, const auto& formula) {
          return match_gated(value, formula) || match_piecewise(value, formula);
        });
    for (const ActivationMatch& match : matches_ | std::views::reverse) replace(match);
    return !matches_.empty();
  }

 private:
  bool found(ActivationMatch match) {
    matches_.push_back(std::move(match));
    return true;
  }

  bool match_gated(Value* value, const Polynomial& formula) {
    for (; seen_variables_ < algebra_.variables().size(); ++seen_variables_) {
      if (auto activation = activation_of(algebra_, seen_variables_)) {
        gated_.push_back(*std::move(activation));
      }
    }
    for (const auto& [type, gradient_type, attrs, activation, slope] : gated_) {
      if (formula == activation) return found({value, type, attrs});
      const std::optional<Polynomial> gradient = algebra_.factor_of(formula, slope);
      if (!gradient) continue;
      const Polynomial rest = formula - (*gradient * slope);
      // A rest with part of the gradient only means that some terms are still to come. All of it
      // comes from a residual connection.
      if (algebra_.is_apart(rest, *gradient) || rest == *gradient) {
        return found({value, gradient_type, attrs, gradient, true, rest});
      }
    }
    return false;
  }

  bool match_piecewise(Value* value, const Polynomial& formula) {
    if (!formula.has([&](int i) { return algebra_.variables()[i].kind == Algebra::Kind::kRelu; })) {
      return false;
    }
    const Polynomial x = Algebra::x();
    if (formula == x * (algebra_.ramp(-3) - algebra_.ramp(3)) * (1.0 / 6)) {
      return found({value, "_HardSwish"});
    }
    const Polynomial positive = algebra_.ramp(0);
    const std::optional<Polynomial> slope = algebra_.factor_of(formula, x);
    if (!slope || formula != positive + (*slope * (x - positive))) return false;
    const std::optional<double> alpha = slope->constant();
    if (!alpha) return found({value, "_Prelu", {}, slope, false});
    return *alpha > 0 && *alpha < 1 && found({value, "LeakyRelu", {{"alpha", *alpha}}});
  }

  void replace(const ActivationMatch& match) {
    if (match.result->uses == 0 || !algebra_.can_compute(match.operand.value_or(0)) ||
        !algebra_.can_compute(match.rest)) {
      return;
    }
    std::vector<Value*> inputs = {algebra_.x_value()};
    if (match.operand) {
      inputs.insert(match.operand_is_first ? inputs.begin() : inputs.end(),
                    algebra_.compute(rewriter_, *match.operand));
    }
    Value* fused = rewriter_.add(match.type, inputs, match.attrs);
    rewriter_.replace(match.result, algebra_.plus(rewriter_, fused, match.rest));
  }

  Rewriter& rewriter_;
  Algebra algebra_;
  std::size_t seen_variables_ = 0;
  std::vector<GatedActivation> gated_;
  std::vector<ActivationMatch> matches_;
};

// The tensor that an op's result is made from, if the op may lie between x and the core of an
// activation. Only the argument of a tanh may be a sum or product of two tensors.
Value* toward_x(Rewriter& rewriter, const Instr& instr, bool through_pairs) {
  constexpr std::string_view kTypes[] = {"Mul",    "AddV2", "Add", "Sub",     "RealDiv", "Div",
                                         "Square", "Neg",   "Pow", "Maximum", "Minimum"};
  if (!is_open_to_rewrites(instr) || std::ranges::count(kTypes, instr.op->name) == 0)
    return nullptr;
  if (instr.inputs.size() == 1 || number_in(rewriter, instr.inputs[1])) return instr.inputs[0];
  if (number_in(rewriter, instr.inputs[0])) return instr.inputs[1];
  return through_pairs ? instr.inputs[0] : nullptr;
}

}  // namespace

void recognize_activation(Rewriter& rewriter, Instr& core) {
  constexpr int kFarthestX = 7;  // In ops before the core.
  rewriter.follows_sizes();
  if (!rewriter.optimizations().fuse_activations || core.outputs[0]->dtype() != DType::kFloat32) {
    return;
  }
  const bool through_pairs = core.is("Tanh") || core.is("Sigmoid");
  Value* x = core.inputs.size() == 1 ? core.inputs[0] : toward_x(rewriter, core, true);
  if (core.is("SelectV2")) {
    const Instr* test = core.inputs[0]->producer;
    const bool compares = test != nullptr && is_open_to_rewrites(*test) && test->inputs.size() == 2;
    x = compares && number_in(rewriter, test->inputs[1]) == 0.0 ? test->inputs[0] : nullptr;
  }
  for (int distance = 0; x != nullptr && distance < kFarthestX; ++distance) {
    // Each of the activations reads its x twice.
    if (x->uses > 1 && Explorer::follows(x) && x->dtype() == DType::kFloat32 &&
        x->shape() == core.outputs[0]->shape() && ActivationFinder(rewriter, x).replace_all()) {
      return;
    }
    x = x->producer != nullptr ? toward_x(rewriter, *x->producer, through_pairs) : nullptr;
  }
}

}  // namespace kiln
