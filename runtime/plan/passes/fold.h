// Constant folding, as an instruction is added; see builder.h.
//
// With x fed as [8, 5], Shape(x) is the constant [8, 5] by its shape rule. The slice that takes its
// first element then has only constant inputs, so its kernel runs here, once, and gives 8. Large
// results are left to the pass hoist_invariants, so that only the last of a chain is kept.
#pragma once

#include <optional>
#include <vector>

#include "runtime/plan/program.h"

namespace kiln {

// The results of a pure op, if they can be had without an instruction: it passes an input on, its
// shape rule gave the values, or it is small and has only constant inputs.
std::optional<std::vector<Value*>> fold(Program& program, const OpContext& context,
                                        const std::vector<Value*>& inputs,
                                        const std::vector<TensorInfo>& outputs, const Node* origin);

}  // namespace kiln
