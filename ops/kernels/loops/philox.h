/// \file
/// Philox 4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011): a keyed
/// function from a 128-bit counter to a block of four random words.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// The words in a block.
inline constexpr int kPhiloxWords = 4;

/// Which block to make.
struct PhiloxState {
  uint64_t key;
  uint64_t counter_low;
  uint64_t counter_high;
};

struct PhiloxKernels {
  /// Writes `blocks` blocks, counting up in `counter_low`.
  void (*generate)(const PhiloxState& first, int64_t blocks, uint32_t* words);
};
KILN_DECLARE_KERNELS(PhiloxKernels)

}  // namespace kiln::kernels
