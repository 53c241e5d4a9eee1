// The kernels of the convolutions and their gradients, and the fused form of the float32 ones.
#pragma once

#include <cstdint>

#include "ops/kernels/patches.h"
#include "runtime/op/op.h"

namespace kiln {

// Which of a convolution's three tensors an op computes from the other two. The ops take the image
// (or its sizes), the filter (or its sizes) and, unless they compute it, the output's gradient.
enum class ConvRole : std::uint8_t { kForward, kInputGradient, kFilterGradient };

Kernel prepare_convolution(PrepareContext& context, const kernels::ConvShape& shape, ConvRole role);

// Packs the filter in an op of its own, chooses the method, and takes in the ops that follow.
void fuse_convolution(Rewriter& rewriter, Instr& instr, const kernels::ConvShape& shape,
                      ConvRole role);

}  // namespace kiln
