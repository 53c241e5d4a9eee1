// What the source files of elementwise ops and reductions share.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

struct ElementwiseOp;

// The row of AddV2, for the other ops that add.
const ElementwiseOp& addition();

}  // namespace kiln
