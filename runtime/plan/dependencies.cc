#include "runtime/plan/dependencies.h"

#include <algorithm>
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

Dependencies::Dependencies(const Program& program, const Preparations& preparations,
                           const StorageMap& storage, const std::vector<WideSum>& sums)
    : bytes(storage.storages().size()),
      allocated(program.order().size()),
      scratch(size()),
      adds_to(size(), kNoSum) {
  std::vector<std::uint32_t> position(program.instr_count());
  Pairs edges;
  Pairs reads;
  Pairs makes;
  Pairs may_overwrite;
  for (std::uint32_t at = 0; at < size(); ++at) {
    const Instr& instr = *program.order()[at];
    position[instr.id] = at;
    scratch[at] = preparations[instr.id].scratch_bytes;
    for (const auto values : instr.prerequisites()) {
      for (const Value* value : values) {
        if (value->producer != nullptr) edges.emplace_back(position[value->producer->id], at);
      }
    }
    for (const Value* input : instr.inputs) reads.emplace_back(storage.storage_of(input), at);
    for (const Value* output : instr.outputs) {
      const std::uint32_t buffer = storage.storage_of(output);
      const Storage& made = storage.storages()[buffer];
      if (made.value != output || made.kind == Storage::Kind::kUpdated) continue;
      allocated[at] += bytes[buffer] = made.bytes;
      makes.emplace_back(at, buffer);
    }
    if (!program.environment().optimizations.reuse_memory) continue;
    for (const Preparation::InPlace pair : preparations[instr.id].in_place) {
      if (!storage.can_overwrite(instr, pair)) continue;
      may_overwrite.emplace_back(at, overwrites.size());
      overwrites.push_back({storage.storage_of(instr.inputs[pair.input]),
                            storage.storage_of(instr.outputs[pair.output])});
    }
  }
  for (const WideSum& sum : sums) {
    allocated[position[sum.whole->id]] = 0;
    for (const Instr* term : sum.terms) {
      adds_to[position[term->id]] = storage.storage_of(sum.whole->outputs.front());
    }
  }
  successors = Lists(size(), edges);
  predecessors = successors.inverse(size());
  readers = Lists(bytes.size(), reads);
  buffers_read = readers.inverse(size());
  buffers_made = Lists(size(), makes);
  overwrites_of = Lists(size(), may_overwrite);
}

Dependencies::Usage Dependencies::usage_of(const std::vector<std::uint32_t>& order) const {
  std::vector<std::uint32_t> reads(bytes.size());
  std::vector<bool> in_overwrite(bytes.size());
  std::vector<bool> sum_has_begun(bytes.size());
  std::size_t live = 0;
  Usage usage;
  for (const std::uint32_t at : order) {
    std::size_t freed = 0;
    for (const std::uint32_t buffer : buffers_read[at]) {
      if (++reads[buffer] == readers[buffer].size()) freed += bytes[buffer];
    }
    std::size_t shared = 0;
    for (const std::uint32_t index : overwrites_of[at]) {
      const auto [input, output] = overwrites[index];
      if (reads[input] < readers[input].size() || in_overwrite[input] || in_overwrite[output])
        continue;
      in_overwrite[input] = in_overwrite[output] = true;
      shared += bytes[input];
    }
    for (const std::uint32_t buffer : buffers_made[at]) {
      in_overwrite[buffer] = false;  // A later instruction may overwrite it in turn.
      if (readers[buffer].empty()) freed += bytes[buffer];
    }
    live += allocated[at];
    usage.peak = std::max(usage.peak, live - shared + scratch[at]);
    if (allocated[at] > 0) usage.sum += static_cast<double>(live);
    if (adds_to[at] != kNoSum && !sum_has_begun[adds_to[at]]) {
      sum_has_begun[adds_to[at]] = true;
      live += bytes[adds_to[at]];
    }
    live -= freed;
  }
  return usage;
}

}  // namespace kiln
