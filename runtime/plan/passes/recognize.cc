// Finds computations that frameworks spell in many small ops, such as attention, layer norm and
// GELU, and puts one op in the place of each. The search starts from Rewrites::recognize of the op
// at the pattern's core; see ops/patterns.
//
//   %2 = Sigmoid(%1)
//   %3 = Mul(%1, %2)     =>   %4 = _Swish(%1)
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::recognize(Compilation& compilation) {
  compilation.builder.rewrite_all(Program::Phase::kFuse, Builder::Direction::kInputsFirst,
                                  [](const Instr& instr) { return instr.op->rewrites.recognize; });
}

}  // namespace kiln
