/// \file
/// Makes a Loop (see elementwise.h) from a function of one, two or three vectors.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {

/// Reads an operand. A repeated one is copied to every lane of a buffer, which is then read with a
/// stride of 0. So one loop serves every mix of repeated and ordinary operands.
template <int kPackets>
class Reader {
 public:
  KILN_INLINE Reader(const void* data, bool repeated, float* buffer)
      : next_(static_cast<const float*>(data)), stride_(repeated ? 0 : kLanes) {
    if (!repeated) return;
    const Packet value = broadcast(*next_);
    for (int i = 0; i < kPackets; ++i) store(buffer + (i * kLanes), value);
    next_ = buffer;
  }

  template <class Lanes>
  KILN_INLINE auto read(Lanes lanes) const {
    return lanes.load(next_);
  }
  KILN_INLINE void skip(int packets) { next_ += stride_ * packets; }

 private:
  const float* next_;
  int64_t stride_;
};

/// `F` is a function of Packets.
template <int kPackets, class F, class... Readers>
KILN_INLINE void map_packets(float* out, int64_t count, Readers... readers) {
  for (; count >= kPackets * kLanes; count -= kPackets * kLanes, out += kPackets * kLanes) {
    WholeLanes<kPackets>::store(out, F{}(readers.read(WholeLanes<kPackets>{})...));
    (readers.skip(kPackets), ...);
  }
  if constexpr (kPackets > 1) {
    for (; count >= kLanes; count -= kLanes, out += kLanes) {
      WholeLanes<1>::store(out, F{}(readers.read(WholeLanes<1>{})...));
      (readers.skip(1), ...);
    }
  }
  if (const FirstLanes rest{static_cast<int>(count)}; rest.count > 0) {
    rest.store(out, F{}(readers.read(rest)...));
  }
}

/// The Loop of `F`, which takes kPackets packets in each round.
template <int kPackets, class F>
__attribute__((flatten)) static void map(void* out, const void* a, const void* b, const void* c,
                                         int64_t count, unsigned repeated) {
  alignas(64) float buffers[3][kPackets * kLanes];
  auto* to = static_cast<float*>(out);
  const Reader<kPackets> x(a, (repeated & 1U) != 0, buffers[0]);
  if constexpr (requires(Packets<1> p) { F{}(p); }) {
    map_packets<kPackets, F>(to, count, x);
  } else {
    const Reader<kPackets> y(b, (repeated & 2U) != 0, buffers[1]);
    if constexpr (requires(Packets<1> p) { F{}(p, p); }) {
      map_packets<kPackets, F>(to, count, x, y);
    } else {
      const Reader<kPackets> z(c, (repeated & 4U) != 0, buffers[2]);
      map_packets<kPackets, F>(to, count, x, y, z);
    }
  }
}

/// Makes a function of Packets from one that takes a Packet for each operand.
template <class F>
struct OnEachPacket {
  template <class... Operands>
    requires requires(Operands... operands) { F{}(operands.at[0]...); }
  KILN_INLINE auto operator()(Operands... operands) const {
    return each(F{}, operands...);
  }
};

/// For a function of few instructions. Its loop takes several packets a round, or else counting and
/// branching would be a large share of the time.
template <class F>
constexpr Loop cheap(F /*function*/) {
  return map<4, OnEachPacket<F>>;
}

/// For a function of many instructions.
template <class F>
constexpr Loop costly(F /*function*/) {
  return map<1, OnEachPacket<F>>;
}

/// For a function of Packets that is one long chain of instructions. Each of them is applied to
/// several packets in turn, so that none waits for the one before it.
template <class F>
constexpr Loop interleaved(F /*function*/) {
  return map<4, F>;
}

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
