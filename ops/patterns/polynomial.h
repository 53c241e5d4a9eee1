// Polynomials in numbered variables. Two spellings of one formula, such as x * (1 + t) / 2 and
// 0.5 * x + 0.5 * t * x, give the same polynomial.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/base/function_ref.h"

namespace kiln {

// Constants in a graph are rounded to floats, and people write about seven of their digits.
bool is_about(double a, double b);

class Polynomial {
 public:
  struct Factor {
    int variable;
    int power;  // Not 0, but it may be negative.
    auto operator<=>(const Factor& other) const = default;
  };
  using Factors = std::vector<Factor>;  // Sorted.
  struct Term {
    double coefficient;
    Factors factors{};
  };

  Polynomial() = default;
  Polynomial(double constant);
  explicit Polynomial(Term term) : terms_{std::move(term)} {}
  static Polynomial variable(int index, int power = 1);

  // Sorted by their factors. No coefficient is 0.
  std::span<const Term> terms() const { return terms_; }
  std::optional<double> constant() const;
  // The index, if the polynomial is just one variable.
  std::optional<int> as_variable() const;
  // Whether any of its variables passes the test.
  bool has(FunctionRef<bool(int)> test) const;

  // Terms whose coefficients are about opposite cancel.
  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a) { return a * -1; }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + -b; }
  // Whether the coefficients are about equal.
  friend bool operator==(const Polynomial& a, const Polynomial& b);

 private:
  void add(const Term& term);

  std::vector<Term> terms_;
};

// The term as a product of two: the factors that pass the test, and the rest with the coefficient.
std::pair<Polynomial, Polynomial> split(const Polynomial::Term& term, FunctionRef<bool(int)> test);

}  // namespace kiln
