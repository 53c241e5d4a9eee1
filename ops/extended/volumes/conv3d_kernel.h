// The kernels of Conv3D and its gradients, and the internal ops that fusion turns them into.
#pragma once

#include "ops/extended/volumes/plane_stack.h"
#include "ops/nn/conv_kernel.h"

namespace kiln {

// The inputs are those of Conv3D, Conv3DBackpropInputV2 or Conv3DBackpropFilterV2, in NDHWC.
Kernel prepare_volume_convolution(PrepareContext& context, const VolumeConv& conv, ConvRole role);

// Replaces a float32 convolution, or the gradient of its input, with a _TiledConv3D that takes a
// filter packed by _PackVolumeFilter. A convolution also takes in the ops that follow it.
void fuse_volume_convolution(Rewriter& rewriter, Instr& instr, const VolumeConv& conv,
                             ConvRole role);

// The same for a convolution and for each of its gradients.
double volume_convolution_cost(const VolumeConv& conv);

}  // namespace kiln
