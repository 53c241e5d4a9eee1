// Works out, as formulas of an Algebra, what the ops downstream of its x compute. A pattern is then
// recognized by its formula, in whatever order a framework has written the ops.
//
// An op is visited whenever one of its inputs gets a formula. An input that has none yet counts as
// another tensor, so every formula is true, and a later visit may find a better one.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "ops/patterns/algebra.h"
#include "runtime/base/flat_map.h"

namespace kiln {

// The number in a float32 constant of one element, if it is finite.
std::optional<double> number_in(Rewriter& rewriter, const Value* value);

// Whether the op is a Sum or a Mean of each row, and of nothing else.
bool reduces_rows(Rewriter& rewriter, const Instr& instr);

class Explorer {
 public:
  struct Options {
    int most_others = 1;     // In one formula.
    bool over_rows = false;  // Follows means and roots over rows, in place of activations.
  };
  // Is told each formula of a value of x's shape. Returning true ends the search there.
  using Visitor = FunctionRef<bool(Value*, const Polynomial&)>;
  // A Sum of all rows, and the formula of its input.
  struct ColumnSum {
    Value* sum;
    Polynomial term;
  };

  Explorer(Rewriter& rewriter, Algebra& algebra, Options options);

  // False for a value with so many readers that the search stops there.
  static bool follows(const Value* value);

  // Takes a bounded time, and changes nothing in the program.
  void explore(Visitor visit);
  const std::vector<ColumnSum>& column_sums() const { return column_sums_; }

 private:
  void follow(const Value* value);
  bool has_formula(const Value* value) const;
  Polynomial formula_of(Value* value, int depth = 0);
  std::optional<Polynomial> evaluate(const Instr& instr);
  std::optional<Polynomial> evaluate_select(const Instr& instr);
  std::optional<Polynomial> evaluate_reduction(const Instr& instr);
  std::optional<Polynomial> evaluate_arithmetic(const Instr& instr, std::span<const Polynomial> in);
  std::optional<Polynomial> evaluate_activation(const Instr& instr, std::span<const Polynomial> in);
  std::optional<Polynomial> evaluate_root(const Instr& instr, std::span<const Polynomial> in);

  Rewriter& rewriter_;
  Algebra& algebra_;
  Options options_;
  Shape shape_;
  Shape row_shape_;  // With one element a row.
  std::deque<const Instr*> pending_;
  FlatMap<const Value*, std::optional<Polynomial>> formulas_;
  FlatMap<const Value*, int> distances_;  // From x, in ops.
  std::vector<ColumnSum> column_sums_;
};

}  // namespace kiln
