/// \file
/// Functions of a Packet that would lose too many digits on the way in floats. They compute in
/// doubles, half of the lanes at a time, to about nine digits. All of them keep a NaN.
#pragma once

#include <cstdint>
#include <numbers>

#include "ops/kernels/loops/packet_math.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// The compiler's own vectors, which have the arithmetic operators and `?:`.
using Doubles = double __attribute__((vector_size(sizeof(Packet))));
using DoubleBits = uint64_t __attribute__((vector_size(sizeof(Packet))));
using HalfPacket = float __attribute__((vector_size(sizeof(Packet) / 2)));

/// Adding this rounds a double to a whole number, which it leaves in the low bits.
inline constexpr double kRounder = 0x1.8p52;
inline constexpr int kMantissaBits = 52;

KILN_INLINE Doubles doubles(double value) { return value - Doubles{}; }
KILN_INLINE DoubleBits bits_of(Doubles x) { return reinterpret_cast<DoubleBits>(x); }
KILN_INLINE Doubles from_bits(DoubleBits bits) { return reinterpret_cast<Doubles>(bits); }

KILN_INLINE Doubles half_of(Packet x, int half) {
  HalfPacket halves[2];
  std::memcpy(halves, &x, sizeof(x));
  return __builtin_convertvector(halves[half], Doubles);
}

/// Applies a function of Doubles, and rounds its result once.
template <class Function, class... Operands>
KILN_INLINE Packet in_doubles(Function function, Operands... operands) {
  HalfPacket halves[2];
  for (int half = 0; half < 2; ++half) {
    halves[half] = __builtin_convertvector(function(half_of(operands, half)...), HalfPacket);
  }
  Packet result;
  std::memcpy(&result, halves, sizeof(result));
  return result;
}

/// Puts a scalar function's results in those lanes of `result` where `mask` is true.
template <class Function>
KILN_INLINE Packet patched(Packet result, Packet mask, Function function) {
  if (!any(mask)) [[likely]] {
    return result;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if (mask[lane] != 0) result[lane] = function(lane);
  }
  return result;
}

/// As polynomial() of a Packet.
template <int kCount>
KILN_INLINE Doubles polynomial(Doubles x, const double (&coefficients)[kCount]) {
  Doubles sum = doubles(coefficients[0]);
  for (int i = 1; i < kCount; ++i) sum = (sum * x) + coefficients[i];
  return sum;
}

KILN_INLINE Doubles sqrt(Doubles x) {
  for (int lane = 0; lane < kLanes / 2; ++lane) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}

/// With x = 2^e * m and m near 1, log(m) is 2 * atanh((m - 1) / (m + 1)), a short series.
KILN_INLINE Doubles log(Doubles x) {
  constexpr double kSeries[] = {2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2};
  constexpr double kBias = 1023;
  const DoubleBits one = bits_of(doubles(1));
  const DoubleBits biased =
      (bits_of(x) + (one - bits_of(doubles(std::numbers::sqrt2 / 2)))) >> kMantissaBits;
  const Doubles m = from_bits(bits_of(x) - (biased << kMantissaBits) + one);
  const Doubles e = from_bits(biased | bits_of(doubles(kRounder))) - (kRounder + kBias);
  const Doubles s = (m - 1) / (m + 1);
  const Doubles usual = (e * std::numbers::ln2) + (s * polynomial(s * s, kSeries));
  const Doubles not_positive = x == 0 ? doubles(-kInfinity) : doubles(__builtin_nan(""));
  return x > 0 ? (x < double{kInfinity} ? usual : x) : not_positive;
}

/// Far outside the range of floats, the result is only sure to be outside it too.
KILN_INLINE Doubles exp(Doubles x) {
  constexpr double kSeries[] = {1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24,
                                1.0 / 6,     0.5,        1,         1};
  constexpr double kFar = 200;
  x = x < -kFar ? doubles(-kFar) : x;
  x = x > kFar ? doubles(kFar) : x;
  const Doubles rounded = (x * std::numbers::log2e) + kRounder;
  const Doubles scale = from_bits((bits_of(rounded) << kMantissaBits) + bits_of(doubles(1)));
  return scale * polynomial(x - ((rounded - kRounder) * std::numbers::ln2), kSeries);
}

/// Below this, a function that starts out as x rounds to x.
inline constexpr float kTiny = 0x1p-26F;

KILN_INLINE Packet times_log(Packet x, Packet y) {
  return in_doubles([](Doubles factor, Doubles a) { return factor * log(a); }, x, y);
}

KILN_INLINE Packet times_log1p(Packet x, Packet y) {
  const auto product = [](Doubles factor, Doubles a) { return factor * log(1 + a); };
  return select(less(abs(y), broadcast(kTiny)), mul(x, y), in_doubles(product, x, y));
}

/// An odd function that starts out as x, from its values for positive numbers.
template <class Function>
KILN_INLINE Packet odd_function(Packet x, Function function) {
  return select(less(abs(x), broadcast(kTiny)), x, with_sign_of(in_doubles(function, abs(x)), x));
}

KILN_INLINE Packet asinh(Packet x) {
  return odd_function(x, [](Doubles a) { return log(a + sqrt((a * a) + 1)); });
}

KILN_INLINE Packet atanh(Packet x) {
  return odd_function(x, [](Doubles a) { return 0.5 * log((1 + a) / (1 - a)); });
}

KILN_INLINE Packet acosh(Packet x) {
  return bit_or(in_doubles([](Doubles a) { return log(a + sqrt((a * a) - 1)); }, x),
                less(x, ones()));
}

KILN_INLINE Packet erfc(Packet x) {
  // A minimax fit of log(erfc(a) / t) + a^2 in t = 2 / (2 + a), as far as erfc(a) is a float.
  static constexpr double kTerms[] = {
      -0.080141696841922919, 0.37033414104408213, -0.4774806231036775, -0.39661917249662287,
      1.6895022988199353,    -1.7153582646676084, 0.75680393934635426, -0.40215868268431171,
      0.15500380861062948,   0.36483583603964093, 1.0008190991988473,  -1.2655406860060481};
  const auto of_positive = [](Doubles a) {
    const Doubles t = 2 / (2 + a);
    return t * exp(polynomial(t, kTerms) - (a * a));
  };
  const Packet tail = in_doubles(of_positive, abs(x));
  return select(less(x, zeros()), sub(broadcast(2.0F), tail), tail);
}

KILN_INLINE Packet tan(Packet x) {
  // The first part of pi / 2 has 33 bits, so its product with up to 2^20 quarter turns is exact.
  constexpr double kRightAngle[] = {0x1.921fb544p0, 0x1.0b4611a626331p-34};
  // A Pade approximant: tan(r) is near r * P(r^2) / Q(r^2) for |r| up to pi / 4.
  static constexpr double kAbove[] = {-1, 378, -17325, 135135};
  static constexpr double kBelow[] = {-28, 3150, -62370, 135135};
  const auto reduced = [&](Doubles a) {
    const Doubles rounded = (a * (2 / std::numbers::pi)) + kRounder;
    const Doubles turns = rounded - kRounder;
    const Doubles r = (a - (turns * kRightAngle[0])) - (turns * kRightAngle[1]);
    const Doubles sine = r * polynomial(r * r, kAbove);
    const Doubles cosine = polynomial(r * r, kBelow);
    const auto is_even = from_bits((bits_of(rounded) & 1) << 62) == 0;
    return (is_even ? sine : -cosine) / (is_even ? cosine : sine);
  };
  return patched(in_doubles(reduced, x), less(broadcast(0x1p20F), abs(x)),
                 [&](int lane) { return __builtin_tanf(x[lane]); });
}

KILN_INLINE Packet pow(Packet x, Packet y) {
  const Packet size =
      in_doubles([](Doubles base, Doubles power) { return exp(power * log(base)); }, abs(x), y);
  const Packet half = mul(y, broadcast(0.5F));
  const Packet is_whole = equal(floor(y), y);
  const Packet is_odd = and_not(is_whole, equal(floor(half), half));
  const Packet is_complex = and_not(bit_and(less(x, zeros()), less(broadcast(-kInfinity), x)),
                                    is_whole);  // Its bits are a NaN.
  const Packet is_one = bit_or(bit_or(equal(y, zeros()), equal(x, ones())),
                               bit_and(equal(abs(x), ones()), equal(abs(y), broadcast(kInfinity))));
  return select(is_one, ones(), bit_or(with_sign_of(size, bit_and(x, is_odd)), is_complex));
}

/// Exact, since a quotient of up to 24 bits times a float fits a double.
KILN_INLINE Packet fmod(Packet x, Packet y) {
  const auto of_positive = [](Doubles a, Doubles b) {
    const Doubles rest = a - (((a / b) + kRounder - kRounder) * b);
    return rest < 0 ? rest + b : rest;
  };
  const Packet is_usual =
      bit_and(less(div(abs(x), abs(y)), broadcast(0x1p24F)), less(abs(y), broadcast(kInfinity)));
  return patched(with_sign_of(in_doubles(of_positive, abs(x), abs(y)), x), invert(is_usual),
                 [&](int lane) { return __builtin_fmodf(x[lane], y[lane]); });
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
