#include "runtime/plan/passes/dependencies.h"

#include <numeric>

namespace kiln {

using Pairs = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

Lists::Lists(std::size_t count, const Pairs& pairs) : starts_(count + 1), items_(pairs.size()) {
  for (const auto& [key, item] : pairs) ++starts_[key + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  ends_ = starts_;
  for (const auto& [key, item] : pairs) {
    if (ends_[key] == starts_[key] || items_[ends_[key] - 1] != item) items_[ends_[key]++] = item;
  }
}

Lists Lists::inverse(std::size_t item_count) const {
  Pairs pairs;
  pairs.reserve(items_.size());
  for (std::uint32_t key = 0; key + 1 < starts_.size(); ++key) {
    for (const std::uint32_t item : (*this)[key]) pairs.emplace_back(item, key);
  }
  return {item_count, pairs};
}

Dependencies::Dependencies(Program& program)
    : buffer_of(program.value_count()),
      bytes(program.value_count()),
      allocated(program.order().size()),
      only_waits(program.order().size()) {
  std::iota(buffer_of.begin(), buffer_of.end(), 0);
  std::vector<std::uint32_t> position(program.instr_count());
  Pairs edges;
  Pairs reads;
  Pairs makes;
  for (std::uint32_t at = 0; at < size(); ++at) {
    const Instr& instr = *program.order()[at];
    position[instr.id] = at;
    only_waits[at] = instr.op == &barrier_op();
    for (const auto* values : {&instr.inputs, &instr.after}) {
      for (const Value* value : *values) {
        if (value->producer != nullptr) edges.emplace_back(position[value->producer->id], at);
      }
    }
    for (const Value* input : instr.inputs) reads.emplace_back(buffer_of[input->id], at);
    if (instr.op->traits.only_reshapes) {
      buffer_of[instr.outputs.front()->id] = buffer_of[instr.inputs.front()->id];
      continue;
    }
    const std::size_t updated =
        updated_inputs(*instr.op, *instr.attrs, static_cast<int>(instr.inputs.size())).size();
    for (const Value* output : std::span(instr.outputs).first(instr.outputs.size() - updated)) {
      allocated[at] += bytes[output->id] = static_bytes(output->info);
      makes.emplace_back(at, output->id);
    }
  }
  successors = Lists(size(), edges);
  predecessors = successors.inverse(size());
  readers = Lists(bytes.size(), reads);
  buffers_read = readers.inverse(size());
  buffers_made = Lists(size(), makes);
}

}  // namespace kiln
