// _DepthwiseBlock: a depthwise convolution that has taken in the pointwise one before it, the one
// after it, or both; see ops/kernels/depthwise_block.h.
#pragma once

#include "runtime/plan/rewriter.h"

namespace kiln {

// Joins a _TiledConv2D to the convolution or block that only it reads, if that pays.
void fuse_depthwise_block(Rewriter& rewriter, Instr& instr);

}  // namespace kiln
