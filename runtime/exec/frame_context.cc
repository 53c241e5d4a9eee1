#include "runtime/exec/frame_context.h"

#include <cstring>
#include <utility>

#include "runtime/exec/pace.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

const Node* variable_at(const KernelCall& call, std::uint32_t input) {
  const Node* node = call.origin;
  return node != nullptr && input < node->inputs.size() ? variable_behind(node->inputs[input])
                                                        : nullptr;
}

void check_output(int index, const TensorInfo& info, const Tensor& value) {
  if (!value.has_value()) throw_uninitialized(nullptr);
  const bool fits =
      info.is_list() ? value.dtype() == DType::kVariant
                     : value.dtype() == info.dtype && info.shape.is_compatible_with(value.shape());
  if (!fits) {
    fail("output ", index, " is ", value.dtype(), " ", value.shape(), ", but was declared as ",
         info.dtype, " ", info.shape);
  }
}

}  // namespace

FrameContext::FrameContext(Frame& frame, RunState& state, Temporaries& temporaries)
    : RunContext(frame.bases_.data(), state.threads.size()),
      frame_(frame),
      state_(state),
      temporaries_(temporaries),
      caller_(std::exchange(state.running, this)) {}

const TensorInfo& FrameContext::output_info(int index) const {
  return frame_.plan_.ports[call_->first_port + call_->input_count + index].info;
}

void FrameContext::perform(const SlotAction& action) {
  if (action.kind == SlotAction::Kind::kRelease) {
    TensorAccess::release_buffer(frame_.slots_[action.input]);
    return;
  }
  const auto index = static_cast<int>(action.output);
  const TensorInfo& info = output_info(index);
  const std::uint32_t slot = output_address(index).base;
  if (action.kind == SlotAction::Kind::kAllocate) {
    // Frame::place_result() may have filled it.
    if (!frame_.slots_[slot].has_value())
      frame_.fill(slot, allocate_tensor(info.dtype, info.shape));
    return;
  }
  if (action.kind == SlotAction::Kind::kOwnStrings) {
    own_strings(frame_.slots_[slot]);
    return;
  }
  Tensor variable = take_input(static_cast<int>(action.input));
  // Strings are copied, since a variable must not be left with borrowed ones if the run then fails.
  if (info.dtype != DType::kString &&
      TensorAccess::buffer(variable)->is_writable_as(variable_at(*call_, action.input))) {
    // A buffer that the run alone holds is a copy, which the session does not see yet.
    if (!TensorAccess::buffer(variable)->is_unique()) run_state().has_updated = true;
    TensorAccess::buffer(variable)->note_write();
    frame_.fill(slot, std::move(variable));
  } else {
    frame_.fill(slot, copy_of(info, variable.data()));
    TensorAccess::buffer(frame_.slots_[slot])->note_write();
  }
}

void FrameContext::own_strings(Tensor& tensor) const {
  own_characters(tensor, [this](std::size_t bytes) { return run_state().allocate(bytes); });
}

Tensor FrameContext::copy_of(const TensorInfo& info, const void* elements) const {
  Tensor copy = allocate_tensor(info.dtype, info.shape);
  std::memcpy(TensorAccess::buffer(copy)->data(), elements, copy.byte_size());
  own_strings(copy);
  return copy;
}

std::byte* FrameContext::borrow(std::int64_t count, std::size_t size, std::size_t alignment) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) {
    throw ResourceExhaustedError(
        cat("working memory for ", count, " elements is past the machine's memory limit"));
  }
  return temporaries_.take(run_state(), bytes, alignment);
}

Tensor FrameContext::take_input(int index) {
  const Port& port = frame_.plan_.ports[call_->first_port + index];
  const TensorInfo& info = port.info;
  if (info.value) return *info.value;
  if (!port.fills_slot) return copy_of(info, input(index));
  Tensor& held = frame_.slots_[input_address(index).base];
  Tensor tensor = port.last_use ? std::move(held) : held;
  // A view, or a kernel that worked in place, may have given the buffer another shape or dtype.
  if (!tensor.has_value() || !has_static_shape(info) ||
      (tensor.dtype() == info.dtype && tensor.shape() == info.shape)) {
    return tensor;
  }
  return TensorAccess::over(TensorAccess::release_buffer(tensor), info.dtype, info.shape);
}

void FrameContext::set_output(int index, Tensor value) {
  check_output(index, output_info(index), value);
  // The strings may be borrowed from an input that the kernel has taken, and is about to drop.
  own_strings(value);
  frame_.fill(output_address(index).base, std::move(value));
}

void FrameContext::allocate(int index, const Shape& shape) {
  const Address address = output_address(index);
  // If the inputs are empty, even a shape that depends on data was known, and has its place.
  if (address.base == kArenaBase || address.offset != 0) return;
  Tensor output = allocate_tensor(output_info(index).dtype, shape);
  check_output(index, output_info(index), output);
  frame_.fill(address.base, std::move(output));
}

Tensor FrameContext::allocate_tensor(DType dtype, const Shape& shape) const {
  return run_state().allocate(dtype, shape);
}

Address FrameContext::updated_address(int index) const {
  const SlotAction* actions = frame_.plan_.actions.data() + call_->first_action;
  for (const SlotAction& action : std::span(actions, call_->actions_before)) {
    if (action.kind == SlotAction::Kind::kUpdate && std::cmp_equal(action.input, index)) {
      return output_address(static_cast<int>(action.output));
    }
  }
  throw InternalError(cat("input ", index, " is not marked as updated"));
}

void FrameContext::parallel_for(std::int64_t count,
                                FunctionRef<void(std::int64_t, int)> body) const {
  const RunState& state = run_state();
  state.pace != nullptr ? state.pace->parallel_for(count, body)
                        : state.threads.parallel_for(count, body);
}

}  // namespace kiln
