/// \file
/// The sums of a tile whose few columns would leave wide vectors half idle. For tile.cc.
///
/// The usual tile gives each lane a column. This one gives each column a pair of lanes, which take
/// turns along the depth and are added at the end. With four lanes, and weights `w[k][column]`:
///
///     x[0]     x[1]     x[0]     x[1]        the left row, of which two floats are broadcast
///     w[0][0]  w[1][0]  w[0][1]  w[1][1]     two rows of the weights, interleaved
///
/// So columns are rounded up only to half a vector, and each load serves twice the multiply-adds.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#include "ops/kernels/loops/epilogue.h"
#include "ops/kernels/loops/packet.h"
#include "ops/kernels/loops/tile.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// The pairs in a Packet.
inline constexpr int kPairs = kLanes / 2;

/// Only AVX-512 has vectors as wide as a network's narrow layers, and can shuffle them at will.
inline constexpr bool kHasPairedTile = kLanes >= 16;

/// A shorter segment does not repay adding up the pairs.
inline constexpr int kLeastPairedDepth = 8;

using LaneNumbers = std::make_integer_sequence<int, kLanes>;

/// `from[0]` and `from[1]` in every pair.
KILN_INLINE Packet broadcast_pair(const float* from) {
  using Pairs = uint64_t __attribute__((vector_size(sizeof(Packet))));
  uint64_t pair = 0;
  std::memcpy(&pair, from, sizeof(pair));
  return reinterpret_cast<Packet>(Pairs{} + pair);
}

/// Pair `i` of the result is lane `kFirst + i` of `a` and of `b`.
template <int kFirst, int... kLane>
KILN_INLINE Packet interleave(Packet a, Packet b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return Packet{(kLane % 2 == 0 ? a : b)[kFirst + kLane / 2]...};
}

/// Lane kSide, 0 or 1, of each pair of `a` and then of `b`.
template <int kSide, int... kLane>
KILN_INLINE Packet side_of_pairs(Packet a, Packet b,
                                 std::integer_sequence<int, kLane...> /*lanes*/) {
  return Packet{(kLane < kPairs ? a : b)[kLane % kPairs * 2 + kSide]...};
}

/// Adds the terms at two depths. `left(r)` has both floats of row `r` in every pair. The weights
/// from column `c` on are at `first + c`, and `second(c)`.
template <int kRows, int kHalves, class Left, class Second>
KILN_INLINE void multiply_at_two_depths(Sums<kRows, kHalves>& pairs, const Left& left,
                                        const float* first, const Second& second) {
  Packet right[kHalves];
  KILN_UNROLL
  for (int h = 0; h < kHalves; ++h) {
    const int c = h / 2 * kLanes;
    right[h] = h % 2 == 0 ? interleave<0>(load(first + c), second(c), LaneNumbers{})
                          : interleave<kPairs>(load(first + c), second(c), LaneNumbers{});
  }
  KILN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Packet both = left(r);
    KILN_UNROLL
    for (int h = 0; h < kHalves; ++h) pairs.at[r][h] = mul_add(both, right[h], pairs.at[r][h]);
  }
}

/// Sets `sums` to those of the first kHalves half packets of the panel at `strip.weights + panel`.
template <int kHalves, int kRows>
KILN_INLINE void sum_in_pairs(const Strip& strip, int64_t panel,
                              Sums<kRows, (kHalves + 1) / 2>& sums) {
  const float* weights = strip.weights + panel;
  uintptr_t ahead = strip.ahead + panel * sizeof(float);
  const int64_t last = strip.shift + strip.depth - 1;
  const int64_t stride = strip.weight_stride;
  const Packet zero = broadcast(0);
  Sums<kRows, kHalves> pairs;
  pairs.clear();
  for (int segment = 0; segment < strip.segments; ++segment) {
    const float* rows[kRows];
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = strip.rows[segment * kTileRows + r];
    int64_t k = strip.shift;
    for (; k < last; k += 2, weights += 2 * stride, ahead += 2 * strip.ahead_stride) {
      prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
      multiply_at_two_depths(
          pairs, [&](int r) KILN_INLINE_LAMBDA { return broadcast_pair(rows[r] + k); }, weights,
          [&](int c) KILN_INLINE_LAMBDA { return load(weights + stride + c); });
    }
    if (k > last) continue;
    // Both factors of an odd depth's missing term are zero: zero times infinity would be NaN.
    const auto alone = [&](int r) KILN_INLINE_LAMBDA {
      return bit_and(broadcast(rows[r][k]), interleave<0>(equal(zero, zero), zero, LaneNumbers{}));
    };
    multiply_at_two_depths(pairs, alone, weights, [&](int) KILN_INLINE_LAMBDA { return zero; });
    weights += stride;
  }
  sums.each([&](Packet& sum, int r, int c) KILN_INLINE_LAMBDA {
    const int h = c / kPairs;
    const Packet low = pairs.at[r][h];
    const Packet high = h + 1 < kHalves ? pairs.at[r][h + 1] : low;
    sum =
        add(side_of_pairs<0>(low, high, LaneNumbers{}), side_of_pairs<1>(low, high, LaneNumbers{}));
  });
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
