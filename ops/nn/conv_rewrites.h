// Simplifications of a convolution: patterns of ops that the kernel can do by itself, and faster.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// For Conv2D and DepthwiseConv2dNative: a Pad before it becomes explicit padding, SpaceToBatchND
// and BatchToSpaceND around it become a dilation, and a small multiplier becomes repeated channels.
void simplify_convolution(Rewriter& rewriter, Instr& instr);

}  // namespace kiln
