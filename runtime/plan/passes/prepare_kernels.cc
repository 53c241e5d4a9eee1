// Asks each op for its kernel, its scratch memory, and which of its outputs are views or may be
// written in place. This comes before scheduling, so that the scheduler counts the memory that the
// run will really take: a slice of leading rows, for example, is a view and takes none.
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::prepare_kernels(Compilation& compilation) {
  const Program& program = compilation.program;
  for (const Instr* instr : program.order()) {
    compilation.preparations.prepare(*instr, program.environment());
  }
}

}  // namespace kiln
