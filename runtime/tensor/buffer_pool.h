// Reusing buffers from one run to the next.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

// Buffers for what a run cannot place in its arena: results, and tensors whose shape depends on
// data. A buffer comes back by itself, from any thread, when its last reference goes. Of each size
// the pool keeps no more than the last run took, so a repeated run allocates nothing and ever new
// sizes do not pile up.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { clear(); }

  // Frees the idle buffers that the last run had no use for.
  void begin_run() ABSL_LOCKS_EXCLUDED(mutex_);
  BufferRef take(std::size_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  // A buffer for a tensor list. These form the size class 0, and each keeps the storage that its
  // list has grown.
  BufferRef take_for_list() ABSL_LOCKS_EXCLUDED(mutex_);
  // Frees what is idle, and whatever comes back before the next run.
  void clear() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

  std::size_t idle_bytes() const ABSL_LOCKS_EXCLUDED(mutex_);
  // How much more is in use than when the run began.
  std::size_t bytes_used_by_run() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  friend class BufferRef;

  struct SizeClass {
    std::size_t capacity = 0;
    Buffer* idle = nullptr;  // The head of a list through Buffer::next_idle_.
    std::size_t idle_count = 0;
    std::size_t taken = 0;         // In this run.
    std::size_t taken_before = 0;  // In the one before.
  };

  BufferRef take_exactly(std::size_t capacity) ABSL_LOCKS_EXCLUDED(mutex_);
  std::vector<SizeClass>::iterator position_of(std::size_t capacity)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns false if the pool has enough of that size; the caller then frees the buffer.
  bool take_back(Buffer* buffer) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // Frees idle buffers until at most `count` are left.
  static void trim(SizeClass& size_class, std::size_t count) noexcept;

  std::vector<SizeClass> classes_ ABSL_GUARDED_BY(mutex_);  // Sorted by capacity.
  std::size_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t used_before_run_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable CacheMutex mutex_{classes_};
};

}  // namespace kiln
