#include "runtime/plan/passes/lower.h"

#include <algorithm>

#include "runtime/base/hash_table.h"
#include "runtime/base/poison.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/op/signature.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/place.h"
#include "runtime/plan/passes/storage.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

constexpr std::size_t kMostPeakTensors = 100;

using Kind = Storage::Kind;

bool is_slot(const Storage& storage) {
  return storage.kind == Kind::kPooled || storage.kind == Kind::kMade ||
         storage.kind == Kind::kGiven;
}

std::vector<Preparation> prepare_all(Program& program) {
  std::vector<Preparation> preparations;
  preparations.reserve(program.order().size());
  for (const Instr* instr : program.order()) {
    preparations.push_back(prepare(*instr, program.environment()));
  }
  return preparations;
}

// A branch or a loop that itself updates variables does not count: an in-graph training loop that
// is stopped keeps the iterations that it has finished.
bool has_region_after_update(const std::vector<Instr*>& order) {
  bool has_updated = false;
  for (const Instr* instr : order) {
    const bool updates = !variables_updated_by(*instr).empty();
    if (has_updated && !updates && instr->op->traits.has_regions) return true;
    has_updated = has_updated || updates;
  }
  return false;
}

class Lowering {
 public:
  explicit Lowering(Program& program)
      : program_(program),
        order_(program.order()),
        preparations_(prepare_all(program)),
        map_(program, preparations_),
        storages_(map_.storages()),
        addresses_(storages_.size()),
        scratch_offsets_(order_.size()) {}

  Plan run(std::vector<Hoisted> hoisted) {
    assign_bases();
    place_in_arena();
    measure_peak();
    bind_inputs(std::move(hoisted));
    std::vector<std::uint32_t> slots_by_end;
    for (std::uint32_t i = 0; i < storages_.size(); ++i) {
      if (is_slot(storages_[i])) slots_by_end.push_back(i);
    }
    std::sort(slots_by_end.begin(), slots_by_end.end(), [&](std::uint32_t a, std::uint32_t b) {
      return storages_[a].last > storages_[b].last;
    });
    for (std::uint32_t step = 0; step < order_.size(); ++step) emit(step, slots_by_end);
    plan_.has_region_after_update = has_region_after_update(order_);
    return std::move(plan_);
  }

 private:
  void assign_bases() {
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      if (is_slot(storages_[i])) addresses_[i].base = ++plan_.slot_count;
    }
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      if (storages_[i].kind != Kind::kConstant) continue;
      plan_.constants.push_back(storages_[i].value->info.value);
      addresses_[i].base = plan_.slot_count + static_cast<std::uint32_t>(plan_.constants.size());
    }
  }

  void place_in_arena() {
    const bool reuse = program_.environment().optimizations.reuse_memory;
    const auto end = static_cast<std::uint32_t>(order_.size());
    std::vector<Block> blocks;
    std::vector<std::size_t*> offsets;
    const auto add = [&](std::size_t bytes, std::uint32_t first, std::uint32_t last,
                         std::size_t& offset) {
      if (bytes == 0) return;
      blocks.push_back({align_up(bytes), reuse ? first : 0, reuse ? last : end});
      offsets.push_back(&offset);
    };
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      const Storage& storage = storages_[i];
      if (storage.kind == Kind::kArena)
        add(storage.bytes, storage.first, storage.last, addresses_[i].offset);
    }
    for (std::uint32_t step = 0; step < end; ++step) {
      add(preparations_[step].scratch_bytes, step, step, scratch_offsets_[step]);
    }
    plan_.arena_bytes = place(blocks);
    for (std::size_t i = 0; i < blocks.size(); ++i) *offsets[i] = blocks[i].offset;
  }

  // A slot that takes over a variable's buffer needs no more memory.
  bool takes_memory(const Storage& storage) const {
    return storage.kind == Kind::kArena || storage.kind == Kind::kPooled;
  }

  void measure_peak() {
    std::vector<std::int64_t> change(order_.size() + 2);
    std::vector<std::int64_t> pooled_change(order_.size() + 2);
    for (const Storage& storage : storages_) {
      if (storage.kind == Kind::kMade) {
        plan_.peak_is_exact &=
            has_static_shape(storage.value->info) && !preparations_[storage.first].sets_own_outputs;
      }
      if (!takes_memory(storage)) continue;
      auto& changes = storage.kind == Kind::kPooled ? pooled_change : change;
      changes[storage.first] += static_cast<std::int64_t>(storage.bytes);
      changes[storage.last + 1] -= static_cast<std::int64_t>(storage.bytes);
    }
    std::int64_t arena = 0;
    std::int64_t pooled = 0;
    std::int64_t most_pooled = 0;
    std::int64_t most = -1;
    std::uint32_t peak_step = 0;
    for (std::uint32_t step = 0; step < order_.size(); ++step) {
      arena += change[step];
      pooled += pooled_change[step];
      most_pooled = std::max(most_pooled, pooled);
      const auto live =
          arena + pooled + static_cast<std::int64_t>(preparations_[step].scratch_bytes);
      if (live > most) std::tie(most, peak_step) = std::pair(live, step);
    }
    plan_.peak_bytes = plan_.arena_bytes + static_cast<std::size_t>(most_pooled);
    list_peak_tensors(peak_step);
  }

  void list_peak_tensors(std::uint32_t step) {
    std::vector<const Storage*> live;
    for (const Storage& storage : storages_) {
      if (takes_memory(storage) && storage.bytes > 0 && storage.first <= step &&
          step <= storage.last) {
        live.push_back(&storage);
      }
    }
    const auto larger = [](const auto& a, const auto& b) { return a.bytes > b.bytes; };
    std::stable_sort(live.begin(), live.end(), [&](auto* a, auto* b) { return larger(*a, *b); });
    live.resize(std::min(live.size(), kMostPeakTensors));
    auto& tensors = plan_.peak_tensors;
    for (const Storage* storage : live) {
      const Value& value = *storage->value;
      tensors.push_back({value.producer->origin, value.dtype(), value.shape(), storage->bytes});
    }
    if (const std::size_t bytes = preparations_[step].scratch_bytes; bytes > 0) {
      const PeakTensor scratch{order_[step]->origin, DType::kInvalid, {}, bytes};
      tensors.insert(std::upper_bound(tensors.begin(), tensors.end(), scratch, larger), scratch);
      tensors.resize(std::min(tensors.size(), kMostPeakTensors));
    }
  }

  std::uint32_t slot_of(const Value* value) const {
    if (!map_.has(value) || !is_slot(storages_[map_.storage_of(value)])) return 0;
    return addresses_[map_.storage_of(value)].base;
  }

  // A kernel that takes a whole Tensor passes a missing one on, to whatever really reads it.
  std::vector<bool> values_read() const {
    std::vector<bool> read(program_.value_count());
    for (const Instr* user : order_) {
      const int count = static_cast<int>(user->inputs.size());
      for (int i = 0; i < count; ++i) {
        if (user->inputs[i]->producer != nullptr) continue;
        const Param::Use use = param_of(*user->op, i, count).use;
        const bool passes_on =
            use == Param::Use::kTensor && (user->deferred || user->op->traits.has_regions);
        if (!passes_on && use != Param::Use::kProbed) read[user->inputs[i]->id] = true;
      }
    }
    return read;
  }

  void bind_inputs(std::vector<Hoisted> hoisted) {
    const std::vector<bool> read = values_read();
    for (const ProgramInput& input : program_.inputs()) {
      plan_.inputs.push_back({slot_of(input.value), read[input.value->id], input.origin});
    }
    for (Hoisted& item : hoisted) {
      for (const int source : item.sources) plan_.inputs[source].required = true;
      plan_.kept.push_back({std::move(item.kept), std::move(item.sources), slot_of(item.value)});
    }
  }

  Address address_of(const Value* value) const {
    const Address& start = addresses_[map_.storage_of(value)];
    return {start.base, start.offset + map_.offset_of(value)};
  }

  void add_ports(const Instr& instr, std::uint32_t step) {
    HashMap<std::uint32_t, int> appearances;
    for (const Value* input : instr.inputs) ++appearances[map_.storage_of(input)];
    for (const auto* values : {&instr.inputs, &instr.outputs}) {
      for (const Value* value : *values) {
        const std::uint32_t index = map_.storage_of(value);
        const Storage& storage = storages_[index];
        plan_.ports.push_back({value->info, is_slot(storage) && map_.fills_storage(value),
                               storage.last == step && appearances[index] == 1});
      }
    }
  }

  // Returns whether the step handles any Tensor.
  bool add_actions_before(const Instr& instr, std::uint32_t step) {
    bool handles_tensors = &instr == &program_.end();
    const int count = static_cast<int>(instr.inputs.size());
    for (int i = 0; i < count && !handles_tensors; ++i)
      handles_tensors = is_taken_as_tensor(instr, i);
    for (std::uint32_t i = 0; i < instr.outputs.size(); ++i) {
      const Storage& storage = storages_[map_.storage_of(instr.outputs[i])];
      if (storage.value != instr.outputs[i] || !is_slot(storage)) continue;
      handles_tensors = true;
      if (storage.kind == Kind::kPooled)
        plan_.actions.push_back({SlotAction::Kind::kAllocate, 0, i});
    }
    if (!preparations_[step].sets_own_outputs) {
      const std::vector<int> updated = updated_inputs(*instr.op, *instr.attrs, count);
      auto output = static_cast<std::uint32_t>(instr.outputs.size() - updated.size());
      for (const int input : updated) {
        plan_.actions.push_back(
            {SlotAction::Kind::kUpdate, static_cast<std::uint32_t>(input), output++});
      }
    }
    return handles_tensors;
  }

  void emit(std::uint32_t step, std::vector<std::uint32_t>& slots_by_end) {
    check_planning_stop();
    const Instr& instr = *order_[step];
    const bool is_end = &instr == &program_.end();
    const auto actions = [&] { return static_cast<std::uint32_t>(plan_.actions.size()); };
    KernelCall emitted{.kernel = std::move(preparations_[step].kernel),
                       .op = instr.op,
                       .origin = instr.origin,
                       .first_address = static_cast<std::uint32_t>(plan_.addresses.size()),
                       .input_count = static_cast<std::uint32_t>(instr.inputs.size()),
                       .first_port = static_cast<std::uint32_t>(plan_.ports.size()),
                       .first_action = actions(),
                       .scratch_offset = scratch_offsets_[step]};
    if (add_actions_before(instr, step)) add_ports(instr, step);
    emitted.actions_before = actions() - emitted.first_action;
    for (; !is_end && !slots_by_end.empty() && storages_[slots_by_end.back()].last <= step;
         slots_by_end.pop_back()) {
      plan_.actions.push_back(
          {SlotAction::Kind::kRelease, addresses_[slots_by_end.back()].base, 0});
    }
    emitted.actions_after = actions() - emitted.first_action - emitted.actions_before;
    if (!emitted.kernel && actions() == emitted.first_action && !is_end) return;
    for (const Value* input : instr.inputs) plan_.addresses.push_back(address_of(input));
    for (const Value* output : instr.outputs) plan_.addresses.push_back(address_of(output));
    plan_.steps.push_back(std::move(emitted));
    if constexpr (kPoisonsMemory) add_reach(instr, step);
  }

  void add_reach(const Instr& instr, std::uint32_t step) {
    std::vector<Extent>& reach = plan_.reach.emplace_back();
    reach.push_back({scratch_offsets_[step], preparations_[step].scratch_bytes});
    for (const auto* values : {&instr.inputs, &instr.outputs}) {
      for (const Value* value : *values) {
        const Address address = address_of(value);
        if (address.base == kArenaBase)
          reach.push_back({address.offset, static_bytes(value->info)});
      }
    }
  }

  Program& program_;
  const std::vector<Instr*>& order_;
  std::vector<Preparation> preparations_;
  StorageMap map_;
  const std::vector<Storage>& storages_;
  std::vector<Address> addresses_;  // By storage.
  std::vector<std::size_t> scratch_offsets_;
  Plan plan_;
};

}  // namespace

Plan lower(Program& program, std::vector<Hoisted> hoisted) {
  return Lowering(program).run(std::move(hoisted));
}

}  // namespace kiln
