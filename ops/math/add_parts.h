// The gradient of a slice or a gather is zero outside one part of the tensor. Where many of those
// are summed, or one is added in each iteration of a loop, writing out the zeros would take
// quadratic time. So the planner adds each part to the sum in place:
//
//   %3 = StridedSliceGrad(%shape, %begin, %end, %strides, %2)
//   %4 = AddN(%1, %3)                    =>   %4 = _AddToSlice(%1, %begin, %end, %strides, %2)
//
// The graph keeps TensorFlow's ops, so it exports as it is, and imported gradients gain too.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// For an AddN's `simplify`.
void add_parts_in_place(Rewriter& rewriter, Instr& sum);

}  // namespace kiln
