/// \file
/// Measures what one core can do with each instruction set, for the benchmarks.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

struct MachineKernels {
  /// Runs `rounds` rounds of independent multiply-adds in registers, and returns the count of
  /// floating-point operations done. Timing it gives the peak to compare other loops with.
  double (*multiply_add_at_peak)(int32_t rounds);
};
KILN_DECLARE_KERNELS(MachineKernels)

}  // namespace kiln::kernels
