#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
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

  void begin_run();
  BufferRef take(std::size_t bytes);
  // A buffer for a tensor list. These are kept apart, each with its list's capacity.
  BufferRef take_for_list();
  // Frees what is idle, and whatever comes back before the next run.
  void clear() noexcept;

  std::size_t idle_bytes() const;
  // How much more is in use than when the run began.
  std::size_t bytes_used_by_run() const;

 private:
  friend class BufferRef;

  struct SizeClass {
    std::size_t capacity = 0;
    Buffer* idle = nullptr;
    std::size_t idle_count = 0;
    std::size_t taken = 0;         // In this run.
    std::size_t taken_before = 0;  // In the one before.
  };

  BufferRef take_exactly(std::size_t capacity);
  std::vector<SizeClass>::iterator position_of(std::size_t capacity);
  bool take_back(Buffer* buffer) noexcept;
  static void trim(SizeClass& size_class, std::size_t count) noexcept;

  std::vector<SizeClass> classes_;  // By capacity.
  std::size_t used_ = 0;
  std::size_t used_before_run_ = 0;
  mutable CacheMutex mutex_{[this] { abandon(classes_); }};
};

}  // namespace kiln
