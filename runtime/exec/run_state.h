// What one run may use, and what may stop it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "kiln/session_options.h"
#include "kiln/tensor.h"
#include "runtime/base/memory_account.h"

namespace kiln {

class BufferPool;
class FrameContext;
class GraphStore;
class KeptValue;
class Pace;
class Profiler;
class ThreadPool;

// What a run turns to when its session's memory limit is reached; see session/memory_budget.h.
class MemoryArbiter {
 public:
  // Charges the bytes once there is room for them. Throws ResourceExhaustedError if there cannot
  // be.
  virtual void wait_and_charge(MemoryKind kind, std::size_t bytes) = 0;
  // Says that the run starts, or stops, waiting for another run, and so frees nothing meanwhile.
  virtual void set_blocked(bool blocked) noexcept = 0;

 protected:
  ~MemoryArbiter() = default;
};

// Holds tensors of a run that can be computed again, as a loop does for its gradient. A run that is
// short of memory has it let some go.
class Recomputer {
 public:
  // What it holds, if it can do with less; otherwise 0. With `cheaply`, only if it already computes
  // tensors again, and would not then compute any of them a third time.
  virtual std::size_t reducible_bytes(bool cheaply) const noexcept = 0;
  virtual void reduce(bool cheaply) noexcept = 0;

  Recomputer* next_in_run = nullptr;

 protected:
  ~Recomputer() = default;
};

// Calls MemoryArbiter::set_blocked() around its lifetime. `arbiter` may be null.
class Blocked {
 public:
  explicit Blocked(MemoryArbiter* arbiter);
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked();

 private:
  MemoryArbiter* arbiter_;
};

// What a run shares with the subgraphs that it calls.
struct RunState {
  using Clock = std::chrono::steady_clock;

  ThreadPool& threads;
  MemoryAccount& memory;
  MemoryArbiter* arbiter = nullptr;  // Without one, a charge past the limit fails at once.
  BufferPool* pool = nullptr;        // Without one, buffers come from the heap.
  Charge reserved{};                 // Working memory that is charged, and not allocated yet.
  Charge unpooled{};                 // For the buffers from the heap, until the run ends.
  std::vector<std::shared_ptr<KeptValue>>* kept_in_use = nullptr;  // See KeptValue::leave().
  Pace* pace = nullptr;                 // Without one, every job asks for helpers.
  const GraphStore* scratch = nullptr;  // If the run has nodes of one.
  const std::atomic<bool>* closing = nullptr;
  const Cancellation* cancellation = nullptr;
  std::optional<Clock::time_point> deadline{};
  Profiler* profiler = nullptr;
  Recomputer* recomputers = nullptr;      // A list, through Recomputer::next_in_run.
  const FrameContext* running = nullptr;  // The innermost; see FrameContext::caller().
  bool has_updated = false;   // Whether any frame has changed a session's variable in place.
  bool acts_outside = false;  // Whether any frame has begun a plan that does.
  int depth = 0;              // How many subgraphs deep the run is now.
  // These two are set in the state of a lane; see lanes.h.
  const RunState* whole_run = nullptr;
  const std::atomic<bool>* other_lane_failed = nullptr;

  // Throws CancelledError or DeadlineExceededError if the run should stop. One that has updated a
  // variable goes on to its end, so that it does not leave half a training step.
  void check_stop() const {
    if (!has_updated) check_stop_between_iterations();
  }
  // A loop may never end, so it stops even after an update.
  void check_stop_between_iterations() const {
    if ((closing != nullptr && closing->load(std::memory_order_relaxed)) ||
        cancellation != nullptr || deadline || other_lane_failed != nullptr) [[unlikely]] {
      check_stop_slowly();
    }
  }

  // Reduces the recomputer that holds most. Returns false if none can do with less.
  bool reduce_recomputer(bool cheaply) const noexcept;

  // These may wait for other runs, and throw ResourceExhaustedError past the memory limit.
  Charge charge(MemoryKind kind, std::size_t bytes) const;
  BufferRef allocate(std::size_t bytes);
  Tensor allocate(DType dtype, const Shape& shape);
  // A buffer with an empty TensorList.
  BufferRef allocate_list();

 private:
  void check_stop_slowly() const;
  // Draws on `reserved` first, but only for the `needed` part of the capacity, since the rest of it
  // is for other tensors. Without `may_wait`, the result is empty if there is no room.
  Charge charge_buffer(std::size_t capacity, std::size_t needed, bool may_wait);
};

}  // namespace kiln
