// The kernels of the convolutions and their gradients, and the fused form of the float32 ones.
#pragma once

#include <cstdint>

#include "ops/common/window.h"
#include "ops/kernels/patches.h"
#include "runtime/op/op.h"

namespace kiln {

// Which of a convolution's three tensors an op computes from the other two. The ops take the image
// (or its sizes), the filter (or its sizes) and, unless they compute it, the output's gradient.
enum class ConvRole : std::uint8_t { kForward, kInputGradient, kFilterGradient };

// The dtypes that prepare_convolution() has a kernel for.
inline constexpr DTypeSet kConvolvedDTypes = kFloats | DTypeSet::of({DType::kInt32});

// Checks that the input's channels divide into groups for a filter that ends in [in, out].
void check_conv_groups(std::int64_t channels, const Shape& filter);

kernels::ConvAxis conv_axis(const WindowAxis& axis);

// Whether ops/kernels computes it. Otherwise plain loops do.
bool runs_on_tile(DType dtype, const kernels::ConvShape& shape, ConvRole role);

// Leaves out the images, so that plans for other sizes share the packed filter.
kernels::ConvShape filter_part(kernels::ConvShape shape);

// Where a convolution's three tensors begin in those of a larger op, in elements.
struct ConvOffsets {
  std::int64_t image = 0;
  std::int64_t filter = 0;
  std::int64_t output = 0;
};

// Adds a convolution of floats to output 0, in plain loops on this thread.
void add_plain_terms(const RunContext& run, DType dtype, const kernels::ConvShape& shape,
                     ConvRole role, ConvOffsets origin);

Kernel prepare_convolution(PrepareContext& context, const kernels::ConvShape& shape, ConvRole role);

// The cost of a convolution with this NHWC output, or of either gradient: each output pixel takes a
// multiply-add for each weight. Winograd's method is counted the same, though it multiplies less.
double convolution_cost(const Shape& output, const Shape& filter);

// Packs the filter in an op of its own, chooses the method, and takes in the ops that follow.
void fuse_convolution(Rewriter& rewriter, Instr& instr, const kernels::ConvShape& shape,
                      ConvRole role);

}  // namespace kiln
