// An index drawn without bias, from the words that TensorFlow's samplers would take for it.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "ops/random/stream.h"

namespace kiln {

// A number in [0, count), where `count` is positive. `Bits` is std::uint32_t or std::uint64_t.
template <class Bits>
Bits random_index(RandomWords& words, Bits count) {
  // Without the lowest draws, every remainder is equally likely.
  const Bits lowest =
      std::has_single_bit(count) ? 0 : (std::numeric_limits<Bits>::max() % count) + 1;
  while (true) {
    Bits bits = words.next();
    if constexpr (kWordsPer<Bits> == 2) bits |= Bits{words.next()} << 32;
    if (bits >= lowest) return bits % count;
  }
}

}  // namespace kiln
