// Computing at plan time what need not be computed in every run.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/plan/program.h"

namespace kiln {

class KeptValue;

// The results of a pure op, if they can be had without an instruction: it passes an input on, its
// shape rule gave the values, or it is small and has only constant inputs.
std::optional<std::vector<Value*>> fold(Program& program, const OpContext& context,
                                        const std::vector<Value*>& inputs,
                                        const std::vector<TensorInfo>& outputs, const Node* origin);

// Sets Value::invariant and its companions for the outputs, from the inputs'.
void mark_invariance(Instr& instr);

// A value that the session keeps between runs, and the program's inputs that it is made from.
struct Hoisted {
  Value* value = nullptr;
  std::shared_ptr<KeptValue> kept;
  std::vector<int> sources;
};

// Takes large folded constants and packed weights out of the program. They are folded last, so that
// only their final form is kept, and through the session's cache, so that all plans share it.
std::vector<Hoisted> hoist_invariants(Program& program);

}  // namespace kiln
