/// \file
/// The activations that the planner recognizes, and their slopes. Most are x times a gate between 0
/// and 1, and the error of a result is small beside x. All of them keep a NaN.
#pragma once

#include <numbers>

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// `value` in every lane of a P, which is some Packets.
template <class P>
KILN_INLINE P all_of(double value) {
  return each([value](Packet) { return broadcast(static_cast<float>(value)); }, P{});
}

/// As polynomial() of a Packet.
template <int kCount, int kTerms>
KILN_INLINE Packets<kCount> polynomial(Packets<kCount> x, const float (&coefficients)[kTerms]) {
  auto sum = all_of<Packets<kCount>>(coefficients[0]);
  for (int i = 1; i < kTerms; ++i) {
    sum = product_plus(sum, x, all_of<Packets<kCount>>(coefficients[i]));
  }
  return sum;
}

/// 2^x, for x from -127, where it is 0, to 128, where it is infinite.
template <class P>
KILN_INLINE P bounded_exp2(P x) {
  // A minimax fit on [-1/2, 1/2].
  constexpr float kTerms[] = {0.0013264754F, 0.009671498F, 0.0555073346F,
                              0.240222424F,  0.693146978F, 1};
  const auto rounder = all_of<P>(12582912.0F + 127.0F);  // As in split_exp().
  const P biased = x + rounder;
  return each([](Packet p) { return shift_into_exponent(p); }, biased) *
         polynomial(x - (biased - rounder), kTerms);
}

/// 2^x.
template <class P>
KILN_INLINE P exp2(P x) {
  return bounded_exp2(
      each([](Packet p) { return min(max(p, broadcast(-127.0F)), broadcast(128.0F)); }, x));
}

/// x * sigmoid(logit).
template <class P>
KILN_INLINE P over_logistic(P x, P logit) {
  return each([](Packet above, Packet below) { return div(above, add(below, ones())); }, x,
              exp2(logit * all_of<P>(-std::numbers::log2e)));
}

/// The slope of x * sigmoid(logit), given x times the slope of the logit.
template <class P>
KILN_INLINE P gated_slope(P logit, P scaled_slope) {
  // The gate and 1 minus it, whichever is which. Neither is got by subtracting.
  const P odds =
      exp2(each([](Packet p) { return abs(p); }, logit) * all_of<P>(-std::numbers::log2e));
  const P larger = each([](Packet p) { return div(ones(), add(p, ones())); }, odds);
  const P smaller = odds * larger;
  return product_plus(larger * smaller, scaled_slope,
                      if_less(logit, all_of<P>(0), smaller, larger));
}

/// The probability that a standard normal number is below x.
template <class P>
KILN_INLINE P normal_below(P x) {
  // A minimax fit of log2 of the probability above a, which is below any float at kFar.
  constexpr float kTerms[] = {
      3.85138375e-09F, -1.42429496e-07F, 9.83548071e-07F, 3.06245828e-05F, -0.000749926313F,
      0.00797107315F,  -0.0531747357F,   -0.458982476F,   -1.15112894F,    -1};
  constexpr float kFar = 12.99F;
  const P a = each([](Packet p) { return min(abs(p), broadcast(kFar)); }, x);
  const P tail = bounded_exp2(polynomial(a, kTerms));
  return if_less(x, all_of<P>(0), tail, all_of<P>(1) - tail);
}

template <class P>
KILN_INLINE P gelu_slope(P x) {
  const P bell = exp2(x * x * all_of<P>(-std::numbers::log2e / 2));
  const auto height = all_of<P>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return product_plus(x * bell, height, normal_below(x));
}

/// The gate of GELU's approximation is the sigmoid of this. With `cubic` 3, it is x times its
/// slope.
template <class P>
KILN_INLINE P tanh_gelu_logit(P x, double cubic = 1) {
  return x * product_plus(x * x, all_of<P>(2 * kGeluScale * kGeluCubic * cubic),
                          all_of<P>(2 * kGeluScale));
}

template <class P>
KILN_INLINE P tanh_gelu_slope(P x) {
  return gated_slope(tanh_gelu_logit(x), tanh_gelu_logit(x, 3));
}

KILN_INLINE Packet hard_swish(Packet x) {
  const Packet gate = min(max(add(x, broadcast(3.0F)), zeros()), broadcast(6.0F));
  return mul(x, mul(gate, broadcast(1.0F / 6)));
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
