// Lets each op replace itself with something cheaper, by its Rewrites::simplify:
//
//   %2 = Reshape(%0, %1)
//   %4 = Reshape(%2, %3)   =>   %5 = Reshape(%0, %3)
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::simplify(Compilation& compilation) {
  compilation.builder.rewrite_all(Program::Phase::kSimplify, Builder::Direction::kInputsFirst,
                                  [](const Instr& instr) { return instr.op->rewrites.simplify; });
}

}  // namespace kiln
