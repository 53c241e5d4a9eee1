/// \file
/// Elementwise arithmetic, comparisons and logic. kiln/operators.h has the usual symbols for them.
///
/// The inputs of an op must have one dtype; nothing is promoted, so use cast(). Two inputs are
/// broadcast as in NumPy. Integers wrap around on overflow, and an integer division by zero makes
/// the run throw InvalidArgumentError.
#pragma once

#include <string>

#include "kiln/operand.h"
#include "kiln/ops/reductions.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

// ---- Functions of one tensor. They take floats only, unless they say otherwise.

/// |x|, for floats and signed integers.
Output abs(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// -x, for floats and signed integers.
Output negative(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// -1, 0 or 1, for floats and signed integers. NaN stays NaN.
Output sign(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// x * x, for any numbers.
Output square(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The square root; NaN below zero.
Output sqrt(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// 1 / sqrt(x).
Output rsqrt(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// 1 / x.
Output reciprocal(const Operand& x, const OpOptions& options = {},
                  Location where = Location::here());
/// e to the power x.
Output exp(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// exp(x) - 1, accurate near zero.
Output expm1(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The natural logarithm; -inf at zero and NaN below.
Output log(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// log(1 + x), accurate near zero.
Output log1p(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The sine of x radians.
Output sin(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The cosine of x radians.
Output cos(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The tangent of x radians.
Output tan(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse sine; NaN outside [-1, 1].
Output asin(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse cosine; NaN outside [-1, 1].
Output acos(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse tangent.
Output atan(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The hyperbolic sine.
Output sinh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The hyperbolic cosine.
Output cosh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The hyperbolic tangent.
Output tanh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse hyperbolic sine.
Output asinh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse hyperbolic cosine; NaN below 1.
Output acosh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The inverse hyperbolic tangent; NaN outside [-1, 1].
Output atanh(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// Gauss's error function.
Output erf(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// 1 - erf(x), accurate for large x.
Output erfc(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// 1 / (1 + exp(-x)).
Output sigmoid(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The largest whole number that is not above x.
Output floor(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The smallest whole number that is not below x.
Output ceil(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// The nearest whole number; of two, the even one. Signed integers stay as they are.
Output round(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// round() for floats, under the name that C gives it.
Output rint(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// Whether x is NaN, as bool.
Output is_nan(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// Whether x is infinite, as bool.
Output is_inf(const Operand& x, const OpOptions& options = {}, Location where = Location::here());
/// Whether x is neither infinite nor NaN, as bool.
Output is_finite(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// `x` in another dtype. A float loses its fraction on the way to an integer; if it is NaN or out
/// of range, it becomes the lowest int32 or int64, as in TensorFlow on x86. All but zero become
/// true.
Output cast(const Operand& x, DType dtype, const OpOptions& options = {},
            Location where = Location::here());

/// `tensor`, unless it holds a NaN or an infinity: then the run throws InvalidArgumentError with
/// `message`. Its gradient is checked too.
Output check_numerics(const Operand& tensor, const std::string& message,
                      const OpOptions& options = {}, Location where = Location::here());

// ---- Functions of two tensors. They take any numbers, unless they say otherwise.

/// x + y.
Output add(const Operand& x, const Operand& y, const OpOptions& options = {},
           Location where = Location::here());
/// x - y.
Output subtract(const Operand& x, const Operand& y, const OpOptions& options = {},
                Location where = Location::here());
/// x * y.
Output multiply(const Operand& x, const Operand& y, const OpOptions& options = {},
                Location where = Location::here());
/// x * y for floats, but 0 where y is 0, even if x is NaN or infinite.
Output multiply_no_nan(const Operand& x, const Operand& y, const OpOptions& options = {},
                       Location where = Location::here());
/// x / y, as a float: int32 and int64 become float64 first, and uint8 float32.
Output divide(const Operand& x, const Operand& y, const OpOptions& options = {},
              Location where = Location::here());
/// Another name for divide().
Output truediv(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// x / y for floats.
Output realdiv(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// x / y for floats, and floordiv() for integers.
Output div(const Operand& x, const Operand& y, const OpOptions& options = {},
           Location where = Location::here());
/// x / y for floats, but 0 where y is 0.
Output divide_no_nan(const Operand& x, const Operand& y, const OpOptions& options = {},
                     Location where = Location::here());
/// TensorFlow 1's name for divide_no_nan().
Output div_no_nan(const Operand& x, const Operand& y, const OpOptions& options = {},
                  Location where = Location::here());
/// x / y, rounded down.
Output floordiv(const Operand& x, const Operand& y, const OpOptions& options = {},
                Location where = Location::here());
/// The remainder of floordiv(), which has the sign of y.
Output floormod(const Operand& x, const Operand& y, const OpOptions& options = {},
                Location where = Location::here());
/// Another name for floormod().
Output mod(const Operand& x, const Operand& y, const OpOptions& options = {},
           Location where = Location::here());
/// x / y, rounded towards zero as in C++.
Output truncatediv(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// The remainder of truncatediv(), which has the sign of x.
Output truncatemod(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// x to the power y. A negative power of an integer makes the run throw InvalidArgumentError.
Output pow(const Operand& x, const Operand& y, const OpOptions& options = {},
           Location where = Location::here());
/// x * log(y) for floats, but 0 where x is 0.
Output xlogy(const Operand& x, const Operand& y, const OpOptions& options = {},
             Location where = Location::here());
/// x * log1p(y) for floats, but 0 where x is 0.
Output xlog1py(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// x / y for floats, but 0 where x is 0.
Output xdivy(const Operand& x, const Operand& y, const OpOptions& options = {},
             Location where = Location::here());
/// The larger of x and y; NaN if either is.
Output maximum(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// The smaller of x and y; NaN if either is.
Output minimum(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// (x - y) * (x - y).
Output squared_difference(const Operand& x, const Operand& y, const OpOptions& options = {},
                          Location where = Location::here());
/// The angle of the point (x, y), in [-pi, pi], for floats.
Output atan2(const Operand& y, const Operand& x, const OpOptions& options = {},
             Location where = Location::here());

// ---- Comparisons and logic. All give bool.

/// x == y, for any dtype.
Output equal(const Operand& x, const Operand& y, const OpOptions& options = {},
             Location where = Location::here());
/// x != y, for any dtype.
Output not_equal(const Operand& x, const Operand& y, const OpOptions& options = {},
                 Location where = Location::here());
/// x < y.
Output less(const Operand& x, const Operand& y, const OpOptions& options = {},
            Location where = Location::here());
/// x <= y.
Output less_equal(const Operand& x, const Operand& y, const OpOptions& options = {},
                  Location where = Location::here());
/// x > y.
Output greater(const Operand& x, const Operand& y, const OpOptions& options = {},
               Location where = Location::here());
/// x >= y.
Output greater_equal(const Operand& x, const Operand& y, const OpOptions& options = {},
                     Location where = Location::here());
/// Whether both are true.
Output logical_and(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// Whether either is true.
Output logical_or(const Operand& x, const Operand& y, const OpOptions& options = {},
                  Location where = Location::here());
/// Whether exactly one is true.
Output logical_xor(const Operand& x, const Operand& y, const OpOptions& options = {},
                   Location where = Location::here());
/// Whether x is false.
Output logical_not(const Operand& x, const OpOptions& options = {},
                   Location where = Location::here());

// ---- Choosing, limiting and summing.

/// `x` where `condition` is true and `y` elsewhere. All three are broadcast, as in TensorFlow 2.
Output where(const Operand& condition, const Operand& x, const Operand& y,
             const OpOptions& options = {}, Location where = Location::here());

/// TensorFlow 1's where(). `x` and `y` have one shape. `condition` has it too, or is a scalar, or
/// is a vector that chooses whole rows.
Output select(const Operand& condition, const Operand& x, const Operand& y,
              const OpOptions& options = {}, Location where = Location::here());

/// `t`, held between two limits that broadcast to its shape. NaN stays NaN.
Output clip_by_value(const Operand& t, const Operand& clip_value_min, const Operand& clip_value_max,
                     const OpOptions& options = {}, Location where = Location::here());

/// The sum of one or more tensors of one shape. A run adds each term as soon as it is computed,
/// and frees it.
Output add_n(const OperandList& inputs, const OpOptions& options = {},
             Location where = Location::here());

/// `t`, scaled down if need be so that its L2 norm over `axes` (by default, all) is at most
/// `clip_norm`.
Output clip_by_norm(const Operand& t, const Operand& clip_norm, const Operand& axes = std::nullopt,
                    const OpOptions& options = {}, Location where = Location::here());

/// The options of l2_normalize().
struct L2NormalizeOptions {
  double epsilon = 1e-12;  ///< The least that the squared norm is taken to be.
  std::string name{};      ///< The result's name.
};

/// `x` divided by its L2 norm over `axis`: one axis, several, or by default all.
Output l2_normalize(const Operand& x, const Operand& axis = std::nullopt,
                    const L2NormalizeOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
