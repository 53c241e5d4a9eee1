#include "ops/patterns/polynomial.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

using Factor = Polynomial::Factor;

Polynomial::Factors multiplied(Polynomial::Factors product, const Polynomial::Factors& more) {
  for (const Factor& factor : more) {
    const auto place = std::ranges::lower_bound(product, factor.variable, {}, &Factor::variable);
    if (place == product.end() || place->variable != factor.variable) {
      product.insert(place, factor);
    } else if ((place->power += factor.power) == 0) {
      product.erase(place);
    }
  }
  return product;
}

}  // namespace

bool is_about(double a, double b) {
  constexpr double kTolerance = 1e-6;
  return std::abs(a - b) <= kTolerance * std::min(std::abs(a), std::abs(b));
}

Polynomial::Polynomial(double constant) {
  if (constant != 0) terms_.push_back({constant});
}

Polynomial Polynomial::variable(int index, int power) {
  return Polynomial(Term{1, {{index, power}}});
}

std::optional<double> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.size() > 1 || !terms_[0].factors.empty()) return std::nullopt;
  return terms_[0].coefficient;
}

std::optional<int> Polynomial::as_variable() const {
  if (terms_.size() != 1 || terms_[0].factors.size() != 1) return std::nullopt;
  const auto [index, power] = terms_[0].factors[0];
  return power == 1 && is_about(terms_[0].coefficient, 1) ? std::optional(index) : std::nullopt;
}

bool Polynomial::has(FunctionRef<bool(int)> test) const {
  return std::ranges::any_of(terms_, [&](const Term& term) {
    return std::ranges::any_of(term.factors, test, &Factor::variable);
  });
}

void Polynomial::add(const Term& term) {
  const auto place = std::ranges::find_if(
      terms_, [&](const Term& other) { return !(other.factors < term.factors); });
  if (place == terms_.end() || place->factors != term.factors) {
    terms_.insert(place, term);
  } else if (is_about(place->coefficient, -term.coefficient)) {
    terms_.erase(place);
  } else {
    place->coefficient += term.coefficient;
  }
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  Polynomial sum = a;
  for (const Polynomial::Term& term : b.terms_) sum.add(term);
  return sum;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const Polynomial::Term& x : a.terms_) {
    for (const Polynomial::Term& y : b.terms_) {
      product.add({x.coefficient * y.coefficient, multiplied(x.factors, y.factors)});
    }
  }
  return product;
}

bool operator==(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(a.terms_, b.terms_, [](const auto& x, const auto& y) {
    return x.factors == y.factors && is_about(x.coefficient, y.coefficient);
  });
}

std::pair<Polynomial, Polynomial> split(const Polynomial::Term& term, FunctionRef<bool(int)> test) {
  Polynomial::Term passing = {1};
  Polynomial::Term rest = {term.coefficient};
  for (const Factor& factor : term.factors) {
    (test(factor.variable) ? passing : rest).factors.push_back(factor);
  }
  return {Polynomial(std::move(passing)), Polynomial(std::move(rest))};
}

}  // namespace kiln
