#include "ops/patterns/algebra.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

double knot_of(const Algebra::Variable& ramp) { return *(Algebra::x() - ramp.argument).constant(); }

// Sorts the numbers, and keeps one of those that are about equal.
void keep_distinct(std::vector<double>& numbers) {
  std::ranges::sort(numbers);
  const auto are_close = [](double a, double b) { return is_about(a, b) || b - a < 1e-9; };
  numbers.erase(std::unique(numbers.begin(), numbers.end(), are_close), numbers.end());
}

// Differences of doubles leave noise where the answer is 0.
double without_noise(double number) { return std::abs(number) < 1e-9 ? 0 : number; }

}  // namespace

bool Algebra::depends_on_x(const Polynomial& formula) const {
  return formula.has([this](int variable) {
    return variable == 0 || depends_on_x(variables_[variable].argument);
  });
}

int Algebra::count_others(const Polynomial& formula) const {
  int count = 0;
  for (int index = 0; index < std::ssize(variables_); ++index) {
    if (is_other(index) && formula.has([index](int variable) { return variable == index; }))
      ++count;
  }
  return count;
}

Polynomial Algebra::other(Value* value) {
  auto found = std::ranges::find(variables_, value, &Variable::value);
  if (found == variables_.end()) {
    found = variables_.insert(found, {.kind = Kind::kOther, .value = value});
  }
  return Polynomial::variable(static_cast<int>(found - variables_.begin()));
}

Polynomial Algebra::function(Kind kind, const Polynomial& argument) {
  auto found = std::ranges::find_if(variables_, [&](const Variable& variable) {
    return variable.kind == kind && variable.argument == argument;
  });
  if (found == variables_.end()) found = variables_.insert(found, {kind, argument});
  return Polynomial::variable(static_cast<int>(found - variables_.begin()));
}

Polynomial Algebra::odd(Kind kind, const Polynomial& argument) {
  const bool is_negative = !argument.terms().empty() && argument.terms()[0].coefficient < 0;
  return is_negative ? -function(kind, -argument) : function(kind, argument);
}

double Algebra::at(const Polynomial& piecewise_linear, double point) const {
  double sum = 0;
  for (const auto& [coefficient, factors] : piecewise_linear.terms()) {
    const int variable = factors.empty() ? -1 : factors[0].variable;
    sum += coefficient * (variable < 0    ? 1
                          : variable == 0 ? point
                                          : std::max(point - knot_of(variables_[variable]), 0.0));
  }
  return sum;
}

// The result is piecewise linear too. It may bend where `u` does, and where `u` crosses zero.
std::optional<Polynomial> Algebra::relu(const Polynomial& u) {
  std::vector<double> knots = {0};
  for (const auto& [coefficient, factors] : u.terms()) {
    if (factors.empty()) continue;
    const Variable& variable = variables_[factors[0].variable];
    if (factors.size() > 1 || factors[0].power != 1) return std::nullopt;
    if (variable.kind == Kind::kRelu) {
      knots.push_back(knot_of(variable));
    } else if (variable.kind != Kind::kX) {
      return std::nullopt;
    }
  }
  keep_distinct(knots);
  const std::size_t bends = knots.size();
  for (std::size_t i = 0; i <= bends; ++i) {
    const double left = i > 0 ? knots[i - 1] : knots[0] - 1;
    const double right = i < bends ? knots[i] : left + 1;
    const double slope = without_noise((at(u, right) - at(u, left)) / (right - left));
    if (slope == 0) continue;
    const double zero = without_noise(left - (at(u, left) / slope));
    if ((i == 0 || zero > left) && (i == bends || zero < right)) knots.push_back(zero);
  }
  keep_distinct(knots);
  constexpr double kFarthest = 1e4;  // Further out, the slopes would lose their digits.
  if (knots.front() < -kFarthest || knots.back() > kFarthest) return std::nullopt;

  const auto height = [&](double point) { return std::max(at(u, point), 0.0); };
  double slope = without_noise(height(knots[0]) - height(knots[0] - 1));
  Polynomial result = (x() * slope) + without_noise(height(knots[0]) - (slope * knots[0]));
  for (std::size_t i = 0; i < knots.size(); ++i) {
    const double right = i + 1 < knots.size() ? knots[i + 1] : knots[i] + 1;
    const double next = (height(right) - height(knots[i])) / (right - knots[i]);
    result = result + (ramp(knots[i]) * without_noise(next - slope));
    slope = next;
  }
  return result;
}

Polynomial Algebra::row_mean(const Polynomial& u) {
  const auto varies_in_row = [this](int variable) {
    return variables_[variable].kind != Kind::kRowMean && variables_[variable].kind != Kind::kRsqrt;
  };
  Polynomial sum;
  for (const Polynomial::Term& term : u.terms()) {
    const auto [varying, fixed] = split(term, varies_in_row);
    sum = sum + (varying.constant() ? fixed : fixed * function(Kind::kRowMean, varying));
  }
  return sum;
}

std::optional<Polynomial> Algebra::reciprocal(const Polynomial& u) {
  if (const std::optional<int> index = (u - 1).as_variable();
      index && variables_[*index].kind == Kind::kExp) {
    return sigmoid(-variables_[*index].argument);
  }
  if (u.terms().size() != 1 ||
      u.has([this](int variable) { return variables_[variable].kind != Kind::kRsqrt; })) {
    return std::nullopt;
  }
  Polynomial::Term term = u.terms()[0];
  term.coefficient = 1 / term.coefficient;
  for (Polynomial::Factor& factor : term.factors) factor.power = -factor.power;
  return Polynomial(term);
}

std::optional<Polynomial> Algebra::factor_of(const Polynomial& formula,
                                             const Polynomial& term) const {
  const Polynomial::Term& wanted = term.terms().back();
  for (const Polynomial::Term& candidate : formula.terms()) {
    const auto [own, factor] =
        split(candidate, [this](int variable) { return !is_other(variable); });
    if (own.terms()[0].factors == wanted.factors) return factor * (1 / wanted.coefficient);
  }
  return std::nullopt;
}

bool Algebra::is_apart(const Polynomial& formula, const Polynomial& factor) const {
  return !formula.has([&](int variable) {
    return !is_other(variable) || factor.has([variable](int other) { return other == variable; });
  });
}

Value* Algebra::value_of(int variable) const {
  Value* value = variables_[variable].value;
  while (value->replacement != nullptr) value = value->replacement;
  return value;
}

bool Algebra::can_compute(const Polynomial& formula) const {
  return !formula.has([this](int variable) {
    const Instr* producer = is_other(variable) ? value_of(variable)->producer : nullptr;
    return producer != nullptr && producer->dead;
  });
}

Value* Algebra::compute(Rewriter& rewriter, const Polynomial& formula) const {
  Value* sum = nullptr;
  for (const auto& [coefficient, factors] : formula.terms()) {
    Value* product = nullptr;
    if (factors.empty() || !is_about(coefficient, 1)) {
      product = rewriter.constant(Tensor::scalar(static_cast<float>(coefficient)));
    }
    for (const auto [variable, power] : factors) {
      for (int i = 0; i < power; ++i) {
        Value* factor = value_of(variable);
        product = product != nullptr ? rewriter.add("Mul", {factor, product}) : factor;
      }
    }
    sum = sum != nullptr ? rewriter.add("AddV2", {sum, product}) : product;
  }
  return sum;
}

Value* Algebra::plus(Rewriter& rewriter, Value* value, const Polynomial& rest) const {
  return rest.terms().empty() ? value : rewriter.add("AddV2", {value, compute(rewriter, rest)});
}

}  // namespace kiln
