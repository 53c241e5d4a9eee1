#include "runtime/exec/run_state.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

void RunState::check_stop_slowly() const {
  if (closing != nullptr && closing->load()) throw CancelledError("Session has been closed.");
  if (cancellation != nullptr && cancellation->cancelled()) {
    throw CancelledError("The run was cancelled.");
  }
  if (deadline && Clock::now() >= *deadline) {
    throw DeadlineExceededError("The run did not end within its timeout.");
  }
}

std::size_t RunState::memory_in_use() const {
  return memory_held + (pool != nullptr ? pool->bytes_used_by_run() : 0);
}

BufferRef RunState::allocate(std::size_t bytes) const {
  const std::size_t in_use = memory_in_use();
  if (bytes > memory_limit - std::min(memory_limit, in_use)) {
    throw ResourceExhaustedError(
        cat("a tensor of ", format_bytes(bytes), " beside the ", format_bytes(in_use),
            " in use is past the session's memory limit of ", format_bytes(memory_limit)));
  }
  return pool != nullptr ? pool->take(bytes) : Buffer::allocate(bytes);
}

Tensor RunState::allocate(DType dtype, const Shape& shape) const {
  return TensorAccess::over(allocate(byte_size(dtype, shape)), dtype, shape);
}

}  // namespace kiln
