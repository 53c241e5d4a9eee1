// C++ operators on tensors. Each calls the builder of its op, with TensorFlow's name for the node.
#include "kiln/operators.h"

#include "kiln/ops/math.h"

namespace kiln {

Output operator+(const Operand& x, const Operand& y) {
  return ops::add(x, y, {.name = "add"}, x.location());
}

Output operator-(const Operand& x, const Operand& y) {
  return ops::subtract(x, y, {.name = "sub"}, x.location());
}

Output operator*(const Operand& x, const Operand& y) {
  return ops::multiply(x, y, {.name = "mul"}, x.location());
}

Output operator/(const Operand& x, const Operand& y) { return ops::divide(x, y, {}, x.location()); }

Output operator%(const Operand& x, const Operand& y) {
  return ops::floormod(x, y, {.name = "mod"}, x.location());
}

BoolOutput operator<(const Operand& x, const Operand& y) {
  return ops::less(x, y, {}, x.location());
}

BoolOutput operator<=(const Operand& x, const Operand& y) {
  return ops::less_equal(x, y, {}, x.location());
}

BoolOutput operator>(const Operand& x, const Operand& y) {
  return ops::greater(x, y, {}, x.location());
}

BoolOutput operator>=(const Operand& x, const Operand& y) {
  return ops::greater_equal(x, y, {}, x.location());
}

BoolOutput operator&(const Operand& x, const Operand& y) {
  return ops::logical_and(x, y, {.name = "and"}, x.location());
}

BoolOutput operator|(const Operand& x, const Operand& y) {
  return ops::logical_or(x, y, {.name = "or"}, x.location());
}

BoolOutput operator^(const Operand& x, const Operand& y) {
  return ops::logical_xor(x, y, {}, x.location());
}

Output operator-(const Operand& x) { return ops::negative(x, {}, x.location()); }

BoolOutput operator~(const Operand& x) { return ops::logical_not(x, {}, x.location()); }

Output& operator+=(Output& x, const Operand& y) { return x = Operand(x, y.location()) + y; }

Output& operator-=(Output& x, const Operand& y) { return x = Operand(x, y.location()) - y; }

Output& operator*=(Output& x, const Operand& y) { return x = Operand(x, y.location()) * y; }

Output& operator/=(Output& x, const Operand& y) { return x = Operand(x, y.location()) / y; }

}  // namespace kiln
