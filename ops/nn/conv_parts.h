// _PartsConv2D: a convolution that has taken in the ops before it; see ops/kernels/image_parts.h.
//
//   %3 = ConcatV2(%1, %2)
//   %4 = Mul(%3, %scale)
//   %5 = AddV2(%4, %bias)     becomes     %8 = _PartsConv2D(%1, %packed, %2, %scale, %bias)
//   %6 = Relu(%5)
//   %7 = Conv2D(%6, %filter)
#pragma once

#include "ops/nn/conv_attr.h"
#include "runtime/plan/rewriter.h"

namespace kiln {

// Replaces the convolution, if there is anything before it to take in. Says whether it did.
bool fuse_image_parts(Rewriter& rewriter, Instr& instr, const ConvSpec& conv, Value* packed_filter);

}  // namespace kiln
