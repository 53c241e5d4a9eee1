/// \file
/// The inverse trigonometric functions of a Packet. Their polynomials are minimax fits.
#pragma once

#include <numbers>

#include "ops/kernels/loops/packet_math.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// `right_angles` * pi / 2 - angle, with what a float lacks of pi added separately.
KILN_INLINE Packet right_angles_minus(int right_angles, Packet angle) {
  const double whole = right_angles * std::numbers::pi / 2;
  const auto high = static_cast<float>(whole);
  return sub(broadcast(high), sub(angle, broadcast(static_cast<float>(whole - high))));
}

/// The angle of the point (x, y), from that of its mirror image in the first octant.
KILN_INLINE Packet atan2(Packet y, Packet x) {
  // (atan(t) / t - 1) / t^2, in t^2, for t in [0, 1].
  constexpr float kTerms[] = {0.00298230773F, -0.016612934F, 0.0436068776F, -0.0758527419F,
                              0.106812491F,   -0.142148311F, 0.199942198F,  -0.33333171F};
  const Packet across = abs(x);
  const Packet up = abs(y);
  const Packet steep = less(across, up);
  // Two zeros and two infinities have no quotient.
  const Packet t = select(equal(across, up), one_where(less(zeros(), up)),
                          div(select(steep, across, up), select(steep, up, across)));
  const Packet square = mul(t, t);
  Packet angle = mul_add(mul(t, square), polynomial(square, kTerms), t);
  angle = select(steep, right_angles_minus(1, angle), angle);
  const Packet leftwards = less(with_sign_of(ones(), x), zeros());  // True for -0 too.
  return with_sign_of(select(leftwards, right_angles_minus(2, angle), angle), y);
}

/// asin(a) for a up to 1/2, and above that acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
KILN_INLINE Packet folded_asin(Packet a, Packet above_half) {
  // (asin(t) / t - 1) / t^2, in t^2, for t in [0, 1/2].
  constexpr float kTerms[] = {0.0421461248F, 0.0241947868F, 0.045466261F, 0.074953436F,
                              0.166667507F};
  const Packet square = select(above_half, mul(sub(ones(), a), broadcast(0.5F)), mul(a, a));
  const Packet t = select(above_half, sqrt(square), a);
  return mul_add(mul(t, square), polynomial(square, kTerms), t);
}

KILN_INLINE Packet asin(Packet x) {
  const Packet above_half = less(broadcast(0.5F), abs(x));
  const Packet angle = folded_asin(abs(x), above_half);
  return with_sign_of(select(above_half, right_angles_minus(1, add(angle, angle)), angle), x);
}

KILN_INLINE Packet acos(Packet x) {
  const Packet above_half = less(broadcast(0.5F), abs(x));
  const Packet angle = folded_asin(abs(x), above_half);
  const Packet twice = add(angle, angle);
  return select(above_half, select(less(x, zeros()), right_angles_minus(2, twice), twice),
                right_angles_minus(1, with_sign_of(angle, x)));
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
