// The memory behind tensors.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "kiln/tensor.h"

namespace kiln {

class BufferPool;
class TensorList;

inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align_up(std::size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

// About what the heap spends on a block of this size.
constexpr std::size_t heap_bytes(std::size_t size) {
  return size == 0 ? 0 : size <= 24 ? 32 : (size + 23) / 16 * 16;
}
inline std::size_t heap_bytes(const std::string& text) {
  return text.capacity() > std::string().capacity() ? heap_bytes(text.capacity() + 1) : 0;
}

// A number that no other call in the process returns, and never 0.
std::uint64_t unique_stamp();

// A reference-counted block, with its bytes in the same allocation.
class Buffer {
 public:
  // Throws ResourceExhaustedError, before it asks the system, for more than the machine has.
  static BufferRef allocate(std::size_t bytes);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::size_t capacity() const { return capacity_; }
  std::size_t footprint() const { return heap_bytes(sizeof(Buffer) + kAlignment + capacity_); }

  bool is_unique() const { return references_.load(std::memory_order_acquire) == 1; }
  // Whether the run that holds a reference may write: nobody else does, except a session that has
  // lent it for updates of this very variable.
  bool is_writable_as(const void* variable) const {
    return references_.load(std::memory_order_acquire) == 1 ||
           (variable != nullptr && lent_to_.load(std::memory_order_relaxed) == variable &&
            references_.load(std::memory_order_acquire) == 2);
  }
  void lend_to(const void* variable) { lent_to_.store(variable, std::memory_order_relaxed); }

  // Identifies the contents: it is never that of another buffer, nor the same after a write.
  std::uint64_t version() const;
  void note_write() { version_.store(0, std::memory_order_relaxed); }

  // For the buffer of a tensor list; else null.
  TensorList* list() const { return list_.get(); }
  TensorList& make_list();

 private:
  friend class BufferPool;
  friend class BufferRef;

  Buffer(std::byte* data, std::size_t capacity);
  ~Buffer();
  void destroy() noexcept;

  std::atomic<int> references_ = 1;
  std::atomic<const void*> lent_to_ = nullptr;
  mutable std::atomic<std::uint64_t> version_ = 0;  // Drawn when it is first asked for.
  std::byte* data_;
  std::size_t capacity_;
  std::unique_ptr<TensorList> list_;
  std::shared_ptr<BufferPool> home_;  // Where it goes back to, while it is in use.
  Buffer* next_idle_ = nullptr;
};

}  // namespace kiln
