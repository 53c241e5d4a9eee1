#include "ops/patterns/explorer.h"

#include <algorithm>
#include <cmath>

#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// These keep the search short. The gradient of a layer norm needs about half of each.
constexpr int kMostVisits = 300;
constexpr int kMostUses = 24;
constexpr int kFarthestResult = 20;  // In ops after x, by the shortest way.
constexpr std::size_t kMostTerms = 16;
constexpr std::size_t kMostInputs = 8;
constexpr int kMostFactorsSeenThrough = 3;

// A bit for each axis that a reduction takes away, unless its size is 1; 0 if they are not known.
std::uint64_t reduced_axes(Rewriter& rewriter, const Instr& instr) {
  const Tensor* axes = rewriter.fixed_constant(instr.inputs[1]);
  const Shape& shape = instr.inputs[0]->shape();
  std::uint64_t bits = 0;
  for (const std::int64_t given : axes != nullptr ? to_ints(*axes) : std::vector<std::int64_t>()) {
    const int axis = normalize_axis(given, shape.rank());
    if (shape[axis] != 1) bits |= std::uint64_t{1} << axis;
  }
  return bits;
}

bool sums_all_rows(Rewriter& rewriter, const Instr& instr) {
  const Shape& shape = instr.inputs[0]->shape();
  return instr.is("Sum") && instr.outputs[0]->shape().num_elements() == shape[-1] &&
         (reduced_axes(rewriter, instr) >> (shape.rank() - 1)) == 0;
}

std::int64_t row_length(std::span<const Shape> shapes, std::span<const std::int64_t> /*unused*/) {
  return shapes[0][-1];
}

// Adding a huge constant and taking it away again is a way to round, so it must not cancel. High
// powers would overflow their exponents.
bool is_extreme(const Polynomial::Term& term) {
  constexpr double kLargestConstant = 1000;
  constexpr int kHighestPower = 16;
  if (term.factors.empty()) return std::abs(term.coefficient) > kLargestConstant;
  return std::ranges::any_of(term.factors, [](const Polynomial::Factor& factor) {
    return std::abs(factor.power) > kHighestPower;
  });
}

}  // namespace

std::optional<double> number_in(Rewriter& rewriter, const Value* value) {
  if (value->dtype() != DType::kFloat32 || value->shape().num_elements() != 1) return std::nullopt;
  const Tensor* constant = rewriter.fixed_constant(value);
  if (constant == nullptr || !std::isfinite(constant->values<float>()[0])) return std::nullopt;
  return constant->values<float>()[0];
}

bool reduces_rows(Rewriter& rewriter, const Instr& instr) {
  if (!instr.is("Mean") && !instr.is("Sum")) return false;
  const int rank = instr.inputs[0]->shape().rank();
  return rank > 0 && reduced_axes(rewriter, instr) == std::uint64_t{1} << (rank - 1);
}

Explorer::Explorer(Rewriter& rewriter, Algebra& algebra, Options options)
    : rewriter_(rewriter),
      algebra_(algebra),
      options_(options),
      shape_(algebra.x_value()->shape()),
      row_shape_(shape_) {
  if (options.over_rows) row_shape_.set(-1, 1);
}

bool Explorer::follows(const Value* value) { return value->uses <= kMostUses; }

void Explorer::explore(Visitor visit) {
  formulas_[algebra_.x_value()] = Algebra::x();
  follow(algebra_.x_value());
  for (int visits = 0; visits < kMostVisits && !pending_.empty(); ++visits) {
    const Instr& instr = *pending_.front();
    pending_.pop_front();
    Value* result = instr.outputs[0];
    std::optional<Polynomial> formula = evaluate(instr);
    if (formula && (formula->terms().size() > kMostTerms ||
                    std::ranges::any_of(formula->terms(), is_extreme) ||
                    algebra_.count_others(*formula) > options_.most_others ||
                    (result->shape() == shape_ && visit(result, *formula)))) {
      formula.reset();
    }
    if (formula == formulas_[result]) continue;
    formulas_[result] = std::move(formula);
    follow(result);
  }
}

void Explorer::follow(const Value* value) {
  const int distance = distances_[value];
  if (!follows(value) || distance == kFarthestResult) return;
  for (const Instr* user : rewriter_.consumers(value)) {
    if (is_open_to_rewrites(*user) && user->outputs.size() == 1 &&
        user->outputs[0]->dtype() == DType::kFloat32 && user->inputs.size() <= kMostInputs &&
        std::ranges::find(pending_, user) == pending_.end()) {
      pending_.push_back(user);
      if (!distances_.contains(user->outputs[0])) distances_[user->outputs[0]] = distance + 1;
    }
  }
}

bool Explorer::has_formula(const Value* value) const {
  const auto found = formulas_.find(value);
  return found != formulas_.end() && found->second.has_value();
}

// Another tensor is seen through as far as its sign, its factors and its sum over a row, so that g,
// -g and sum(g) are related.
Polynomial Explorer::formula_of(Value* value, int depth) {
  if (has_formula(value)) return *formulas_[value];
  if (const std::optional<double> number = number_in(rewriter_, value)) return *number;
  if (depth == kMostFactorsSeenThrough) return algebra_.other(value);
  if (const Instr* negation = value->made_by("Neg");
      negation && !has_formula(negation->inputs[0])) {
    return -formula_of(negation->inputs[0], depth + 1);
  }
  if (const Instr* sum = value->made_by("Sum");
      sum != nullptr && options_.over_rows && value->shape() == row_shape_ &&
      sum->inputs[0]->shape() == shape_ && !has_formula(sum->inputs[0]) &&
      reduces_rows(rewriter_, *sum)) {
    return *evaluate_reduction(*sum);
  }
  const Instr* product = value->made_by("Mul");
  for (int side = 0; side < 2 && product != nullptr; ++side) {
    Value* tensor = product->inputs[side];
    Value* factor = product->inputs[1 - side];
    const bool is_scale = number_in(rewriter_, factor).value_or(0) != 0 ||
                          (options_.over_rows && factor->shape() == Shape{shape_[-1]});
    if (is_scale && tensor->shape() == value->shape() && !has_formula(tensor) &&
        !has_formula(factor)) {
      return formula_of(tensor, depth + 1) * formula_of(factor, kMostFactorsSeenThrough);
    }
  }
  return algebra_.other(value);
}

std::optional<Polynomial> Explorer::evaluate(const Instr& instr) {
  const Shape& shape = instr.outputs[0]->shape();
  Value* first = instr.inputs[0];
  if (options_.over_rows && has_formula(first)) {
    if (instr.is("Mean") || instr.is("Sum")) return evaluate_reduction(instr);
    const bool spreads_rows = (instr.is("Tile") || instr.is("BroadcastTo")) &&
                              first->shape() == row_shape_ && shape == shape_;
    if (spreads_rows || (instr.is("Reshape") && shape == row_shape_)) return formulas_[first];
  }
  if (instr.is("SelectV2") && !options_.over_rows && shape == shape_) return evaluate_select(instr);
  if (!instr.op->traits.elementwise || (shape != shape_ && shape != row_shape_))
    return std::nullopt;
  std::vector<Polynomial> inputs;
  bool has_any = false;
  for (Value* input : instr.inputs) {
    const bool is_known = has_formula(input);
    if (input->dtype() != DType::kFloat32 ||
        (is_known && input->shape() != shape_ && input->shape() != row_shape_)) {
      return std::nullopt;
    }
    has_any |= is_known;
    inputs.push_back(formula_of(input));
  }
  if (!has_any) return std::nullopt;
  if (auto result = evaluate_arithmetic(instr, inputs)) return result;
  return options_.over_rows ? evaluate_root(instr, inputs) : evaluate_activation(instr, inputs);
}

// Choosing by the sign of x between a and a + f * x gives a + f * relu(x).
std::optional<Polynomial> Explorer::evaluate_select(const Instr& instr) {
  const Instr* test = instr.inputs[0]->producer;
  if (test == nullptr || !is_open_to_rewrites(*test) || test->inputs.size() != 2 ||
      test->inputs[0] != algebra_.x_value() || number_in(rewriter_, test->inputs[1]) != 0.0) {
    return std::nullopt;
  }
  const bool is_above = test->is("Greater") || test->is("GreaterEqual");
  if (!is_above && !test->is("Less") && !test->is("LessEqual")) return std::nullopt;
  const Polynomial below = formula_of(instr.inputs[is_above ? 2 : 1]);
  const Polynomial step = formula_of(instr.inputs[is_above ? 1 : 2]) - below;
  const Polynomial factor = step * Polynomial::variable(0, -1);
  // A side that lacks x, such as 0, does not keep a NaN.
  if (!algebra_.is_apart(factor, 0) || !algebra_.depends_on_x(below) ||
      !algebra_.depends_on_x(below + step)) {
    return std::nullopt;
  }
  return below + (factor * algebra_.ramp(0));
}

std::optional<Polynomial> Explorer::evaluate_reduction(const Instr& instr) {
  if (instr.inputs[0]->shape() != shape_) return std::nullopt;
  const Polynomial term = formula_of(instr.inputs[0]);
  if (reduces_rows(rewriter_, instr)) {
    const std::int64_t count = instr.is("Sum") ? rewriter_.decide(row_length, {shape_}) : 1;
    return algebra_.row_mean(term) * static_cast<double>(count);
  }
  if (sums_all_rows(rewriter_, instr)) column_sums_.push_back({instr.outputs[0], term});
  return std::nullopt;
}

std::optional<Polynomial> Explorer::evaluate_arithmetic(const Instr& instr,
                                                        std::span<const Polynomial> in) {
  if (instr.is("AddV2") || instr.is("Add") || instr.is("AddN") || instr.is("BiasAdd")) {
    Polynomial sum;
    for (const Polynomial& term : in) sum = sum + term;
    return sum;
  }
  if (instr.is("Sub")) return in[0] - in[1];
  if (instr.is("Neg")) return -in[0];
  if (instr.is("Square")) return in[0] * in[0];
  if (instr.is("SquaredDifference")) return (in[0] - in[1]) * (in[0] - in[1]);
  // A product with 0 keeps a NaN, which the polynomial would lose.
  if (instr.is("Mul") && !in[0].terms().empty() && !in[1].terms().empty()) return in[0] * in[1];
  if (instr.is("Pow") && in[1].constant() == 3.0) return in[0] * in[0] * in[0];
  if (instr.is("ReciprocalGrad")) return -in[1] * in[0] * in[0];
  if (instr.is("RealDiv") || instr.is("Div") || instr.is("Reciprocal")) {
    const std::optional<Polynomial> inverse = algebra_.reciprocal(in.back());
    if (inverse) return in.size() == 2 ? in[0] * *inverse : *inverse;
  }
  return std::nullopt;
}

std::optional<Polynomial> Explorer::evaluate_activation(const Instr& instr,
                                                        std::span<const Polynomial> in) {
  const Polynomial& u = in[0];
  if (instr.is("TanhGrad")) return in[1] * (1 - (u * u));
  if (instr.is("SigmoidGrad")) return in[1] * u * (1 - u);
  if (algebra_.count_others(u) > 0) return std::nullopt;
  if (instr.is("Tanh")) return algebra_.tanh(u);
  if (instr.is("Sigmoid")) return algebra_.sigmoid(u);
  if (instr.is("Erf")) return algebra_.erf(u);
  if (instr.is("Erfc")) return 1 - algebra_.erf(u);
  if (instr.is("Exp")) return algebra_.exp(u);

  const bool chooses = instr.is("Maximum") || instr.is("Minimum");
  if (!chooses && !instr.is("Relu") && !instr.is("Relu6") && !instr.is("Abs")) {
    return std::nullopt;
  }
  std::optional<Polynomial> excess = algebra_.relu(chooses ? u - in[1] : u);
  if (!excess || instr.is("Relu")) return excess;
  if (chooses) return instr.is("Maximum") ? in[1] + *excess : u - *excess;
  if (instr.is("Abs")) return (*excess * 2) - u;
  const std::optional<Polynomial> above_six = algebra_.relu(u - 6);
  return above_six ? std::optional(*excess - *above_six) : std::nullopt;
}

std::optional<Polynomial> Explorer::evaluate_root(const Instr& instr,
                                                  std::span<const Polynomial> in) {
  const Polynomial& u = in[0];
  if (instr.is("RsqrtGrad")) return in[1] * u * u * u * -0.5;
  if (instr.is("SqrtGrad")) {
    const std::optional<Polynomial> inverse = algebra_.reciprocal(u);
    return inverse ? std::optional(in[1] * *inverse * 0.5) : std::nullopt;
  }
  // A root must be the same along its row.
  if (instr.outputs[0]->shape() != row_shape_ || algebra_.count_others(u) > 0) return std::nullopt;
  double exponent = instr.is("Pow") ? in[1].constant().value_or(0) : 0;
  if (instr.is("Rsqrt") || instr.is("Sqrt")) exponent = instr.is("Sqrt") ? 0.5 : -0.5;
  if (exponent != 0.5 && exponent != -0.5 && exponent != -1.5) return std::nullopt;
  return Polynomial::variable(*algebra_.rsqrt(u).as_variable(), static_cast<int>(-2 * exponent));
}

}  // namespace kiln
