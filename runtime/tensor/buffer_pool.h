// Reusing buffers from one run to the next.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/memory_account.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

// Buffers for what a run cannot place in its arena: results, and tensors whose shape depends on
// data. A buffer comes back by itself, from any thread, when its last reference goes. Of each size
// the pool keeps no more than the last run took, so a repeated run allocates nothing and ever new
// sizes do not pile up.
//
// Idle buffers are charged to the account, and so are those that the present run has taken. One
// that outlives its run is the caller's or a variable's, and is charged again only if it comes
// back.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // The capacity of a tensor list's buffer. An idle one keeps the slots that its list has grown.
  static constexpr std::size_t kForList = 0;
  // Rounds up to one of eight sizes in each doubling, so at most an eighth is wasted. Between 1,024
  // and 2,048 bytes the unit is 128, and 1,100 becomes 1,152.
  static std::size_t capacity_for(std::size_t bytes);
  // What the buffer for this many bytes takes of the heap.
  static std::size_t footprint_for(std::size_t bytes) {
    return Buffer::footprint_of(capacity_for(bytes));
  }

  explicit BufferPool(std::shared_ptr<MemoryAccount> account) : account_(std::move(account)) {}
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { clear(); }

  // Frees the idle buffers that the last run had no use for, and returns the bytes of the others.
  std::size_t begin_run() ABSL_LOCKS_EXCLUDED(mutex_);
  void end_run() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  // Null if none of this capacity is idle.
  BufferRef take_idle(std::size_t capacity) ABSL_LOCKS_EXCLUDED(mutex_);
  // `charge` is for Buffer::footprint_of(capacity).
  BufferRef take_new(std::size_t capacity, Charge charge) ABSL_LOCKS_EXCLUDED(mutex_);
  // Notes that a list of this run has grown by the bytes of `charge`.
  void note_growth(Charge charge) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // For a buffer that is to outlive the run: the charge for it, as `kind`. It is empty unless the
  // present run took the buffer.
  Charge hand_over(Buffer& buffer, MemoryKind kind) noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  // A pool for another thread of the same run, which then neither waits for this one's lock nor
  // makes its needs vary. It begins, ends and is cleared with this one.
  BufferPool& next_lane();

  // Frees what is idle, and whatever comes back before the next run. Returns whether there was any.
  bool clear() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  friend class BufferRef;

  struct SizeClass {
    std::size_t capacity = 0;
    Buffer* idle = nullptr;  // The head of a list through Buffer::next_idle_.
    std::size_t idle_count = 0;
    std::size_t taken = 0;         // In this run.
    std::size_t taken_before = 0;  // In the one before.
  };

  BufferPool* next_lane_if_any() const { return next_lane_.load(std::memory_order_acquire); }
  std::vector<SizeClass>::iterator position_of(std::size_t capacity)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void lend(SizeClass& size_class, Buffer& buffer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Keeps the buffer, or frees it if the pool has enough of that size or the account has no room.
  void take_back(Buffer* buffer) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // Frees idle buffers until at most `count` are left.
  void trim(SizeClass& size_class, std::size_t count) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<MemoryAccount> account_;
  std::shared_ptr<BufferPool> next_lane_owner_;  // Only the thread of the run sets it, once.
  std::atomic<BufferPool*> next_lane_ = nullptr;
  std::vector<SizeClass> classes_ ABSL_GUARDED_BY(mutex_);  // Sorted by capacity.
  std::size_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t run_bytes_ ABSL_GUARDED_BY(mutex_) =
      0;                                           // Taken by the present run, and not back yet.
  std::uint64_t run_ ABSL_GUARDED_BY(mutex_) = 1;  // Counts the runs.
  mutable CacheMutex mutex_{classes_, idle_bytes_};
};

}  // namespace kiln
