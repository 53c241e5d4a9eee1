/// \file
/// What one core can do with each instruction set.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// The vector unit.
struct MachineKernels {
  /// The floats in a vector.
  int lanes;

  /// Runs `rounds` rounds of independent multiply-adds in registers, and returns the count of
  /// floating-point operations done. Timing it gives the peak that other kernels are held against.
  double (*multiply_add_at_peak)(int32_t rounds);
};
KILN_DECLARE_KERNELS(MachineKernels)

}  // namespace kiln::kernels
