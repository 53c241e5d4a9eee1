// Writes the Plan: flat arrays that the executor walks without looking at the IR. It numbers the
// slots and constants, and gives each call its addresses and the slot actions around it. An
// instruction with neither a kernel nor an action, such as a view or a barrier, leaves no call.
// runtime/exec/plan.h has an example.
#include <algorithm>
#include <memory>

#include "runtime/base/flat_map.h"
#include "runtime/base/poison.h"
#include "runtime/base/reserve.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

bool is_slot(const Storage& storage) {
  using enum Storage::Kind;
  return storage.kind == kPooled || storage.kind == kMade || storage.kind == kUpdated ||
         storage.kind == kGiven;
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

// A constant that shares its buffer is the graph's, or a kept one, or is counted by another plan.
std::size_t bytes_of_constant(const Value& constant) {
  if (constant.is_graph_constant) return 0;
  const bool is_own = constant.open || TensorAccess::buffer(*constant.constant())->is_unique();
  if (is_own) return own_constant_bytes(*constant.constant());
  return constant.info().value.use_count() <= 2 ? heap_bytes(sizeof(Tensor)) : 0;
}

class Lowering {
 public:
  explicit Lowering(Compilation& compilation)
      : compilation_(compilation),
        program_(compilation.program),
        order_(program_.order()),
        map_(*compilation.storage),
        storages_(map_.storages()),
        plan_(compilation.plan),
        bases_(storages_.size(), kArenaBase) {}

  void run() {
    assign_bases();
    bind_inputs();
    reserve();
    std::vector<std::uint32_t> slots_by_end;
    for (std::uint32_t i = 0; i < storages_.size(); ++i) {
      if (is_slot(storages_[i])) slots_by_end.push_back(i);
    }
    std::sort(slots_by_end.begin(), slots_by_end.end(), [&](std::uint32_t a, std::uint32_t b) {
      return storages_[a].last > storages_[b].last;
    });
    for (std::uint32_t at = 0; at < order_.size(); ++at) emit(at, slots_by_end);
    compilation_.windows.clear();
    plan_.has_region_after_update = has_region_after_update(order_);
  }

 private:
  void reserve() {
    std::size_t calls = 1;
    std::size_t addresses = program_.end().inputs.size() + 1;
    std::size_t ports = 0;
    for (const Instr* instr : order_) {
      const std::size_t tensors = instr->inputs.size() + instr->outputs.size();
      if (handles_tensors(*instr)) ports += tensors;
      if (!compilation_.preparations[instr->id].kernel) continue;
      ++calls;
      addresses += tensors;
    }
    reserve_in_huge_pages(plan_.calls, calls);
    reserve_in_huge_pages(plan_.addresses, addresses);
    reserve_in_huge_pages(plan_.ports, ports);
  }

  // The slot that the instruction fills with this output, or null.
  const Storage* slot_made_for(const Value* output) const {
    const Storage& storage = storages_[map_.storage_of(output)];
    return storage.value == output && is_slot(storage) ? &storage : nullptr;
  }

  // Whether the call takes or gives any whole Tensor.
  bool handles_tensors(const Instr& instr) const {
    if (&instr == &program_.end()) return true;
    for (int i = 0; i < std::ssize(instr.inputs); ++i) {
      if (is_taken_as_tensor(instr, i)) return true;
    }
    return std::ranges::any_of(instr.outputs,
                               [&](const Value* output) { return slot_made_for(output); });
  }

  void assign_bases() {
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      if (is_slot(storages_[i])) bases_[i] = ++plan_.slot_count;
    }
    for (std::size_t i = 0; i < storages_.size(); ++i) {
      if (storages_[i].kind != Storage::Kind::kConstant) continue;
      const Value& constant = *storages_[i].value;
      plan_.constants.push_back(constant.info().value);
      plan_.table_bytes += bytes_of_constant(constant);
      bases_[i] = plan_.slot_count + static_cast<std::uint32_t>(plan_.constants.size());
    }
  }

  std::uint32_t slot_of(const Value* value) const {
    if (!map_.has(value) || !is_slot(storages_[map_.storage_of(value)])) return 0;
    return bases_[map_.storage_of(value)];
  }

  // The given values that must be initialized. A branch, a loop or a deferred op does not count as
  // a reader: it passes an uninitialized variable on, and only the op inside that reads it fails.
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

  void bind_inputs() {
    const std::vector<bool> read = values_read();
    for (const ProgramInput& input : program_.inputs()) {
      plan_.inputs.push_back({slot_of(input.value), read[input.value->id], input.origin});
    }
    for (const Hoisted& item : compilation_.hoisted) {
      for (const int source : item.sources) plan_.inputs[source].required = true;
      const std::size_t bytes = static_bytes(item.value->info());
      plan_.weight_bytes += bytes;
      if (item.is_for_shape) plan_.shape_constant_bytes += bytes;
      if (item.constant) {
        plan_.kept_constants.push_back(item.constant);
      } else if (const std::uint32_t slot = slot_of(item.value); slot != 0) {
        plan_.kept.push_back({item.kept, item.sources, slot});
      }
    }
  }

  Address address_of(const Value* value) const {
    const std::uint32_t storage = map_.storage_of(value);
    return {bases_[storage], compilation_.offsets[storage] + map_.offset_of(value)};
  }

  const TensorInfo& port_info(const Value& value) {
    const TensorInfo*& copy = port_infos_[value.shared_info];
    if (copy == nullptr) {
      copy = plan_.port_infos.emplace_back(std::make_unique<TensorInfo>(value.info())).get();
    }
    return *copy;
  }

  void add_ports(const Instr& instr, std::uint32_t at) {
    appearances_.resize(storages_.size());
    for (const Value* input : instr.inputs) ++appearances_[map_.storage_of(input)];
    for (const auto* values : {&instr.inputs, &instr.outputs}) {
      for (const Value* value : *values) {
        const std::uint32_t index = map_.storage_of(value);
        const Storage& storage = storages_[index];
        plan_.ports.push_back({port_info(*value), is_slot(storage) && map_.fills_storage(value),
                               storage.last == at && appearances_[index] == 1,
                               storage.kind == Storage::Kind::kPooled});
      }
    }
    for (const Value* input : instr.inputs) appearances_[map_.storage_of(input)] = 0;
  }

  void add_actions_before(const Instr& instr) {
    for (std::uint32_t i = 0; i < instr.outputs.size(); ++i) {
      const Storage* slot = slot_made_for(instr.outputs[i]);
      if (slot != nullptr && slot->kind == Storage::Kind::kPooled) {
        plan_.actions.push_back({SlotAction::Kind::kAllocate, 0, i});
      }
    }
    if (!compilation_.preparations[instr.id].sets_own_outputs) {
      const std::vector<int> updated = updated_inputs(instr);
      auto output = static_cast<std::uint32_t>(instr.outputs.size() - updated.size());
      for (const int input : updated) {
        plan_.actions.push_back(
            {SlotAction::Kind::kUpdate, static_cast<std::uint32_t>(input), output++});
      }
    }
  }

  void add_string_actions(const Instr& instr) {
    for (std::uint32_t i = 0; i < instr.outputs.size(); ++i) {
      const Value* output = instr.outputs[i];
      if (output->dtype() == DType::kString && storages_[map_.storage_of(output)].value == output) {
        plan_.actions.push_back({SlotAction::Kind::kOwnStrings, 0, i});
      }
    }
  }

  void emit(std::uint32_t at, std::vector<std::uint32_t>& slots_by_end) {
    check_planning_stop();
    const Instr& instr = *order_[at];
    const bool is_end = &instr == &program_.end();
    const auto actions = [&] { return static_cast<std::uint32_t>(plan_.actions.size()); };
    plan_.state_bytes += compilation_.preparations[instr.id].state_bytes;
    plan_.acts_outside |= op_behind(instr).traits.acts_outside;
    KernelCall emitted{.kernel = compilation_.preparations.take_kernel(instr, plan_.table_bytes),
                       .op = instr.op,
                       .origin = instr.origin,
                       .first_address = static_cast<std::uint32_t>(plan_.addresses.size()),
                       .input_count = static_cast<std::uint32_t>(instr.inputs.size()),
                       .first_port = static_cast<std::uint32_t>(plan_.ports.size()),
                       .first_action = actions(),
                       .scratch_offset = compilation_.scratch_offsets[at]};
    add_actions_before(instr);
    if (handles_tensors(instr)) add_ports(instr, at);
    emitted.actions_before = actions() - emitted.first_action;
    add_string_actions(instr);
    for (; !is_end && !slots_by_end.empty() && storages_[slots_by_end.back()].last <= at;
         slots_by_end.pop_back()) {
      plan_.actions.push_back({SlotAction::Kind::kRelease, bases_[slots_by_end.back()], 0});
    }
    emitted.actions_after = actions() - emitted.first_action - emitted.actions_before;
    if (!emitted.kernel && actions() == emitted.first_action && !is_end) return;
    for (const Value* input : instr.inputs) plan_.addresses.push_back(address_of(input));
    for (const Value* output : instr.outputs) plan_.addresses.push_back(address_of(output));
    if (emitted.kernel) compilation_.kernel_positions.push_back(at);
    add_to_group(at);
    plan_.calls.push_back(std::move(emitted));
    if constexpr (kPoisonsMemory) add_accessible(instr, at);
  }

  // For the call that comes next.
  void add_to_group(std::uint32_t at) {
    const LaneWindow* window = window_at(compilation_.windows, at);
    if (window == nullptr) return;
    const auto call = static_cast<std::uint32_t>(plan_.calls.size());
    if (std::exchange(last_window_, window) != window) {
      plan_.groups.push_back(
          {call, call, std::vector<std::vector<std::uint32_t>>(window->lane_count)});
    }
    plan_.groups.back().end = call + 1;
    plan_.groups.back().lanes[window->lanes[at - window->begin]].push_back(call);
  }

  void add_accessible(const Instr& instr, std::uint32_t at) {
    std::vector<Extent>& extents = plan_.accessible.emplace_back();
    extents.push_back(
        {compilation_.scratch_offsets[at], compilation_.preparations[instr.id].scratch_bytes});
    for (const auto* values : {&instr.inputs, &instr.outputs}) {
      for (const Value* value : *values) {
        const Address address = address_of(value);
        if (address.base == kArenaBase) {
          extents.push_back({address.offset, static_bytes(value->info())});
        }
      }
    }
  }

  Compilation& compilation_;
  const Program& program_;
  const std::vector<Instr*>& order_;
  const StorageMap& map_;
  const std::vector<Storage>& storages_;
  Plan& plan_;
  const LaneWindow* last_window_ = nullptr;
  std::vector<std::uint32_t> bases_;        // By storage.
  std::vector<std::uint32_t> appearances_;  // Of each storage among one call's inputs.
  FlatMap<const TensorInfo*, const TensorInfo*> port_infos_;  // The plan's copy of each.
};

}  // namespace

void passes::lower(Compilation& compilation) { Lowering(compilation).run(); }

}  // namespace kiln
