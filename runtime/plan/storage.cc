#include "runtime/plan/storage.h"

#include <algorithm>

#include "runtime/base/reserve.h"
#include "runtime/op/signature.h"

namespace kiln {

bool is_taken_as_tensor(const Instr& instr, int input) {
  const Param::Use use = param_of(*instr.op, input, static_cast<int>(instr.inputs.size())).use;
  return use == Param::Use::kTensor || use == Param::Use::kUpdated;
}

StorageMap::StorageMap(const Program& program, const Preparations& preparations)
    : program_(program), preparations_(preparations), places_(program.value_count()) {
  std::size_t count = program.inputs().size();
  for (const Instr* instr : program.order()) count += instr->outputs.size();
  reserve_in_huge_pages(storages_, std::min(2 * count, program.value_count()));  // With constants.
  for (std::uint32_t at = 0; at < program.order().size(); ++at) assign(*program.order()[at], at);
}

void StorageMap::overwrite_dead_inputs() {
  for (std::uint32_t at = 0; at < program_.order().size(); ++at) {
    const Instr& instr = *program_.order()[at];
    for (const Preparation::InPlace pair : preparations_[instr.id].in_place) {
      const std::uint32_t into = storage_of(instr.inputs[pair.input]);
      if (storages_[into].last != at || !can_overwrite(instr, pair)) continue;
      Storage& output = storages_[storage_of(instr.outputs[pair.output])];
      // At least at + 1, even if nothing reads the output, so that no other output takes this
      // input.
      storages_[into].last = std::max(output.last, at + 1);
      storages_[into].escapes = output.escapes;
      output.kind = Storage::Kind::kMerged;
      output.into = into;
      output.overwrites = instr.inputs[pair.input];
    }
  }
}

void StorageMap::move_escaping_to_pool() {
  for (Storage& storage : storages_) {
    if (storage.kind == Storage::Kind::kArena && storage.escapes) {
      storage.kind = Storage::Kind::kPooled;
    }
  }
}

void StorageMap::keep_shared_inputs(std::span<const LaneWindow> windows) {
  if (windows.empty()) return;
  for (Storage& storage : storages_) {
    const LaneWindow* window = window_at(windows, storage.last);
    if (window != nullptr &&
        (storage.first < window->begin || storage.value->producer == nullptr)) {
      storage.last = window->end;
    }
  }
}

// A slot is still emptied by its lane, so only its `first` changes, which is enough for the peak.
void StorageMap::keep_lanes_apart(std::span<const LaneWindow> windows) {
  if (windows.empty()) return;
  for (Storage& storage : storages_) {
    const bool is_in_arena = storage.kind == Storage::Kind::kArena;
    if (!is_in_arena && storage.kind != Storage::Kind::kPooled) continue;
    if (const LaneWindow* window = window_at(windows, storage.first)) storage.first = window->begin;
    if (const LaneWindow* window = window_at(windows, storage.last); window && is_in_arena) {
      storage.last = window->end - 1;
    }
  }
}

std::uint32_t StorageMap::storage_of(const Value* value) const {
  const std::uint32_t index = places_[value->id].storage;
  return storages_[index].kind == Storage::Kind::kMerged ? storages_[index].into : index;
}

bool StorageMap::fills_storage(const Value* value) const {
  return offset_of(value) == 0 && static_bytes(value->info()) == storages_[storage_of(value)].bytes;
}

void StorageMap::add_storage(const Value* value, Storage::Kind kind, std::uint32_t at) {
  places_[value->id] = {static_cast<std::uint32_t>(storages_.size()), 0};
  // Only a Tensor can own the characters of strings, so they are never in the arena.
  const bool escapes = value->dtype() == DType::kString;
  storages_.push_back({.kind = kind,
                       .escapes = escapes,
                       .first = at,
                       .last = at,
                       .bytes = static_bytes(value->info()),
                       .value = value});
}

void StorageMap::assign(const Instr& instr, std::uint32_t at) {
  const Preparation& preparation = preparations_[instr.id];
  const bool is_end = &instr == &program_.end();
  for (int i = 0; i < std::ssize(instr.inputs); ++i) {
    const Value* input = instr.inputs[i];
    if (!has(input)) {
      add_storage(input, input->constant() ? Storage::Kind::kConstant : Storage::Kind::kGiven, 0);
    }
    Storage& storage = storages_[storage_of(input)];
    storage.last = at;
    if ((is_end || is_taken_as_tensor(instr, i)) && fills_storage(input)) storage.escapes = true;
  }
  for (const Preparation::View& view : preparation.views) {
    const Place& whole = places_[instr.inputs[view.input]->id];
    places_[instr.outputs[view.output]->id] = {whole.storage, whole.offset + view.offset};
  }
  const std::size_t first_updated = instr.outputs.size() - updated_inputs(instr).size();
  for (std::size_t i = 0; i < instr.outputs.size(); ++i) {
    const Value* output = instr.outputs[i];
    if (has(output)) continue;
    const bool is_token = output->dtype() == DType::kInvalid;
    Storage::Kind kind = Storage::Kind::kArena;
    if (i >= first_updated) {
      kind = Storage::Kind::kUpdated;
    } else if (!is_token && (preparation.sets_own_outputs || !has_static_shape(output->info()))) {
      kind = Storage::Kind::kMade;
    }
    add_storage(output, kind, at);
  }
}

bool StorageMap::can_overwrite(const Instr& instr, Preparation::InPlace pair) const {
  // Each call visits all inputs, and there is one for each. Only a sum of small tensors is wider.
  constexpr std::size_t kMostInputs = 1024;
  if (instr.inputs.size() > kMostInputs) return false;
  const Value* input = instr.inputs[pair.input];
  const Value* output = instr.outputs[pair.output];
  const Storage& old = storages_[storage_of(input)];
  const Storage& fresh = first_storage_of(output);
  if (old.kind != Storage::Kind::kArena || old.escapes || !fills_storage(input) ||
      fresh.kind != Storage::Kind::kArena || fresh.value != output || fresh.bytes != old.bytes ||
      output->dtype() == DType::kString || size_of(input->dtype()) != size_of(output->dtype())) {
    return false;
  }
  // The same memory may come in through several inputs, and the kernel must allow it for each.
  for (int i = 0; i < std::ssize(instr.inputs); ++i) {
    if (storage_of(instr.inputs[i]) != storage_of(input)) continue;
    const auto& allowed = preparations_[instr.id].in_place;
    if (!fills_storage(instr.inputs[i]) ||
        std::find(allowed.begin(), allowed.end(), Preparation::InPlace{pair.output, i}) ==
            allowed.end()) {
      return false;
    }
  }
  return true;
}

}  // namespace kiln
