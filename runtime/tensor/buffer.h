// The memory behind tensors.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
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

// An estimate of the heap memory that a block of this size takes, with the allocator's overhead.
constexpr std::size_t heap_bytes(std::size_t size) {
  return size == 0 ? 0 : size <= 24 ? 32 : (size + 23) / 16 * 16;
}
inline std::size_t heap_bytes(const std::string& text) {
  return text.capacity() > std::string().capacity() ? heap_bytes(text.capacity() + 1) : 0;
}

// A number that no other call in the process returns, and never 0.
std::uint64_t unique_stamp();

// A reference-counted block. Its bytes are in the same allocation, unless they are the user's.
class Buffer {
 public:
  // Throws ResourceExhaustedError, before it asks the system, for more than the machine has.
  static BufferRef allocate(std::size_t bytes);
  // The user's memory, which is never written through a Tensor; see Tensor::borrow() and adopt().
  // borrow() allocates nothing once an earlier one has been let go.
  static BufferRef borrow(const std::byte* data, std::size_t bytes);
  // Takes the deleter only if it succeeds.
  static BufferRef adopt(const std::byte* data, std::size_t bytes, std::function<void()>& deleter);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  std::byte* data() const { return data_; }
  std::size_t capacity() const { return capacity_; }
  // What a buffer of this capacity takes of the heap.
  static constexpr std::size_t footprint_of(std::size_t capacity) {
    return heap_bytes(sizeof(Buffer) + kAlignment + capacity);
  }
  std::size_t footprint() const { return footprint_of(capacity_); }

  bool is_borrowed() const { return owner_ == Owner::kLender; }
  // Whether the holder of a reference may write the bytes, since nobody else can see them.
  bool is_unique() const {
    return references_.load(std::memory_order_acquire) == 1 && owner_ == Owner::kKiln;
  }
  // Whether a run that holds a reference may write in place. It may if that is the only reference,
  // or if the only other one is the session's, and the session allows updates of this variable.
  bool is_writable_as(const void* variable) const {
    return is_unique() || (variable != nullptr &&
                           updatable_variable_.load(std::memory_order_relaxed) == variable &&
                           references_.load(std::memory_order_acquire) == 2);
  }
  // Lets a run update `variable` in place though the session keeps its reference. Null ends that.
  void allow_update_of(const void* variable) {
    updatable_variable_.store(variable, std::memory_order_relaxed);
  }

  // Identifies the contents. No two buffers share a version, and a write leads to a new one.
  std::uint64_t version() const;
  // For borrowed memory, which may have changed unseen. Any thread may call it.
  void forget_version() { version_.store(0, std::memory_order_relaxed); }
  void note_write() {
    forget_version();
    owns_characters_ = false;
  }

  // For the buffer of strings: whether they all lie in its own block of characters. See strings.h.
  bool owns_characters() const { return owns_characters_; }
  void set_characters(BufferRef characters) {
    characters_ = std::move(characters);
    owns_characters_ = true;
  }
  const Buffer* characters() const { return characters_.get(); }

  // For the buffer of a tensor list; else null.
  TensorList* list() const { return list_.get(); }
  TensorList& make_list();

 private:
  friend class BufferPool;
  friend class BufferRef;

  enum class Owner : std::uint8_t { kKiln, kLender, kDeleter };

  static BufferRef over(void* header, const std::byte* data, std::size_t bytes, Owner owner);
  Buffer(std::byte* data, std::size_t capacity);
  ~Buffer();
  void destroy() noexcept;

  std::atomic<int> references_ = 1;
  bool owns_characters_ = false;
  Owner owner_ = Owner::kKiln;
  std::atomic<const void*> updatable_variable_ = nullptr;
  mutable std::atomic<std::uint64_t> version_ = 0;  // 0 until version() assigns one.
  std::byte* data_;
  std::size_t capacity_;
  std::unique_ptr<TensorList> list_;
  BufferRef characters_;
  std::shared_ptr<BufferPool> home_;  // While it is in use: the pool that it returns to, if any.
  std::uint64_t run_ = 0;             // Which of that pool's runs took it.
  Buffer* next_idle_ = nullptr;
};

}  // namespace kiln
