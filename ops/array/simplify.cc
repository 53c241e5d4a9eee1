#include "ops/array/simplify.h"

#include <algorithm>

#include "runtime/plan/rewriter.h"

namespace kiln {

void drop_if_shape_is_kept(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Shape& shape = instr.outputs[0]->shape();
  // An input that is computed during the run may be invalid, and only the op would report that.
  const bool checked = std::all_of(instr.inputs.begin() + 1, instr.inputs.end(),
                                   [](const Value* value) { return value->constant() != nullptr; });
  if (checked && shape.is_fully_defined() && shape == instr.inputs[0]->shape()) {
    rewriter.replace(instr.outputs[0], instr.inputs[0]);
  }
}

}  // namespace kiln
