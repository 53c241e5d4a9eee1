/// \file
/// Lets one loop body serve whole vectors, a row's remainder, and dtypes that are not vectorized:
///
///     for_each_lanes<T>(count, [&](auto lanes, int64_t i) {
///       lanes.store(out + i, lanes.load(in + i) * lanes.all(2));
///     });
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "ops/kernels/loops/packet_math.h"

/// For a lambda that for_each_lanes() calls.
#define KILN_INLINE_BODY __attribute__((always_inline))

namespace kiln::kernels::KILN_ISA_NAMESPACE {

template <class T>
inline constexpr T kLowest = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

/// Packets that are worked on side by side, to hide latency and the cost of an inner loop.
template <int kCount>
struct Packets {
  Packet at[kCount];
};

/// Applies `function` to the packets at each position.
template <int kCount, class Function, class... Rest>
KILN_INLINE Packets<kCount> each(Function function, Packets<kCount> first, Rest... rest) {
  for (int i = 0; i < kCount; ++i) first.at[i] = function(first.at[i], rest.at[i]...);
  return first;
}

template <int kCount>
KILN_INLINE Packets<kCount> operator+(Packets<kCount> a, Packets<kCount> b) {
  return each([](Packet x, Packet y) { return add(x, y); }, a, b);
}
template <int kCount>
KILN_INLINE Packets<kCount> operator-(Packets<kCount> a, Packets<kCount> b) {
  return each([](Packet x, Packet y) { return sub(x, y); }, a, b);
}
template <int kCount>
KILN_INLINE Packets<kCount> operator*(Packets<kCount> a, Packets<kCount> b) {
  return each([](Packet x, Packet y) { return mul(x, y); }, a, b);
}

/// a * b + c.
template <class T>
KILN_INLINE T product_plus(T a, T b, T c) {
  return (a * b) + c;
}
template <int kCount>
KILN_INLINE Packets<kCount> product_plus(Packets<kCount> a, Packets<kCount> b, Packets<kCount> c) {
  return each([](Packet x, Packet y, Packet z) { return mul_add(x, y, z); }, a, b, c);
}

/// `yes` where a < b, else `no`.
template <class T>
KILN_INLINE T if_less(T a, T b, T yes, T no) {
  return a < b ? yes : no;
}
template <int kCount>
KILN_INLINE Packets<kCount> if_less(Packets<kCount> a, Packets<kCount> b, Packets<kCount> yes,
                                    Packets<kCount> no) {
  return each([](Packet x, Packet y, Packet p, Packet q) { return x < y ? p : q; }, a, b, yes, no);
}

/// `yes` where a == b, else `no`.
template <class T>
KILN_INLINE T if_equal(T a, T b, T yes, T no) {
  return a == b ? yes : no;
}
template <int kCount>
KILN_INLINE Packets<kCount> if_equal(Packets<kCount> a, Packets<kCount> b, Packets<kCount> yes,
                                     Packets<kCount> no) {
  return each([](Packet x, Packet y, Packet p, Packet q) { return x == y ? p : q; }, a, b, yes, no);
}

/// The larger of the two; `best` where `next` is NaN.
template <class T>
KILN_INLINE T keep_larger(T best, T next) {
#if defined(__x86_64__)
  if constexpr (!std::is_arithmetic_v<T>) {
    return each([](Packet x, Packet y) { return max(x, y); }, best, next);
  }
#endif
  return if_less(best, next, next, best);
}

/// e to the power of `x`, which is at most 0.
KILN_INLINE double exp_of(double x) { return std::exp(x); }
template <int kCount>
KILN_INLINE Packets<kCount> exp_of(Packets<kCount> x) {
  return each([](Packet p) KILN_INLINE_BODY { return bounded_exp(p); }, x);
}

/// One element of any dtype.
template <class T>
struct OneLane {
  static KILN_INLINE T all(T value) { return value; }
  static KILN_INLINE T load(const T* from) { return *from; }
  static KILN_INLINE void store(T* to, T value) { *to = value; }
  static KILN_INLINE T sum(T value) { return value; }
  static KILN_INLINE T largest(T value) { return value; }
};

/// `kCount` whole packets of floats.
template <int kCount>
struct WholeLanes {
  static KILN_INLINE Packets<kCount> all(float value) {
    Packets<kCount> result;
    for (Packet& packet : result.at) packet = broadcast(value);
    return result;
  }
  static KILN_INLINE Packets<kCount> load(const float* from) {
    Packets<kCount> result;
    for (int i = 0; i < kCount; ++i) result.at[i] = KILN_ISA_NAMESPACE::load(from + (i * kLanes));
    return result;
  }
  static KILN_INLINE void store(float* to, Packets<kCount> value) {
    for (int i = 0; i < kCount; ++i) KILN_ISA_NAMESPACE::store(to + (i * kLanes), value.at[i]);
  }
  static KILN_INLINE float sum(Packets<kCount> value) {
    for (int i = 1; i < kCount; ++i) value.at[0] = add(value.at[0], value.at[i]);
    return sum_lanes(value.at[0]);
  }
  static KILN_INLINE float largest(Packets<kCount> value) {
    for (int i = 1; i < kCount; ++i) value.at[0] = max(value.at[0], value.at[i]);
    return max_lanes(value.at[0]);
  }
};

/// The first `count` floats of a packet.
struct FirstLanes {
  static KILN_INLINE Packets<1> all(float value) { return {broadcast(value)}; }
  KILN_INLINE Packets<1> load(const float* from) const { return {load_first(from, count)}; }
  KILN_INLINE void store(float* to, Packets<1> value) const { store_first(to, value.at[0], count); }
  KILN_INLINE float sum(Packets<1> value) const { return sum_lanes(padded(value, 0)); }
  KILN_INLINE float largest(Packets<1> value) const {
    return max_lanes(padded(value, kMinusInfinity<float>));
  }
  KILN_INLINE Packet padded(Packets<1> value, float padding) const {
    static constexpr float kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Packet numbers = KILN_ISA_NAMESPACE::load(kNumbers);
    return numbers < broadcast(static_cast<float>(count)) ? value.at[0] : broadcast(padding);
  }

  int count;
};

/// Calls `body(lanes, first)` for pieces that cover [0, count), of at most `kUnroll` packets each.
template <class T, int kUnroll = 4, class Body>
KILN_INLINE void for_each_lanes(int64_t count, const Body& body) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    constexpr int64_t kUnrolled = int64_t{kUnroll} * kLanes;
    if constexpr (kUnroll > 1) {
      for (; i + kUnrolled <= count; i += kUnrolled) body(WholeLanes<kUnroll>{}, i);
    }
    for (; i + kLanes <= count; i += kLanes) body(WholeLanes<1>{}, i);
    if (i < count) body(FirstLanes{static_cast<int>(count - i)}, i);
  } else {
    for (; i < count; ++i) body(OneLane<T>{}, i);
  }
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
