// Decides, for the final order, which values share memory and how long each block of it is live.
// runtime/plan/storage.h has an example.
#include "runtime/plan/passes/passes.h"

namespace kiln {

void passes::assign_storage(Compilation& compilation) {
  const Program& program = compilation.program;
  StorageMap& storage = compilation.storage.emplace(program, compilation.preparations);
  storage.keep_shared_inputs(compilation.windows);
  if (program.environment().optimizations.reuse_memory) storage.overwrite_dead_inputs();
  storage.move_escaping_to_pool();
  storage.keep_lanes_apart(compilation.windows);
}

}  // namespace kiln
