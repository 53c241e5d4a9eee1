// Works out what Step::peak_memory() reports, and what a run is held against the memory limit with:
// the arena, plus the most that the results and other pooled tensors take at once.
#include <algorithm>

#include "runtime/plan/passes/passes.h"

namespace kiln {
namespace {

constexpr std::size_t kMostPeakTensors = 100;

bool is_planned_memory(const Storage& storage) {
  return storage.kind == Storage::Kind::kArena || storage.kind == Storage::Kind::kPooled;
}

std::vector<PeakTensor> largest_live_at(const Compilation& compilation, std::uint32_t at) {
  std::vector<const Storage*> live;
  for (const Storage& storage : compilation.storage->storages()) {
    if (is_planned_memory(storage) && storage.bytes > 0 && storage.first <= at &&
        at <= storage.last) {
      live.push_back(&storage);
    }
  }
  const auto larger = [](const auto& a, const auto& b) { return a.bytes > b.bytes; };
  std::stable_sort(live.begin(), live.end(), [&](auto* a, auto* b) { return larger(*a, *b); });
  live.resize(std::min(live.size(), kMostPeakTensors));
  std::vector<PeakTensor> tensors;
  for (const Storage* storage : live) {
    const Value& value = *storage->value;
    tensors.push_back({value.producer->origin, value.dtype(), value.shape(), storage->bytes});
  }
  const Instr& instr = *compilation.program.order()[at];
  if (const std::size_t bytes = compilation.preparations[instr.id].scratch_bytes; bytes > 0) {
    const PeakTensor scratch{instr.origin, DType::kInvalid, {}, bytes};
    tensors.insert(std::upper_bound(tensors.begin(), tensors.end(), scratch, larger), scratch);
    tensors.resize(std::min(tensors.size(), kMostPeakTensors));
  }
  return tensors;
}

// An update works on a copy if the old value is read later, or is a constant. That copy, or a
// pooled tensor that is updated, is the run's until it ends. `change` is as in measure_peak().
void add_updated_copies(const Compilation& compilation, std::vector<std::int64_t>& change) {
  const StorageMap& map = *compilation.storage;
  const std::vector<Instr*>& order = compilation.program.order();
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    for (const int index : updated_inputs(*order[at])) {
      const Value* input = order[at]->inputs[index];
      const Storage& old = map.storages()[map.storage_of(input)];
      const bool is_copied =
          old.last > at || old.kind == Storage::Kind::kConstant || !map.fills_storage(input);
      if (is_copied || old.kind == Storage::Kind::kPooled) {
        change[is_copied ? at : at + 1] += static_cast<std::int64_t>(static_bytes(input->info()));
      }
    }
  }
}

}  // namespace

void passes::measure_peak(Compilation& compilation) {
  const std::vector<Instr*>& order = compilation.program.order();
  const auto preparation_at = [&](std::uint32_t at) -> const Preparation& {
    return compilation.preparations[order[at]->id];
  };
  Plan& plan = compilation.plan;
  // By position: the bytes that become live there, less those that died just before.
  std::vector<std::int64_t> arena_change(order.size() + 2);
  std::vector<std::int64_t> pooled_change(order.size() + 2);
  for (const Storage& storage : compilation.storage->storages()) {
    if (storage.kind == Storage::Kind::kMade || storage.kind == Storage::Kind::kUpdated) {
      plan.peak_is_exact &= has_static_shape(storage.value->info()) &&
                            !preparation_at(storage.first).sets_own_outputs;
    }
    if (!is_planned_memory(storage)) continue;
    auto& changes = storage.kind == Storage::Kind::kPooled ? pooled_change : arena_change;
    changes[storage.first] += static_cast<std::int64_t>(storage.bytes);
    changes[storage.last + 1] -= static_cast<std::int64_t>(storage.bytes);
  }
  add_updated_copies(compilation, pooled_change);
  std::int64_t arena = 0;
  std::int64_t pooled = 0;
  std::int64_t most_pooled = 0;
  std::int64_t most = -1;
  std::uint32_t peak_at = 0;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    arena += arena_change[at];
    pooled += pooled_change[at];
    most_pooled = std::max(most_pooled, pooled);
    plan.heap_bytes = std::max(plan.heap_bytes, preparation_at(at).heap_bytes);
    const auto live = arena + pooled + static_cast<std::int64_t>(preparation_at(at).scratch_bytes);
    if (live > most) {
      most = live;
      peak_at = at;
    }
  }
  plan.peak_bytes = plan.arena_bytes + plan.heap_bytes + static_cast<std::size_t>(most_pooled);
  plan.peak_tensors = largest_live_at(compilation, peak_at);
}

}  // namespace kiln
