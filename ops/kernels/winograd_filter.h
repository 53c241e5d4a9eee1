/// \file
/// A filter as Winograd's method reads it (see winograd.h): for each point, a packed matrix with a
/// row for each input channel of each piece.
#pragma once

#include <cstdint>

#include "ops/kernels/winograd_patches.h"

namespace kiln::kernels {

/// The floats from one point's matrix to the next.
int64_t winograd_point_floats(const ConvShape& shape, WinogradSize size, Isa isa);

/// Transforms and packs the filter of `shape`. If `backward`, it is given the `[3, 3, out, in]`
/// filter of the convolution whose input's gradient this one computes, and the size is 4 x 4.
void pack_winograd_filter(const ConvShape& shape, WinogradSize size, Isa isa, const float* filter,
                          bool backward, float* packed, const Workers& workers);

}  // namespace kiln::kernels
