// Lets matrix products and convolutions take in their neighbours, by their Rewrites::fuse. What
// follows a product is then done while its result is still in registers.
//
//   %4 = MatMul(%0, %1)         %7 = _PackMatrices(%1)
//   %5 = AddV2(%4, %2)     =>   %8 = _TiledMatMul(%0, %7, %2)
//   %6 = Relu(%5)
//
// Packing a weight is an op like any other, so equal packs merge, and hoist_invariants can move one
// out of the run.
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::fuse_products(Compilation& compilation) {
  compilation.builder.rewrite_all(Program::Phase::kFuse, Builder::Direction::kInputsFirst,
                                  [](const Instr& instr) { return instr.op->rewrites.fuse; });
}

}  // namespace kiln
