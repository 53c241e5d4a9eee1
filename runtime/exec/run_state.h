// What one run may use, and what may stop it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <optional>

#include "kiln/session_options.h"
#include "kiln/tensor.h"

namespace kiln {

class BufferPool;
class Profiler;
class ThreadPool;

// What a run shares with the subgraphs that it calls.
struct RunState {
  using Clock = std::chrono::steady_clock;

  ThreadPool& threads;
  std::size_t memory_limit = 0;
  std::size_t memory_held = 0;  // By the variables, the packed weights and the arena.
  BufferPool* pool = nullptr;   // Without one, buffers come from the heap.
  const std::atomic<bool>* closing = nullptr;
  const Cancellation* cancellation = nullptr;
  std::optional<Clock::time_point> deadline{};
  Profiler* profiler = nullptr;
  bool has_updated = false;  // Whether any frame has changed a session's variable in place.
  int depth = 0;             // How many subgraphs deep the run is now.

  // Throws CancelledError or DeadlineExceededError if the run should stop. One that has updated a
  // variable goes on to its end, so that it does not leave half a training step.
  void check_stop() const {
    if (!has_updated) check_stop_between_iterations();
  }
  // A loop may never end, so it stops even after an update.
  void check_stop_between_iterations() const {
    if ((closing != nullptr && closing->load(std::memory_order_relaxed)) ||
        cancellation != nullptr || deadline) [[unlikely]] {
      check_stop_slowly();
    }
  }
  std::size_t memory_in_use() const;
  // Throws ResourceExhaustedError past the memory limit.
  BufferRef allocate(std::size_t bytes) const;
  Tensor allocate(DType dtype, const Shape& shape) const;

 private:
  void check_stop_slowly() const;
};

}  // namespace kiln
