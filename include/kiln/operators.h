/// \file
/// Operators on tensors of a graph. Each adds a node, as the function that it stands for does, so
/// one inside a run loop throws GraphFinalizedError once the graph is finalized.
///
/// At least one side must be an Output. As in TensorFlow 1, `==` compares the handles, and `!x`
/// asks whether a handle is empty: for elements, use ops::equal() and `~x`.
#pragma once

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln {

/// What a comparison or a logical operator gives: an Output like any other, except that
/// `if (x > 0)` does not compile. It has no value until a session runs it.
class BoolOutput : public Output {
 public:
  /// The same tensor.
  BoolOutput(const Output& tensor) : Output(tensor) {}
  /// Deleted. To choose within the graph, use ops::where().
  explicit operator bool() const = delete;
};

/// ops::add().
Output operator+(const Operand& x, const Operand& y);
/// ops::subtract().
Output operator-(const Operand& x, const Operand& y);
/// ops::multiply().
Output operator*(const Operand& x, const Operand& y);
/// ops::divide().
Output operator/(const Operand& x, const Operand& y);
/// ops::floormod().
Output operator%(const Operand& x, const Operand& y);
/// ops::less().
BoolOutput operator<(const Operand& x, const Operand& y);
/// ops::less_equal().
BoolOutput operator<=(const Operand& x, const Operand& y);
/// ops::greater().
BoolOutput operator>(const Operand& x, const Operand& y);
/// ops::greater_equal().
BoolOutput operator>=(const Operand& x, const Operand& y);
/// ops::logical_and().
BoolOutput operator&(const Operand& x, const Operand& y);
/// ops::logical_or().
BoolOutput operator|(const Operand& x, const Operand& y);
/// ops::logical_xor().
BoolOutput operator^(const Operand& x, const Operand& y);
/// ops::negative().
Output operator-(const Operand& x);
/// ops::logical_not().
BoolOutput operator~(const Operand& x);

/// Makes the handle `x` name the new tensor `x + y`.
Output& operator+=(Output& x, const Operand& y);
/// Makes the handle `x` name the new tensor `x - y`.
Output& operator-=(Output& x, const Operand& y);
/// Makes the handle `x` name the new tensor `x * y`.
Output& operator*=(Output& x, const Operand& y);
/// Makes the handle `x` name the new tensor `x / y`.
Output& operator/=(Output& x, const Operand& y);

/// Deleted, because it would not change the variable. Use ops::assign_add().
void operator+=(Variable& x, const Operand& y) = delete;
/// Deleted, because it would not change the variable. Use ops::assign_sub().
void operator-=(Variable& x, const Operand& y) = delete;
/// Deleted, because it would not change the variable. Use ops::assign().
void operator*=(Variable& x, const Operand& y) = delete;
/// Deleted, because it would not change the variable. Use ops::assign().
void operator/=(Variable& x, const Operand& y) = delete;

}  // namespace kiln

#pragma GCC visibility pop
