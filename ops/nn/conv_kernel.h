// The kernels of the convolutions and their gradients, and the fused form of the float32 ones.
#pragma once

#include <cstdint>

#include "ops/kernels/patches.h"
#include "runtime/op/op.h"

namespace kiln {

// Which of a convolution's three tensors an op computes from the other two. The ops take the image
// (or its sizes), the filter (or its sizes) and, unless they compute it, the output's gradient.
enum class ConvRole : std::uint8_t { kForward, kInputGradient, kFilterGradient };

// The dtypes that prepare_convolution() has a kernel for.
inline constexpr DTypeSet kConvolvedDTypes = kFloats | DTypeSet::of({DType::kInt32});

Kernel prepare_convolution(PrepareContext& context, const kernels::ConvShape& shape, ConvRole role);

// The cost of a convolution with this NHWC output, or of either gradient: each output pixel takes a
// multiply-add for each weight. Winograd's method is counted the same, though it multiplies less.
double convolution_cost(const Shape& output, const Shape& filter);

// Packs the filter in an op of its own, chooses the method, and takes in the ops that follow.
void fuse_convolution(Rewriter& rewriter, Instr& instr, const kernels::ConvShape& shape,
                      ConvRole role);

}  // namespace kiln
