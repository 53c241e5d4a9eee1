// Moves a stride ahead of convolutions, so that they compute fewer pixels.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// The Rewrites::recognize of a convolution. A 1 x 1 convolution with strides of 2 reads a quarter
// of its image, as at the start of each stage of a ResNet. If only such convolutions read the
// image, the ops that make it need only make that quarter:
//
//   %1 = Conv2D(%0, a)                      %5 = Conv2D(%0, a) {strides=2}
//   %2 = AddV2(%1, r)                =>     %6 = AddV2(%5, StridedSlice(r))
//   %3 = Conv2D(%2, b) {strides=2}          %7 = Conv2D(%6, b)
void move_strides_earlier(Rewriter& rewriter, Instr& conv);

// The Rewrites::recognize of AvgPool. A 1 x 1 convolution and its batch norm give the same result
// before or after an average of pixels, and after a strided one they have less to do:
//
//   %1 = Conv2D(%0, a)               =>     %3 = AvgPool(%0) {strides=2}
//   %2 = AvgPool(%1) {strides=2}            %4 = Conv2D(%3, a)
void move_average_earlier(Rewriter& rewriter, Instr& pool);

}  // namespace kiln
