// Puts Program::order() in the order to run, which is chosen for low peak memory. The method, with
// an example, is in runtime/plan/low_memory_order.h.
#include <algorithm>

#include "runtime/plan/low_memory_order.h"
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::schedule(Compilation& compilation) {
  Program& program = compilation.program;
  const StorageMap storage(program, compilation.preparations);
  const std::vector<std::uint32_t> positions =
      low_memory_order(Dependencies(program, compilation.preparations, storage, compilation.sums));
  const std::vector<Instr*> sorted = program.order();
  std::ranges::transform(positions, program.order().begin(),
                         [&](std::uint32_t at) { return sorted[at]; });
}

}  // namespace kiln
