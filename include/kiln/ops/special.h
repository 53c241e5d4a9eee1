/// \file
/// Special functions, in `kiln::extended`. They take floats, and work on each element. Two inputs
/// broadcast.
#pragma once

#include "kiln/operand.h"
#include "kiln/ops/reductions.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The logarithm of the absolute value of the gamma function.
Output lgamma(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The derivative of lgamma(); NaN at 0 and the negative integers.
Output digamma(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// Derivative number `a` of digamma(); NaN unless `a` is 0, 1, 2, ... `a` has no gradient.
Output polygamma(const Operand& a, const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// Hurwitz's zeta function: the sum of `(q + n)^-x` over `n` = 0, 1, 2, ... It needs `x > 1`, and
/// `x` has no gradient.
Output zeta(const Operand& x, const Operand& q, const OpOptions& options = {},
            Location where = Location::here());

/// The regularized lower incomplete gamma function `P(a, x)`, for `a > 0` and `x >= 0`.
Output igamma(const Operand& a, const Operand& x, const OpOptions& options = {},
              Location where = Location::here());

/// `1 - igamma(a, x)`, exact also where that is small.
Output igammac(const Operand& a, const Operand& x, const OpOptions& options = {},
               Location where = Location::here());

/// The regularized incomplete beta function `I_x(a, b)`, for positive `a` and `b` and `x` in [0,
/// 1]. The inputs that are not scalars must have one shape. Only `x` has a gradient.
Output betainc(const Operand& a, const Operand& b, const Operand& x, const OpOptions& options = {},
               Location where = Location::here());

/// The inverse of erf(); NaN outside [-1, 1].
Output erfinv(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The inverse of the standard normal distribution's cumulative function; NaN outside [0, 1].
Output ndtri(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The modified Bessel function of the first kind, of order 0.
Output bessel_i0(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// `exp(-abs(x)) * bessel_i0(x)`, which does not overflow.
Output bessel_i0e(const Operand& x, const OpOptions& options = {},
                  Location where = Location::here());

/// The modified Bessel function of the first kind, of order 1.
Output bessel_i1(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// `exp(-abs(x)) * bessel_i1(x)`, which does not overflow.
Output bessel_i1e(const Operand& x, const OpOptions& options = {},
                  Location where = Location::here());

/// The Bessel function of the first kind, of order 0.
Output bessel_j0(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// The Bessel function of the first kind, of order 1.
Output bessel_j1(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// The modified Bessel function of the second kind, of order 0, for `x > 0`.
Output bessel_k0(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// `exp(x) * bessel_k0(x)`, which does not underflow.
Output bessel_k0e(const Operand& x, const OpOptions& options = {},
                  Location where = Location::here());

/// The modified Bessel function of the second kind, of order 1, for `x > 0`.
Output bessel_k1(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// `exp(x) * bessel_k1(x)`, which does not underflow.
Output bessel_k1e(const Operand& x, const OpOptions& options = {},
                  Location where = Location::here());

/// The Bessel function of the second kind, of order 0, for `x > 0`.
Output bessel_y0(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// The Bessel function of the second kind, of order 1, for `x > 0`.
Output bessel_y1(const Operand& x, const OpOptions& options = {},
                 Location where = Location::here());

/// Dawson's integral: `exp(-x^2)` times the integral of `exp(t^2)` from 0 to `x`.
Output dawsn(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The exponential integral: of `exp(t) / t` from minus infinity to `x`. NaN for a negative `x`.
Output expint(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The integral of `cos(pi t^2 / 2)` from 0 to `x`.
Output fresnel_cos(const Operand& x, const OpOptions& options = {},
                   Location where = Location::here());

/// The integral of `sin(pi t^2 / 2)` from 0 to `x`.
Output fresnel_sin(const Operand& x, const OpOptions& options = {},
                   Location where = Location::here());

/// Spence's integral: of `log(t) / (1 - t)` from 1 to `x`. NaN for a negative `x`.
Output spence(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

/// The float32 or float64 that comes next after `x1` in the direction of `x2`.
Output nextafter(const Operand& x1, const Operand& x2, const OpOptions& options = {},
                 Location where = Location::here());

/// `log(cumsum(exp(x)))` along `axis`, without overflow.
Output cumulative_logsumexp(const Operand& x, const Operand& axis = 0,
                            const ScanOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
