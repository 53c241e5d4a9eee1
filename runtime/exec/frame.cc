#include "runtime/exec/frame.h"

#include <algorithm>
#include <utility>

#include "runtime/base/float_mode.h"
#include "runtime/base/fork.h"
#include "runtime/base/poison.h"
#include "runtime/exec/environment.h"
#include "runtime/exec/frame_context.h"
#include "runtime/exec/past_limit.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/profiler.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// The address of an empty arena, since kernels are promised that none is null.
std::byte* nowhere() {
  alignas(kAlignment) static const std::byte place{};
  return const_cast<std::byte*>(&place);
}

std::byte* address_of(const Tensor& tensor) {
  return tensor.has_value() ? TensorAccess::buffer(tensor)->data() : nullptr;
}

}  // namespace

void throw_uninitialized(const Node* node) {
  const Node* variable =
      node != nullptr && !node->outputs.empty() ? variable_behind({node, 0}) : nullptr;
  if (variable != nullptr) node = variable;
  throw FailedPreconditionError(cat(
      "Attempting to use uninitialized value", node != nullptr ? " " + printable(node->name) : "",
      node != nullptr ? ": " + node->describe() : "",
      ". Call Session::initialize(), run its initializer, or restore a checkpoint.",
      fork_has_lost_variables()
          ? " This process was forked during a long update, whose variables lost their values."
          : ""));
}

Frame::Frame(const Plan& plan)
    : plan_(plan), bases_(plan.slot_count + 1), slots_(plan.slot_count + 1) {
  bases_.reserve(bases_.size() + plan.constants.size());
  for (const auto& constant : plan.constants) bases_.push_back(address_of(*constant));
}

std::size_t Frame::bytes_for(const Plan& plan) {
  const std::size_t bases = plan.slot_count + 1 + plan.constants.size();
  std::size_t bytes = heap_bytes(sizeof(Frame)) + heap_bytes(bases * sizeof(void*)) +
                      heap_bytes((plan.slot_count + 1) * sizeof(Tensor));
  if (plan.state_bytes == 0) return bytes;
  return bytes + plan.state_bytes + heap_bytes(plan.calls.size() * sizeof(void*));
}

void Frame::place_result(std::size_t index, Tensor memory) noexcept {
  const std::uint32_t slot = plan_.addresses[plan_.calls.back().first_address + index].base;
  if (!slots_[slot].has_value()) fill(slot, std::move(memory));
}

std::unique_ptr<KernelState>& Frame::state_of(const KernelCall& call) {
  kernel_states_.resize(plan_.calls.size());
  return kernel_states_[&call - plan_.calls.data()];
}

void Frame::fill(std::uint32_t slot, Tensor tensor) {
  bases_[slot] = address_of(tensor);
  slots_[slot] = std::move(tensor);
}

void Frame::clear(bool failed) noexcept {
  for (Tensor& tensor : slots_) TensorAccess::release_buffer(tensor);
  if (!failed) return;
  temporaries_.clear();
  for (const auto& state : kernel_states_) {
    if (state) state->clear();
  }
}

void Frame::list_replayed_loops(std::vector<ReplayedLoop>& loops) const {
  for (std::size_t i = 0; i < kernel_states_.size(); ++i) {
    const Node* origin = plan_.calls[i].origin;
    if (kernel_states_[i] && origin != nullptr)
      kernel_states_[i]->list_replayed_loops(*origin, loops);
  }
}

void Frame::for_each_tensor(FunctionRef<void(const Node*, const Tensor&)> action) const {
  for (const Plan::Input& input : plan_.inputs) action(input.origin, slots_[input.slot]);
  for (std::size_t i = 0; i + 1 < plan_.calls.size(); ++i) {
    const KernelCall& call = plan_.calls[i];
    for (std::uint32_t output = call.first_address + call.input_count;
         output < plan_.calls[i + 1].first_address; ++output) {
      const std::uint32_t base = plan_.addresses[output].base;
      if (base < slots_.size()) action(call.origin, slots_[base]);
    }
    if (i < kernel_states_.size() && kernel_states_[i]) {
      kernel_states_[i]->for_each_tensor(
          [&](const Tensor& tensor) { action(call.origin, tensor); });
    }
  }
}

void Frame::bind_inputs(std::span<Tensor> inputs) {
  for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
    if (plan_.inputs[i].required && !inputs[i].has_value()) {
      throw_uninitialized(plan_.inputs[i].origin);
    }
  }
  for (const Plan::Kept& kept : plan_.kept) {
    fill(kept.slot, kept.value->from(*state_, inputs, kept.sources));
  }
  for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
    if (plan_.inputs[i].slot != 0) {
      fill(plan_.inputs[i].slot, std::move(inputs[i]));
    } else {
      TensorAccess::release_buffer(inputs[i]);
    }
  }
}

// Poisons all of the arena but the call's own tensors and scratch, so that AddressSanitizer catches
// a kernel that strays into a neighbour.
void Frame::expose_arena_to(std::size_t call) const {
  std::byte* arena = bases_[kArenaBase];
  if (call == 0) {
    poison(arena, plan_.arena_bytes);
  } else {
    for (const Extent& extent : plan_.accessible[call - 1]) {
      poison(arena + extent.offset, extent.bytes);
    }
  }
  for (const Extent& extent : plan_.accessible[call]) unpoison(arena + extent.offset, extent.bytes);
}

inline void Frame::run_call(const KernelCall& call, FrameContext& context) {
  const RunState& state = context.run_state();
  context.move_to(call);
  state.check_stop();
  const SlotAction* action = plan_.actions.data() + call.first_action;
  for (std::uint32_t i = 0; i < call.actions_before; ++i) context.perform(*action++);
  if (call.kernel) {
    state.profiler == nullptr ? call.kernel(context) : state.profiler->time(call, context);
  }
  for (std::uint32_t i = 0; i < call.actions_after; ++i) context.perform(*action++);
  if (!context.temporaries().empty()) context.temporaries().clear();
}

// Returns false if the calls are still to be run.
bool Frame::run_side_by_side(const CallGroup& group) {
  if (!Lanes::can_run(*state_)) return false;
  if (plan_.state_bytes > 0) kernel_states_.resize(plan_.calls.size());
  const auto each_extent = [&](void (*mark)(const void*, std::size_t)) {
    for (std::size_t i = group.first; kPoisonsMemory && i < group.end; ++i) {
      for (const auto& [offset, bytes] : plan_.accessible[i])
        mark(bases_[kArenaBase] + offset, bytes);
    }
  };
  if constexpr (kPoisonsMemory) expose_arena_to(group.first);
  each_extent(unpoison);
  const bool succeeded = lanes_.run(
      group, *state_,
      [this](RunState& state, Temporaries& temporaries, const std::vector<std::uint32_t>& calls) {
        FrameContext context(*this, state, temporaries);
        for (const std::uint32_t call : calls) run_call(plan_.calls[call], context);
      });
  each_extent(poison);
  for (std::size_t i = group.first;
       !succeeded && i < std::min<std::size_t>(group.end, kernel_states_.size()); ++i) {
    if (kernel_states_[i]) kernel_states_[i]->clear();
  }
  return succeeded;
}

void Frame::run_calls(FrameContext& context) {
  std::size_t next = 0;
  const auto run_up_to = [&](std::size_t end) {
    for (; next < end; ++next) {
      if constexpr (kPoisonsMemory) expose_arena_to(next);
      run_call(plan_.calls[next], context);
    }
  };
  for (const CallGroup& group : plan_.groups) {
    run_up_to(group.first);
    if (run_side_by_side(group)) next = group.end;
  }
  run_up_to(plan_.calls.size());
}

void Frame::run(RunState& state, std::byte* arena, std::span<Tensor> inputs,
                std::span<Tensor> results) {
  state_ = &state;
  state.acts_outside |= plan_.acts_outside;
  bases_[kArenaBase] = arena != nullptr ? arena : nowhere();
  FrameContext context(*this, state, temporaries_);
  try {
    bind_inputs(inputs);
    run_calls(context);
    for (int i = 0; i < std::ssize(results); ++i) results[i] = context.take_input(i);
  } catch (Error& error) {
    clear(true);
    if (context.call() != nullptr) name_node_in(error, context.call()->origin);
    throw;
  } catch (...) {
    clear(true);
    throw;
  }
  clear(false);
}

void Frame::call(RunState& state, std::span<Tensor> inputs, std::span<Tensor> results) {
  if (plan_.arena_bytes == 0) {
    run(state, nullptr, inputs, results);
    return;
  }
  check_nested_memory(plan_, state.memory);
  const BufferRef arena = state.allocate(plan_.arena_bytes);
  run(state, arena.get()->data(), inputs, results);
}

std::vector<Tensor> run_once(const Plan& plan, const PlanEnvironment& environment) {
  const FloatMode mode(FloatMode::Denormals::kFlushed);
  RunState state{.threads = environment.threads, .memory = environment.memory};
  const RunState* run = PlanningFor::current();
  if (run != nullptr) state.arbiter = run->arbiter;
  if (run != nullptr && !run->has_updated) {
    state.closing = run->closing;
    state.cancellation = run->cancellation;
    state.deadline = run->deadline;
  }
  std::vector<Tensor> results(plan.result_count());
  Frame(plan).call(state, {}, results);
  return results;
}

}  // namespace kiln
