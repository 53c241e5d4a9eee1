// A rewrite that several array ops share.
#pragma once

#include "runtime/op/op.h"

namespace kiln {

// For `simplify`, on an op such as Pad or Tile that is the identity if it keeps its input's shape:
// replaces it with that input.
void drop_if_shape_is_kept(Rewriter& rewriter, Instr& instr);

}  // namespace kiln
