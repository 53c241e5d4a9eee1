/// \file
/// Functions of a Packet that are made of those in packet.h. All of them keep a NaN.
#pragma once

#include "ops/kernels/loops/packet.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

inline constexpr float kInfinity = __builtin_inff();

KILN_INLINE Packet zeros() { return broadcast(0.0F); }
KILN_INLINE Packet ones() { return broadcast(1.0F); }

KILN_INLINE Packet negate(Packet x) { return bit_xor(x, broadcast(-0.0F)); }
KILN_INLINE Packet abs(Packet x) { return and_not(x, broadcast(-0.0F)); }
/// `magnitude`, which may be negative only where `x` is, with the sign of `x`.
KILN_INLINE Packet with_sign_of(Packet magnitude, Packet x) {
  return bit_or(magnitude, bit_and(x, broadcast(-0.0F)));
}

/// The opposite mask.
KILN_INLINE Packet invert(Packet mask) { return bit_xor(mask, equal(zeros(), zeros())); }
/// 1 in the true lanes, 0 in the others.
KILN_INLINE Packet one_where(Packet mask) { return bit_and(mask, ones()); }
/// A mask of the lanes that hold a NaN. Read as a number, a true lane is a NaN too.
KILN_INLINE Packet is_nan(Packet x) { return invert(equal(x, x)); }

/// As max() and min(), but NaN where either is.
KILN_INLINE Packet maximum(Packet a, Packet b) { return bit_or(max(a, b), is_nan(b)); }
KILN_INLINE Packet minimum(Packet a, Packet b) { return bit_or(min(a, b), is_nan(b)); }

/// The polynomial with these coefficients, of which the first is that of the highest power.
template <int kCount>
KILN_INLINE Packet polynomial(Packet x, const float (&coefficients)[kCount]) {
  Packet sum = broadcast(coefficients[0]);
  for (int i = 1; i < kCount; ++i) sum = mul_add(sum, x, broadcast(coefficients[i]));
  return sum;
}

/// exp(x) as scale * (1 + fraction), where scale is a power of two: exp(1) is 2 * (1 + 0.359).
struct SplitExp {
  Packet scale;
  Packet fraction;
};

/// Splits exp(x) / 2^halvings, for x in [-88, 89]. The fraction is accurate near zero. The scale is
/// zero below -87.68; above 88.37 it is infinite, unless it is halved.
KILN_INLINE SplitExp split_exp(Packet x, Packet halvings = zeros()) {
  // Adding 1.5 * 2^23 rounds to a whole number, left in the low bits; 127 is the exponent's bias.
  const Packet rounder = sub(broadcast(12582912.0F + 127.0F), halvings);
  const Packet biased = mul_add(x, broadcast(1.44269504F), rounder);
  const Packet power = sub(biased, rounder);
  // r = x - power * log(2), with log(2) in two parts so that the first product is exact.
  Packet r = mul_add(power, broadcast(-0.693359375F), x);
  r = mul_add(power, broadcast(2.12194440e-4F), r);
  // (exp(r) - 1 - r) / r^2 on |r| <= log(2) / 2, interpolated at the Chebyshev points.
  Packet p = mul_add(r, broadcast(0.00139261759F), broadcast(0.00836317334F));
  p = mul_add(r, p, broadcast(0.0416665561F));
  p = mul_add(r, p, broadcast(0.166665778F));
  p = mul_add(r, p, broadcast(0.5F));
  return {shift_into_exponent(biased), mul_add(mul(r, r), p, r)};
}

/// Outside this range, exp(x) is zero or infinite.
KILN_INLINE Packet clamp_for_exp(Packet x) {
  return min(max(x, broadcast(-88.0F)), broadcast(89.0F));
}

/// The value of a SplitExp.
KILN_INLINE Packet joined(SplitExp e) {
#if defined(__FMA__)
  return mul_add(e.scale, e.fraction, e.scale);
#else
  // Rounded on its own, scale * fraction may be a denormal, which would be flushed.
  return mul(e.scale, add(e.fraction, ones()));
#endif
}

/// Results up to the largest float need a scale of 2^128, so large ones are halved and doubled.
KILN_INLINE Packet exp(Packet x) {
  const Packet halvings = one_where(less(ones(), x));
  const Packet y = joined(split_exp(clamp_for_exp(x), halvings));
  return mul_add(y, halvings, y);
}

/// exp(x), for x up to 88.
KILN_INLINE Packet bounded_exp(Packet x) {
  return x < broadcast(-88.0F) ? zeros() : joined(split_exp(x));
}

/// exp(x) - 1, for x up to 88.
KILN_INLINE Packet bounded_expm1(Packet x) {
  const SplitExp e = split_exp(max(x, broadcast(-87.0F)));
  return mul_add(e.scale, e.fraction, sub(e.scale, ones()));
}

/// Halves and doubles as exp() does.
KILN_INLINE Packet expm1(Packet x) {
  const Packet halvings = one_where(less(ones(), x));
  const SplitExp e = split_exp(clamp_for_exp(x), halvings);
  const Packet minus_one = mul_add(halvings, broadcast(0.5F), broadcast(-1.0F));
  const Packet y = mul_add(e.scale, e.fraction, add(e.scale, minus_one));
  return with_sign_of(mul_add(y, halvings, y), x);  // Only -0 lacks its sign by now.
}

/// log(1 + x), as log(u) * x / (u - 1). The quotient makes up for the rounding of u = 1 + x.
KILN_INLINE Packet log1p(Packet x) {
  const Packet u = add(x, ones());
  const Packet is_x = bit_or(equal(u, ones()), equal(u, broadcast(kInfinity)));
  return select(is_x, x, mul(log(u), div(x, sub(u, ones()))));
}

/// 1 + exp(x). Every lane's scale is halved and doubled, where exp() does that only to large ones.
/// A tiny scale then underflows sooner, but would be lost beside the 1 anyway.
KILN_INLINE Packet one_plus_exp(Packet x) {
  const SplitExp e = split_exp(min(max(x, broadcast(-87.0F)), broadcast(89.0F)), ones());
  const Packet two = broadcast(2.0F);
  return mul_add(e.scale, mul_add(e.fraction, two, two), ones());
}

KILN_INLINE Packet sigmoid(Packet x) {
  const SplitExp e = split_exp(clamp_for_exp(negate(x)));
  return div(ones(), mul_add(e.scale, add(e.fraction, ones()), ones()));
}

KILN_INLINE Packet tanh(Packet x) {
  const Packet t = bounded_expm1(mul(abs(x), broadcast(-2.0F)));
  return with_sign_of(abs(div(t, add(t, broadcast(2.0F)))), x);
}

/// exp(|x|) / 4, which overflows only after sinh(x) and cosh(x) have.
KILN_INLINE Packet quarter_exp(Packet x) {
  return joined(split_exp(min(abs(x), broadcast(89.6F)), broadcast(2.0F)));
}

KILN_INLINE Packet cosh(Packet x) {
  const Packet quarter = quarter_exp(x);
  return mul_add(quarter, broadcast(2.0F), div(broadcast(0.125F), quarter));
}

/// Below 1 the two exponentials would cancel, so there it is the Taylor series.
KILN_INLINE Packet sinh(Packet x) {
  constexpr float kSeries[] = {1 / 39916800.0F, 1 / 362880.0F, 1 / 5040.0F, 1 / 120.0F, 1 / 6.0F};
  const Packet a = abs(x);
  const Packet square = mul(a, a);
  const Packet near = mul_add(mul(a, square), polynomial(square, kSeries), a);
  const Packet quarter = quarter_exp(x);
  const Packet far = mul_add(quarter, broadcast(2.0F), div(broadcast(-0.125F), quarter));
  return with_sign_of(select(less(ones(), a), far, near), x);
}

/// Both polynomials interpolate at the Chebyshev points of their ranges.
KILN_INLINE Packet erf(Packet x) {
  // erf(x) / x, in x^2, for |x| <= 1.
  constexpr float kNear[] = {7.87587487e-05F, -0.00080168643F, 0.00518908724F, -0.0268542115F,
                             0.112835944F,    -0.37612626F,    1.12837911F};
  // log(erfc(a)), in a - 1, for a in [1, 4]. From there on erf rounds to 1.
  constexpr float kFar[] = {1.6371514e-06F,  -3.29608301e-05F, 0.000320239575F,
                            -0.00205430086F, 0.0100778081F,    -0.041575741F,
                            -0.84310472F,    -2.63896775F,     -1.84960556F};
  const Packet a = min(abs(x), broadcast(4.0F));
  const Packet near = polynomial(mul(a, a), kNear);
  const Packet far = polynomial(sub(a, ones()), kFar);
  return with_sign_of(select(less(ones(), a), negate(bounded_expm1(far)), mul(near, a)), x);
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
