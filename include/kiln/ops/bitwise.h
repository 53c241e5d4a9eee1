/// \file
/// The bits of numbers. All but bitcast() take any integer dtype, and broadcast as in NumPy.
#pragma once

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The same bytes as elements of another numeric dtype, in the machine's byte order.
///
/// To a smaller dtype it adds a last dimension: float32 `[3]` gives uint8 `[3, 4]`. To a larger one
/// it removes the last dimension, which must hold exactly one new element.
Output bitcast(const Operand& input, DType type, const OpOptions& options = {},
               Location where = Location::here());

/// The bits that are set in both `x` and `y`.
Output bitwise_and(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// The bits that are set in `x` or `y`.
Output bitwise_or(const Operand& x, const Operand& y, const OpOptions& options = {},
                  Location where = Location::here());
/// The bits in which `x` and `y` differ.
Output bitwise_xor(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// `x` with every bit flipped.
Output invert(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// `x << y`. A negative `y` counts as 0, and one past the last bit as the last bit.
Output left_shift(const Operand& x, const Operand& y, const OpOptions& options = {},
                  Location where = Location::here());
/// `x >> y`, which keeps the sign. `y` is limited as in left_shift().
Output right_shift(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// The number of bits that are set in each element, as uint8.
Output population_count(const Operand& x, const OpOptions& options = {},
                        Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
