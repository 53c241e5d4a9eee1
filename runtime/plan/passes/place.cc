// Gives each block of the arena its offset: the tensors' storages, and each kernel's scratch
// memory, which is live for that kernel alone. The method is in runtime/plan/arena_layout.h.
#include "runtime/plan/arena_layout.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/verifier.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

void passes::place(Compilation& compilation) {
  const Program& program = compilation.program;
  const std::vector<Storage>& storages = compilation.storage->storages();
  const bool reuse = program.environment().optimizations.reuse_memory;
  const auto end = static_cast<std::uint32_t>(program.order().size());
  compilation.offsets.resize(storages.size());
  compilation.scratch_offsets.resize(end);

  std::vector<Block> blocks;
  std::vector<std::size_t*> offsets;
  const auto add = [&](std::size_t bytes, std::uint32_t first, std::uint32_t last,
                       std::size_t& offset) {
    if (bytes == 0) return;
    blocks.push_back({align_up(bytes), reuse ? first : 0, reuse ? last : end});
    offsets.push_back(&offset);
  };
  for (std::size_t i = 0; i < storages.size(); ++i) {
    const Storage& storage = storages[i];
    if (storage.kind != Storage::Kind::kArena) continue;
    add(storage.bytes, storage.first, storage.last, compilation.offsets[i]);
  }
  for (std::uint32_t at = 0; at < end; ++at) {
    const LaneWindow* window = window_at(compilation.windows, at);
    add(compilation.preparations[program.order()[at]->id].scratch_bytes,
        window != nullptr ? window->begin : at, window != nullptr ? window->end - 1 : at,
        compilation.scratch_offsets[at]);
  }
  compilation.plan.arena_bytes = lay_out_arena(blocks);
  if (plans_are_verified()) verify_layout(blocks, compilation.plan.arena_bytes);
  for (std::size_t i = 0; i < blocks.size(); ++i) *offsets[i] = blocks[i].offset;
}

}  // namespace kiln
