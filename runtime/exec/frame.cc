#include "runtime/exec/frame.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/float_mode.h"
#include "runtime/base/fork.h"
#include "runtime/base/poison.h"
#include "runtime/exec/planning_stop.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/exec/weight_cache.h"
#include "runtime/plan/program.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// Below this a hand-off between cores costs more than it saves.
constexpr double kCyclesWorthSharing = 12'000;
constexpr std::int64_t kRangesPerThread = 4;

// The address of an empty arena, since kernels are promised that none is null.
std::byte* nowhere() {
  alignas(kAlignment) static const std::byte place{};
  return const_cast<std::byte*>(&place);
}

const Node* variable_at(const KernelCall& step, std::uint32_t input) {
  const Node* node = step.origin;
  return node != nullptr && input < node->inputs.size() ? variable_behind(node->inputs[input])
                                                        : nullptr;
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
  for (const auto& constant : plan.constants) bases_.push_back(address_of(*constant));
}

std::unique_ptr<KernelState>& Frame::state_slot(const KernelCall& step) {
  step_states_.resize(plan_.steps.size());
  return step_states_[&step - plan_.steps.data()];
}

void Frame::fill(std::uint32_t slot, Tensor tensor) {
  bases_[slot] = address_of(tensor);
  slots_[slot] = std::move(tensor);
}

void Frame::clear(bool failed) noexcept {
  for (Tensor& tensor : slots_) TensorAccess::release_buffer(tensor);
  if (!failed) return;
  for (const auto& state : step_states_) {
    if (state) state->clear();
  }
}

void Frame::bind_inputs(std::span<Tensor> inputs) {
  for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
    if (plan_.inputs[i].required && !inputs[i].has_value())
      throw_uninitialized(plan_.inputs[i].origin);
  }
  for (const Plan::Kept& kept : plan_.kept) {
    if (kept.slot != 0) fill(kept.slot, kept.value->from(*state_, inputs, kept.sources));
  }
  for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
    if (plan_.inputs[i].slot != 0) {
      fill(plan_.inputs[i].slot, std::move(inputs[i]));
    } else {
      TensorAccess::release_buffer(inputs[i]);
    }
  }
}

void Frame::act(const SlotAction& action, RunContext& context) {
  if (action.kind == SlotAction::Kind::kRelease) {
    TensorAccess::release_buffer(slots_[action.input]);
    return;
  }
  const KernelCall& step = *context.step_;
  const TensorInfo& info = plan_.ports[step.first_port + step.input_count + action.output].info;
  const std::uint32_t slot = context.outputs_[action.output].base;
  if (action.kind == SlotAction::Kind::kAllocate) {
    fill(slot, state_->allocate(info.dtype, info.shape));
    return;
  }
  Tensor variable = context.take_input(static_cast<int>(action.input));
  if (TensorAccess::buffer(variable)->is_writable_as(variable_at(step, action.input))) {
    // A buffer that the run alone holds is a copy, which the session does not see yet.
    if (!TensorAccess::buffer(variable)->is_unique()) state_->has_updated = true;
    TensorAccess::buffer(variable)->note_write();
    fill(slot, std::move(variable));
  } else {
    fill(slot, state_->allocate(info.dtype, info.shape));
    std::memcpy(bases_[slot], variable.data(), variable.byte_size());
  }
}

void Frame::run_timed(const KernelCall& step, RunContext& context) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  Profile* profile = std::exchange(state_->profile, nullptr);  // A subgraph counts as its op.
  const auto start = RunState::Clock::now();
  step.kernel(context);
  const auto end = RunState::Clock::now();
  state_->profile = profile;
  const Node* node = step.origin;
  profile->kernels.push_back({node != nullptr ? node->name : "", step.op->name,
                              node != nullptr ? node->location : Location(),
                              Microseconds(start - state_->start).count(),
                              Microseconds(end - start).count()});
}

// Leaves all of the arena poisoned but the step's own tensors and scratch.
void Frame::expose_arena_to(std::size_t step) const {
  std::byte* arena = bases_[kArenaBase];
  if (step == 0) {
    poison(arena, plan_.arena_bytes);
  } else {
    for (const Extent& extent : plan_.reach[step - 1]) poison(arena + extent.offset, extent.bytes);
  }
  for (const Extent& extent : plan_.reach[step]) unpoison(arena + extent.offset, extent.bytes);
}

void Frame::run_steps(RunContext& context) {
  for (const KernelCall& step : plan_.steps) {
    if constexpr (kPoisonsMemory) expose_arena_to(&step - plan_.steps.data());
    context.step_ = &step;
    context.inputs_ = plan_.addresses.data() + step.first_address;
    context.outputs_ = context.inputs_ + step.input_count;
    context.scratch_.offset = step.scratch_offset;
    state_->check_stop();
    const SlotAction* action = plan_.actions.data() + step.first_action;
    for (std::uint32_t i = 0; i < step.actions_before; ++i) act(*action++, context);
    if (step.kernel) state_->profile == nullptr ? step.kernel(context) : run_timed(step, context);
    for (std::uint32_t i = 0; i < step.actions_after; ++i) act(*action++, context);
  }
}

void Frame::run(RunState& state, std::byte* arena, std::span<Tensor> inputs,
                std::span<Tensor> results) {
  state_ = &state;
  bases_[kArenaBase] = arena != nullptr ? arena : nowhere();
  RunContext context;
  context.frame_ = this;
  context.bases_ = bases_.data();
  try {
    bind_inputs(inputs);
    run_steps(context);
    for (int i = 0; i < std::ssize(results); ++i) results[i] = context.take_input(i);
  } catch (Error& error) {
    clear(true);
    if (context.step_ != nullptr) name_node_in(error, context.step_->origin);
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
  check_memory(plan_, state.memory_in_use(), state.memory_limit);
  const BufferRef arena = state.allocate(plan_.arena_bytes);
  run(state, arena.get()->data(), inputs, results);
}

std::vector<Tensor> run_once(const Plan& plan, const PlanEnvironment& environment) {
  const FloatMode mode(FloatMode::Denormals::kFlushed);
  RunState state{.threads = environment.threads,
                 .memory_limit = environment.memory_limit,
                 .memory_held = environment.weights.bytes()};
  if (const RunState* run = PlanningFor::current(); run != nullptr && !run->has_updated) {
    state.closing = run->closing;
    state.cancellation = run->cancellation;
    state.deadline = run->deadline;
  }
  std::vector<Tensor> results(plan.result_count());
  Frame(plan).call(state, {}, results);
  return results;
}

Tensor RunContext::take_input(int index) {
  const Port& port = frame_->plan_.ports[step_->first_port + index];
  const TensorInfo& info = port.info;
  if (info.value) return *info.value;
  if (!port.fills_slot) {
    Tensor copy = frame_->state().allocate(info.dtype, info.shape);
    std::memcpy(address_of(copy), input(index), copy.byte_size());
    return copy;
  }
  Tensor& held = frame_->slots_[inputs_[index].base];
  Tensor tensor = port.last_use ? std::move(held) : held;
  // A view, or a kernel that worked in place, may have given the buffer another shape or dtype.
  if (!tensor.has_value() || !has_static_shape(info) ||
      (tensor.dtype() == info.dtype && tensor.shape() == info.shape)) {
    return tensor;
  }
  return TensorAccess::over(TensorAccess::release_buffer(tensor), info.dtype, info.shape);
}

void RunContext::set_output(int index, Tensor value) {
  const TensorInfo& info = frame_->plan_.ports[step_->first_port + step_->input_count + index].info;
  const bool is_list = info.kind == TensorInfo::Kind::kList;
  if (!value.has_value()) throw_uninitialized(nullptr);
  if ((value.dtype() != (is_list ? DType::kVariant : info.dtype) ||
       (!is_list && !info.shape.is_compatible_with(value.shape())))) {
    fail("output ", index, " is ", value.dtype(), " ", value.shape(), ", but was declared as ",
         info.dtype, " ", info.shape);
  }
  frame_->fill(outputs_[index].base, std::move(value));
}

void RunContext::allocate(int index, const Shape& shape) {
  const Address address = outputs_[index];
  // A shape that depends on data may still have been known, if the inputs are empty.
  if (address.base == kArenaBase || address.offset != 0) return;
  const Port& port = frame_->plan_.ports[step_->first_port + step_->input_count + index];
  set_output(index, allocate_tensor(port.info.dtype, shape));
}

Tensor RunContext::allocate_tensor(DType dtype, const Shape& shape) const {
  return frame_->state().allocate(dtype, shape);
}

Address RunContext::updated_address(int index) const {
  const SlotAction* actions = frame_->plan_.actions.data() + step_->first_action;
  for (const SlotAction& action : std::span(actions, step_->actions_before)) {
    if (action.kind == SlotAction::Kind::kUpdate && std::cmp_equal(action.input, index)) {
      return outputs_[action.output];
    }
  }
  throw InternalError(cat("input ", index, " is not marked as updated"));
}

void RunContext::parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body) const {
  frame_->state().threads.parallel_for(count, body);
}

void RunContext::parallel_ranges(std::int64_t count, double cycles_each,
                                 FunctionRef<void(std::int64_t, std::int64_t, int)> body) const {
  if (count <= 0) return;
  ThreadPool& threads = frame_->state().threads;
  const double worth = static_cast<double>(count) * cycles_each / kCyclesWorthSharing;
  if (threads.size() == 1 || worth < 1 || count == 1) {
    body(0, count, 0);
    return;
  }
  // A whole number of ranges for each thread, so that each meets the same data in the next kernel.
  const auto each = static_cast<std::int64_t>(
      std::clamp(worth / 4 / threads.size(), 1.0, static_cast<double>(kRangesPerThread)));
  const auto most = static_cast<std::int64_t>(std::min(2 * worth, 1e6));
  std::int64_t length = divide_up(count, std::min(each * threads.size(), most));
  if (length > 1024) length = divide_up(length, 64) * 64;  // Whole cache lines and vectors.
  threads.parallel_for(divide_up(count, length), [&](std::int64_t range, int worker) {
    body(range * length, std::min(count, (range + 1) * length), worker);
  });
}

}  // namespace kiln
