#include "runtime/plan/passes/storage.h"

#include <algorithm>

#include "runtime/op/signature.h"

namespace kiln {

bool is_taken_as_tensor(const Instr& instr, int input) {
  const Param::Use use = param_of(*instr.op, input, static_cast<int>(instr.inputs.size())).use;
  return use == Param::Use::kTensor || use == Param::Use::kUpdated;
}

StorageMap::StorageMap(Program& program, const std::vector<Preparation>& preparations)
    : places_(program.value_count()) {
  const std::vector<Instr*>& order = program.order();
  for (std::uint32_t step = 0; step < order.size(); ++step) {
    assign(*order[step], preparations[step], step, order[step] == &program.end());
  }
  // Only now is it known when each storage, with all its views, is last needed.
  for (std::uint32_t step = 0; step < order.size(); ++step) {
    if (!program.environment().optimizations.reuse_memory) break;
    for (const Preparation::InPlace pair : preparations[step].in_place) {
      if (!may_overwrite(*order[step], preparations[step], pair, step)) continue;
      const std::uint32_t into = storage_of(order[step]->inputs[pair.input]);
      Storage& output = storages_[storage_of(order[step]->outputs[pair.output])];
      // An output that nothing reads still takes the place from the step's other outputs.
      storages_[into].last = std::max(output.last, step + 1);
      storages_[into].escapes = output.escapes;
      output.kind = Storage::Kind::kMerged;
      output.into = into;
    }
  }
  for (Storage& storage : storages_) {
    if (storage.kind == Storage::Kind::kArena && storage.escapes)
      storage.kind = Storage::Kind::kPooled;
  }
}

std::uint32_t StorageMap::storage_of(const Value* value) const {
  const std::uint32_t index = places_[value->id].storage;
  return storages_[index].kind == Storage::Kind::kMerged ? storages_[index].into : index;
}

bool StorageMap::fills_storage(const Value* value) const {
  return offset_of(value) == 0 && static_bytes(value->info) == storages_[storage_of(value)].bytes;
}

void StorageMap::add_storage(const Value* value, Storage::Kind kind, std::uint32_t step) {
  places_[value->id] = {static_cast<std::uint32_t>(storages_.size()), 0};
  storages_.push_back({.kind = kind,
                       .first = step,
                       .last = step,
                       .bytes = static_bytes(value->info),
                       .value = value});
}

void StorageMap::assign(const Instr& instr, const Preparation& preparation, std::uint32_t step,
                        bool is_end) {
  for (int i = 0; i < std::ssize(instr.inputs); ++i) {
    const Value* input = instr.inputs[i];
    if (!has(input)) {
      add_storage(input, input->constant() ? Storage::Kind::kConstant : Storage::Kind::kGiven, 0);
    }
    Storage& storage = storages_[storage_of(input)];
    storage.last = step;
    if ((is_end || is_taken_as_tensor(instr, i)) && fills_storage(input)) storage.escapes = true;
  }
  for (const Preparation::View& view : preparation.views) {
    const Place& whole = places_[instr.inputs[view.input]->id];
    places_[instr.outputs[view.output]->id] = {whole.storage, whole.offset + view.offset};
  }
  const std::size_t updated =
      updated_inputs(*instr.op, *instr.attrs, static_cast<int>(instr.inputs.size())).size();
  for (std::size_t i = 0; i < instr.outputs.size(); ++i) {
    const Value* output = instr.outputs[i];
    if (has(output)) continue;
    const bool is_token = output->dtype() == DType::kInvalid;
    const bool made = preparation.sets_own_outputs || !has_static_shape(output->info) ||
                      i + updated >= instr.outputs.size();
    add_storage(output, made && !is_token ? Storage::Kind::kMade : Storage::Kind::kArena, step);
  }
}

bool StorageMap::may_overwrite(const Instr& instr, const Preparation& preparation,
                               Preparation::InPlace pair, std::uint32_t step) const {
  const Value* input = instr.inputs[pair.input];
  const Value* output = instr.outputs[pair.output];
  const Storage& old = storages_[storage_of(input)];
  const Storage& fresh = storages_[places_[output->id].storage];
  if (old.kind != Storage::Kind::kArena || old.escapes || old.last != step ||
      !fills_storage(input) || fresh.kind != Storage::Kind::kArena || fresh.value != output ||
      fresh.bytes != old.bytes || size_of(input->dtype()) != size_of(output->dtype())) {
    return false;
  }
  for (int i = 0; i < std::ssize(instr.inputs); ++i) {
    if (storage_of(instr.inputs[i]) != storage_of(input)) continue;
    const auto& allowed = preparation.in_place;
    if (!fills_storage(instr.inputs[i]) ||
        std::find(allowed.begin(), allowed.end(), Preparation::InPlace{pair.output, i}) ==
            allowed.end()) {
      return false;
    }
  }
  return true;
}

}  // namespace kiln
