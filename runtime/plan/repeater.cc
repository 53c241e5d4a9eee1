#include "runtime/plan/repeater.h"

#include <algorithm>

#include "runtime/plan/provenance.h"

namespace kiln {

Repeater::Repeater(Program& program, Preparations& preparations, const StorageMap& storage,
                   const Recomputable& graph)
    : program_(program),
      preparations_(preparations),
      storage_(storage),
      graph_(graph),
      positions_(program.instr_count()),
      latest_(program.value_count()) {
  for (Instr* instr : program.order()) {
    positions_[instr->id] = static_cast<std::uint32_t>(originals_.size());
    originals_.push_back({.inputs = instr->inputs, .outputs = instr->outputs, .copies = {instr}});
  }
  // A view moves to its first reader. The order is final, so nothing needs to wait for it.
  for (Instr* instr : program.order()) {
    std::erase_if(instr->after, [&](const Value* value) {
      return graph.steps[positions_[value->producer->id]].is_movable_view;
    });
  }
}

void Repeater::apply(std::span<const std::uint32_t> positions) {
  program_.order().clear();
  for (Original& original : originals_) {
    for (Instr* copy : original.copies) copy->dead = true;
    original.copies_used = 0;
    original.viewed = nullptr;
  }
  for (const std::uint32_t at : positions) {
    if (graph_.steps[at].is_movable_view) continue;
    for (const Value* input : originals_[at].inputs) emit_views_for(input);
    emit(at);
  }
  count_uses();
}

void Repeater::emit(std::uint32_t at) {
  Original& original = originals_[at];
  if (original.copies_used == original.copies.size()) {
    const Instr& first = *original.copies.front();
    std::vector<TensorInfo> infos;
    for (const Value* output : first.outputs) infos.push_back(output->info());
    Instr& copy = program_.append(*first.op, first.attrs, {}, {}, first.origin, infos);
    copy.is_repeat = true;
    original.copies.push_back(&copy);
    preparations_.share(first, copy);
    if (Provenance* provenance = program_.provenance()) provenance->note_repeat(first, copy);
  }
  Instr& instr = *original.copies[original.copies_used++];
  instr.dead = false;
  instr.inputs = original.inputs;
  for (Value*& input : instr.inputs) {
    if (input->producer != nullptr) input = latest_[input->id];
  }
  for (std::size_t i = 0; i < instr.outputs.size(); ++i) {
    latest_[original.outputs[i]->id] = instr.outputs[i];
  }
  program_.order().push_back(&instr);
}

const Value* Repeater::latest_buffer_of(const Value* value) const {
  return latest_[storage_.first_storage_of(value).value->id];
}

// If the value is a view of an older copy of its buffer, or of none yet, makes it of the latest.
void Repeater::emit_views_for(const Value* value) {
  std::vector<std::uint32_t> views;
  while (value->producer != nullptr) {
    const std::uint32_t at = positions_[value->producer->id];
    Original& view = originals_[at];
    if (!graph_.steps[at].is_movable_view || view.viewed == latest_buffer_of(value)) break;
    view.viewed = latest_buffer_of(value);
    views.push_back(at);
    value = view.inputs[preparations_[value->producer->id].views.front().input];
  }
  std::for_each(views.rbegin(), views.rend(), [&](std::uint32_t at) { emit(at); });
}

void Repeater::count_uses() {
  for (const Instr* instr : program_.order()) {
    for (Value* input : instr->inputs) input->uses = 0;
    for (Value* output : instr->outputs) output->uses = 0;
  }
  for (const Instr* instr : program_.order()) {
    for (Value* input : instr->inputs) ++input->uses;
  }
}

}  // namespace kiln
