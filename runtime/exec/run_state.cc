#include "runtime/exec/run_state.h"

#include <algorithm>

#include "kiln/error.h"
#include "runtime/base/machine_memory.h"
#include "runtime/base/poison.h"
#include "runtime/exec/past_limit.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {

Blocked::Blocked(MemoryArbiter* arbiter) : arbiter_(arbiter) {
  if (arbiter_ != nullptr) arbiter_->set_blocked(true);
}

Blocked::~Blocked() {
  if (arbiter_ != nullptr) arbiter_->set_blocked(false);
}

void RunState::check_stop_slowly() const {
  if (closing != nullptr && closing->load()) throw CancelledError("Session has been closed.");
  if (cancellation != nullptr && cancellation->cancelled()) {
    throw CancelledError("The run was cancelled.");
  }
  if (other_lane_failed != nullptr && other_lane_failed->load(std::memory_order_relaxed)) {
    throw CancelledError("An op that ran beside this one has failed.");
  }
  if (deadline && Clock::now() >= *deadline) {
    throw DeadlineExceededError("The run did not end within its timeout.");
  }
}

bool RunState::reduce_recomputer(bool cheaply) const noexcept {
  Recomputer* largest = nullptr;
  std::size_t most = 0;
  for (Recomputer* next = recomputers; next != nullptr; next = next->next_in_run) {
    if (const std::size_t bytes = next->reducible_bytes(cheaply); bytes > most) {
      largest = next;
      most = bytes;
    }
  }
  if (largest != nullptr) largest->reduce(cheaply);
  return largest != nullptr;
}

Charge RunState::charge(MemoryKind kind, std::size_t bytes) const {
  if (!memory.try_charge(kind, bytes)) {
    if (arbiter == nullptr) throw_past_limit(memory, bytes);
    arbiter->wait_and_charge(kind, bytes);
  }
  return {memory, kind, bytes};
}

Charge RunState::charge_buffer(std::size_t capacity, std::size_t needed, bool may_wait) {
  const std::size_t bytes = Buffer::footprint_of(capacity);
  const std::size_t more = bytes - std::min(Buffer::footprint_of(needed), reserved.bytes());
  if (more > 0 && may_wait) {
    reserved.add(charge(MemoryKind::kWorking, more));
  } else if (more > 0) {
    if (!memory.try_charge(MemoryKind::kWorking, more)) return {};
    reserved.add({memory, MemoryKind::kWorking, more});
  }
  return {memory, MemoryKind::kWorking, reserved.detach(bytes)};
}

BufferRef RunState::allocate(std::size_t bytes) {
  if (bytes > memory.limit()) refuse_in_run(*this, bytes);
  // This also keeps the sums below from overflowing.
  if (bytes > machine_memory()) return Buffer::allocate(bytes);
  if (pool == nullptr) {
    unpooled.add(charge_buffer(bytes, bytes, /*may_wait=*/true));
    return Buffer::allocate(bytes);
  }
  const std::size_t needed = std::max(align_up(bytes), kAlignment);
  const auto take = [&](std::size_t capacity, bool may_wait) {
    BufferRef buffer = pool->take_idle(capacity);
    if (buffer.get() != nullptr) return buffer;
    Charge paid = charge_buffer(capacity, needed, may_wait);
    return paid.bytes() > 0 ? pool->take_new(capacity, std::move(paid)) : BufferRef();
  };
  BufferRef buffer = take(BufferPool::capacity_for(bytes), /*may_wait=*/false);
  // Close to the limit, nothing is spent on rounding up.
  if (buffer.get() == nullptr) buffer = take(needed, true);
  poison(buffer.get()->data(), buffer.get()->capacity());
  unpoison(buffer.get()->data(), bytes);
  return buffer;
}

Tensor RunState::allocate(DType dtype, const Shape& shape) {
  return TensorAccess::over(allocate(byte_size(dtype, shape)), dtype, shape);
}

BufferRef RunState::allocate_list() {
  BufferRef buffer = pool != nullptr ? pool->take_idle(BufferPool::kForList) : allocate(0);
  if (buffer.get() == nullptr) {
    buffer = pool->take_new(
        BufferPool::kForList,
        charge_buffer(BufferPool::kForList, BufferPool::kForList, /*may_wait=*/true));
  }
  if (buffer.get()->list() != nullptr) return buffer;
  Charge block = charge(MemoryKind::kWorking, TensorList::block_bytes());
  buffer.get()->make_list();
  if (pool != nullptr) pool->note_growth(std::move(block));
  return buffer;
}

}  // namespace kiln
