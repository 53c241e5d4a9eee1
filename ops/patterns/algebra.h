// Formulas in one tensor x, in a normal form: polynomials whose variables are x, other tensors, and
// functions of polynomials.
//
// Related functions are written in one of them, so sigmoid(u) is (1 + tanh(u / 2)) / 2, and
// relu6(x + 3) is relu(x + 3) - relu(x - 3). A mean over a row is taken term by term, so both
// mean((x - mean(x))^2) and mean(x^2) - mean(x)^2 come out as the latter.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/patterns/polynomial.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

class Algebra {
 public:
  enum class Kind : std::uint8_t { kX, kOther, kTanh, kErf, kExp, kRelu, kRowMean, kRsqrt };
  struct Variable {
    Kind kind;
    Polynomial argument{};
    Value* value = nullptr;  // For kX and kOther.
  };

  explicit Algebra(Value* x) : variables_{{.kind = Kind::kX, .value = x}} {}

  static Polynomial x() { return Polynomial::variable(0); }
  Value* x_value() const { return variables_[0].value; }
  const std::vector<Variable>& variables() const { return variables_; }
  bool is_other(int variable) const { return variables_[variable].kind == Kind::kOther; }
  bool depends_on_x(const Polynomial& formula) const;
  // The number of other tensors in it, outside the arguments of functions.
  int count_others(const Polynomial& formula) const;

  // A tensor that is not looked into.
  Polynomial other(Value* value);
  Polynomial tanh(const Polynomial& u) { return odd(Kind::kTanh, u); }
  Polynomial sigmoid(const Polynomial& u) { return (1 + tanh(u * 0.5)) * 0.5; }
  Polynomial erf(const Polynomial& u) { return odd(Kind::kErf, u); }
  Polynomial exp(const Polynomial& u) { return function(Kind::kExp, u); }
  // Only for a piecewise linear function of x.
  std::optional<Polynomial> relu(const Polynomial& u);
  // relu(x - knot)
  Polynomial ramp(double knot) { return function(Kind::kRelu, x() - knot); }
  // Along the last axis.
  Polynomial row_mean(const Polynomial& u);
  Polynomial rsqrt(const Polynomial& u) { return function(Kind::kRsqrt, u); }
  // Only for a number times powers of square roots, and for 1 + exp(v).
  std::optional<Polynomial> reciprocal(const Polynomial& u);

  // The f for which `formula` has the term f * `term`, where f is a number times other tensors.
  std::optional<Polynomial> factor_of(const Polynomial& formula, const Polynomial& term) const;
  // Whether `formula` has only other tensors that `factor` lacks.
  bool is_apart(const Polynomial& formula, const Polynomial& factor) const;
  // Whether the other tensors are all still in the program.
  bool can_compute(const Polynomial& formula) const;
  // Adds the ops for a polynomial of other tensors alone, which is not 0.
  Value* compute(Rewriter& rewriter, const Polynomial& formula) const;
  // value + rest, where `rest` is such a polynomial, or 0.
  Value* plus(Rewriter& rewriter, Value* value, const Polynomial& rest) const;
  // The present value of another tensor, which a rewrite may have replaced.
  Value* value_of(int variable) const;

 private:
  Polynomial function(Kind kind, const Polynomial& argument);
  Polynomial odd(Kind kind, const Polynomial& argument);
  double at(const Polynomial& piecewise_linear, double point) const;

  std::vector<Variable> variables_;
};

}  // namespace kiln
