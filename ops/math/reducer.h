// The kernel behind Sum, Max and the other reductions over axes.
#pragma once

#include <cstdint>

#include "runtime/op/kernel.h"

namespace kiln {

// For bool, kMax is "any" and kMin is "all". kMean takes no integers, and kHalfSumOfSquares only
// real floats.
enum class Reduction : std::uint8_t { kSum, kMean, kHalfSumOfSquares, kProduct, kMax, kMin };

// Reduces input 0 along each axis whose bit is set in `axes`. The order of the arithmetic follows
// from the shape alone, so the result does not depend on the threads.
Kernel prepare_reducer(PrepareContext& context, Reduction reduction, std::uint32_t axes);

}  // namespace kiln
