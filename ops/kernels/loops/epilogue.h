/// \file
/// Sums in registers, and the epilogue that stores them. For sources that include packet.h.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/packet.h"
#include "ops/kernels/loops/tile.h"

/// Unrolls the next loop wholly, so that the arrays which it indexes can live in registers.
#define KILN_UNROLL _Pragma("GCC unroll 32")

/// Follows the parameters of a lambda in a hot loop.
#define KILN_INLINE_LAMBDA __attribute__((always_inline))

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// The packets in a row of a tile: its sums take three quarters of the registers.
inline constexpr int kPanelPackets = kRegisters / 8;
inline constexpr int kPanelWidth = kPanelPackets * kLanes;
static_assert(kPanelWidth <= kMaxPanelWidth);

/// The floats in a cache line.
inline constexpr int kLineFloats = 16;

/// `value`, with its origin hidden from the compiler. GCC would otherwise work out each address in
/// a tile ahead of time, and run out of registers.
template <typename T>
KILN_INLINE T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Asks for the line of `base[offset]`, which may lie outside the buffer.
KILN_INLINE void prefetch_at(const float* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(float);
  prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Reads and writes whole packets.
struct AllLanes {
  KILN_INLINE static Packet read(const float* from) { return load(from); }
  KILN_INLINE static void write(float* to, Packet value) { store(to, value); }
};

/// Reads and writes the start of a packet, at the end of a row.
struct PartialLanes {
  int count;
  KILN_INLINE Packet read(const float* from) const { return load_first(from, count); }
  KILN_INLINE void write(float* to, Packet value) const { store_first(to, value, count); }
};

/// Calls `body(column, lanes)` for each packet of a row, with AllLanes or PartialLanes.
template <typename Body>
KILN_INLINE void each_packet(int64_t columns, const Body& body) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) body(column, AllLanes{});
  if (column < columns) body(column, PartialLanes{static_cast<int>(columns - column)});
}

/// The same for a body that may be repeated. The last packet overlaps the one before it, if there
/// is one, since whole packets are quicker.
template <typename Body>
KILN_INLINE void each_packet_overlapping(int64_t columns, const Body& body) {
  if (columns < kLanes) return body(0, PartialLanes{static_cast<int>(columns)});
  const int64_t last = columns - kLanes;
  for (int64_t column = 0; column < columns; column += kLanes) {
    body(column < last ? column : last, AllLanes{});
  }
}

/// A block of sums. Row `r` belongs at `origin + rows[r]` of the output.
template <int kRows, int kPackets>
struct Sums {
  Packet at[kRows][kPackets];

  /// Calls `body(sum, row, column)` on each packet.
  template <typename Body>
  KILN_INLINE void each(const Body& body) {
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      KILN_UNROLL
      for (int p = 0; p < kPackets; ++p) body(at[r][p], r, p * kLanes);
    }
  }

  /// Replaces each sum with `function(sum)`.
  template <typename Function>
  KILN_INLINE void map(const Function& function) {
    each([&](Packet& sum, int, int) KILN_INLINE_LAMBDA { sum = function(sum); });
  }

  KILN_INLINE void clear() {
    each([](Packet& sum, int, int) KILN_INLINE_LAMBDA { sum = broadcast(0); });
  }

  template <typename Lanes>
  KILN_INLINE void add_rows(const float* from, const int64_t* rows, Lanes lanes) {
    from = opaque(from);
    each([&](Packet& sum, int r, int c)
             KILN_INLINE_LAMBDA { sum = add(sum, lanes.read(from + rows[r] + c)); });
  }

  template <typename Lanes>
  KILN_INLINE void write(float* to, const int64_t* rows, Lanes lanes) {
    to = opaque(to);
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* row = to + rows[r];
      KILN_UNROLL
      for (int p = 0; p < kPackets; ++p) lanes.write(row + p * kLanes, at[r][p]);
    }
  }

  template <typename Lanes>
  KILN_INLINE void scale_and_shift(const Epilogue& epilogue, int64_t column, Lanes lanes) {
    if (epilogue.scale == nullptr && epilogue.bias == nullptr) return;
    KILN_UNROLL
    for (int p = 0; p < kPackets; ++p) {
      const int64_t c = column + int64_t{p} * kLanes;
      const Packet scale = epilogue.scale ? lanes.read(epilogue.scale + c) : broadcast(1);
      const Packet bias = epilogue.bias ? lanes.read(epilogue.bias + c) : broadcast(-0.0F);
      KILN_UNROLL
      for (int r = 0; r < kRows; ++r) at[r][p] = mul_add(at[r][p], scale, bias);
    }
  }

  template <typename Lanes>
  KILN_INLINE void activate(const Epilogue& epilogue, int64_t column, Lanes lanes) {
    using Activation = Epilogue::Activation;
    if (epilogue.activation == Activation::kNone) return;
    const Packet zero = broadcast(0);
    if (epilogue.activation == Activation::kLeakyRelu) {
      KILN_UNROLL
      for (int p = 0; p < kPackets; ++p) {
        const Packet slope = epilogue.slopes != nullptr
                                 ? lanes.read(epilogue.slopes + column + int64_t{p} * kLanes)
                                 : broadcast(epilogue.alpha);
        KILN_UNROLL
        for (int r = 0; r < kRows; ++r) {
          at[r][p] = zero < at[r][p] ? at[r][p] : mul(at[r][p], slope);
        }
      }
      return;
    }
    map([&](Packet x) KILN_INLINE_LAMBDA { return max(x, zero); });
    if (epilogue.activation == Activation::kRelu6) {
      map([](Packet x) KILN_INLINE_LAMBDA { return min(x, broadcast(6)); });
    }
  }

  /// Applies the epilogue. The block starts at `column` of the scale and the bias.
  template <typename Lanes>
  KILN_INLINE void finish(const Epilogue& epilogue, int64_t column, int64_t origin,
                          const int64_t* rows, Lanes lanes) {
    scale_and_shift(epilogue, column, lanes);
    if (epilogue.residual != nullptr) add_rows(epilogue.residual + origin, rows, lanes);
    activate(epilogue, column, lanes);
    if (epilogue.gate == nullptr) return;
    const float* gate = opaque(epilogue.gate + origin);
    each([&](Packet& sum, int r, int c) KILN_INLINE_LAMBDA {
      const Packet open = less(broadcast(0), lanes.read(gate + rows[r] + c));
      sum = mul(sum, select(open, broadcast(1), broadcast(0)));
    });
  }
};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
