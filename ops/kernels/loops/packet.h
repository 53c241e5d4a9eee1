/// \file
/// Wraps Eigen's packet layer, its portable names for vector instructions. That layer is internal
/// to Eigen and may change with it, so no other file uses it directly. Only the source files in
/// this folder may include this header.
#pragma once

#ifndef KILN_ISA_NAMESPACE
#error "packet.h is for the source files in ops/kernels/loops"
#endif

#include <Eigen/Core>
#include <cstdint>
#include <cstring>

/// For the small functions of a hot loop, whose vectors must stay in registers.
#define KILN_INLINE inline __attribute__((always_inline))

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// The widest vector of floats.
using Packet = Eigen::internal::packet_traits<float>::type;

/// The floats in a Packet.
inline constexpr int kLanes = Eigen::internal::packet_traits<float>::size;

/// The vector registers that the compiler can use.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

/// `value` in every lane.
KILN_INLINE Packet broadcast(float value) { return Eigen::internal::pset1<Packet>(value); }

/// Reads kLanes floats, at any alignment.
KILN_INLINE Packet load(const float* from) { return Eigen::internal::ploadu<Packet>(from); }

/// Writes kLanes floats, at any alignment.
KILN_INLINE void store(float* to, Packet value) { Eigen::internal::pstoreu(to, value); }

/// Reads only the first `count` floats, 0 to kLanes. The other lanes are zero.
KILN_INLINE Packet load_first(const float* from, int count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
#elif defined(__AVX2__)
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
#else
  float lanes[kLanes];
  for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0.0F;
  return load(lanes);
#endif
}

/// Writes only the first `count` lanes, 0 to kLanes.
KILN_INLINE void store_first(float* to, Packet value, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1U << count) - 1), value);
#elif defined(__AVX2__)
  // AVX2's masked store is microcoded on AMD, and slower than this.
  if (count == kLanes) return store(to, value);
  __m128 rest = _mm256_castps256_ps128(value);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(value, 1);
  }
  if ((count & 2) != 0) {
    std::memcpy(to + (count & 4), &rest, 2 * sizeof(float));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) to[count - 1] = _mm_cvtss_f32(rest);
#else
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = value[i];
  }
#endif
}

/// Lane-wise arithmetic.
KILN_INLINE Packet add(Packet a, Packet b) { return Eigen::internal::padd(a, b); }
KILN_INLINE Packet sub(Packet a, Packet b) { return Eigen::internal::psub(a, b); }
KILN_INLINE Packet mul(Packet a, Packet b) { return Eigen::internal::pmul(a, b); }
KILN_INLINE Packet div(Packet a, Packet b) { return Eigen::internal::pdiv(a, b); }

/// Correctly rounded. On x86, Eigen 3.4 refines an estimate, and gives NaN for infinity.
KILN_INLINE Packet sqrt(Packet a) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(a);
#elif defined(__AVX__)
  return _mm256_sqrt_ps(a);
#elif defined(__SSE2__)
  return _mm_sqrt_ps(a);
#else
  return Eigen::internal::psqrt(a);
#endif
}

/// a * b + c, with one rounding where the instruction set has that.
KILN_INLINE Packet mul_add(Packet a, Packet b, Packet c) { return Eigen::internal::pmadd(a, b, c); }

/// The larger and the smaller of each pair of lanes. A NaN in `a` stays; one in `b` may be lost.
KILN_INLINE Packet max(Packet a, Packet b) { return Eigen::internal::pmax(a, b); }
KILN_INLINE Packet min(Packet a, Packet b) { return Eigen::internal::pmin(a, b); }

/// Masks for `select`. Both are false in a lane that holds a NaN.
KILN_INLINE Packet less(Packet a, Packet b) { return Eigen::internal::pcmp_lt(a, b); }
KILN_INLINE Packet equal(Packet a, Packet b) { return Eigen::internal::pcmp_eq(a, b); }

/// Whether the mask is true in any lane.
KILN_INLINE bool any(Packet mask) { return Eigen::internal::predux_any(mask); }

/// `a` in the lanes where `mask` is true, `b` in the others.
KILN_INLINE Packet select(Packet mask, Packet a, Packet b) {
  return Eigen::internal::pselect(mask, a, b);
}

/// Bitwise logic, on masks and on numbers. `and_not` is a & ~b.
KILN_INLINE Packet bit_and(Packet a, Packet b) { return Eigen::internal::pand(a, b); }
KILN_INLINE Packet bit_or(Packet a, Packet b) { return Eigen::internal::por(a, b); }
KILN_INLINE Packet bit_xor(Packet a, Packet b) { return Eigen::internal::pxor(a, b); }
KILN_INLINE Packet and_not(Packet a, Packet b) { return Eigen::internal::pandnot(a, b); }

/// Moves the low 9 bits of each lane into its sign and exponent, and clears the rest.
KILN_INLINE Packet shift_into_exponent(Packet a) {
  using Integers = Eigen::internal::unpacket_traits<Packet>::integer_packet;
  const auto bits = Eigen::internal::preinterpret<Integers>(a);
  return Eigen::internal::preinterpret<Packet>(Eigen::internal::plogical_shift_left<23>(bits));
}

/// Whole numbers: down, up, and the nearest with ties to even.
KILN_INLINE Packet floor(Packet a) { return Eigen::internal::pfloor(a); }
KILN_INLINE Packet ceil(Packet a) { return Eigen::internal::pceil(a); }
KILN_INLINE Packet rint(Packet a) { return Eigen::internal::print(a); }

/// Eigen's approximations, good to a few units in the last place. packet_math.h has more, and
/// its own exp(): Eigen 3.4's overflows too soon on AVX-512.
KILN_INLINE Packet log(Packet a) { return Eigen::internal::plog(a); }
KILN_INLINE Packet sin(Packet a) { return Eigen::internal::psin(a); }
KILN_INLINE Packet cos(Packet a) { return Eigen::internal::pcos(a); }

/// The largest and the smallest lane, of lanes that hold no NaN; and the product of the lanes.
KILN_INLINE float max_lanes(Packet a) { return Eigen::internal::predux_max(a); }
KILN_INLINE float min_lanes(Packet a) { return Eigen::internal::predux_min(a); }
KILN_INLINE float multiply_lanes(Packet a) { return Eigen::internal::predux_mul(a); }

/// The sum of the lanes.
KILN_INLINE float sum_lanes(Packet a) { return Eigen::internal::predux(a); }

/// A square of kLanes packets, in the member `packet`.
using PacketSquare = Eigen::internal::PacketBlock<Packet, kLanes>;

/// Transposes `square` in place.
KILN_INLINE void transpose(PacketSquare& square) { Eigen::internal::ptranspose(square); }

/// Asks for the cache line at `address`, which need not be valid.
KILN_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
