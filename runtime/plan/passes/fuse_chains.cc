// Joins the elementwise ops that no product took in, by their Rewrites::fuse_chains, so that a
// chain makes one pass over memory:
//
//   %2 = Mul(%0, %1)
//   %3 = Tanh(%2)      =>   %4 = _FusedElementwise(%0, %1)
//
// A chain grows backwards from its last op, which finds the longest ones in linear time.
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::fuse_chains(Compilation& compilation) {
  compilation.builder.rewrite_all(
      Program::Phase::kFuse, Builder::Direction::kResultsFirst,
      [](const Instr& instr) { return instr.op->rewrites.fuse_chains; });
}

}  // namespace kiln
