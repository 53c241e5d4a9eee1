// Joins products that follow one another, by their Rewrites::fuse_blocks, so that what passes
// between them stays in the cache. It comes after each product has got all of its epilogue.
//
//   %4 = _TiledConv2D(%0, %1) {conv=1x1}
//   %5 = _TiledConv2D(%4, %2) {conv=3x3,groups:96}   =>   %7 = _DepthwiseBlock(%0, %1, %2, %3)
//   %6 = _TiledConv2D(%5, %3) {conv=1x1}
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::fuse_blocks(Compilation& compilation) {
  compilation.builder.rewrite_all(
      Program::Phase::kFuse, Builder::Direction::kInputsFirst,
      [](const Instr& instr) { return instr.op->rewrites.fuse_blocks; });
}

}  // namespace kiln
