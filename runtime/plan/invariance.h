// Which values stay the same from run to run.
//
// A constant is invariant, and so is a variable that the run does not write. An instruction's
// outputs are if all its inputs are: in matmul(x, w * scale) with a fed x, only w * scale is. The
// pass hoist_invariants then takes such values out of the program.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan/ir.h"

namespace kiln {

// Sets `invariant`, `from_constants` and `expression_size` of the outputs, from those of the
// inputs.
void mark_invariance(Instr& instr);

// Whether an output is so much larger than the inputs, as of a fill or a tile, that it is cheaper
// to make in each run than to keep.
bool outgrows_inputs(const OpContext& context, std::span<const TensorInfo> outputs);

// The instructions that compute an invariant, each after its inputs, and `last` at the end.
std::vector<const Instr*> expression_of(const Instr& last);

}  // namespace kiln
