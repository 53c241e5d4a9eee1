#include "runtime/tensor/buffer.h"

#include <array>
#include <new>

#include "runtime/base/check.h"
#include "runtime/base/machine_memory.h"
#include "runtime/base/pages.h"
#include "runtime/base/poison.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {
namespace {

using Deleter = std::function<void()>;

// Memory for the Buffers of borrowed tensors, kept from one to the next. It takes no lock, so a
// fork cannot leave it locked.
constinit std::array<std::atomic<void*>, 256> spare_headers{};

void* take_header() {
  for (std::atomic<void*>& spare : spare_headers) {
    if (spare.load(std::memory_order_relaxed) == nullptr) continue;
    if (void* header = spare.exchange(nullptr, std::memory_order_acquire)) return header;
  }
  return ::operator new(sizeof(Buffer));
}

void give_back_header(void* header) {
  for (std::atomic<void*>& spare : spare_headers) {
    void* none = nullptr;
    if (spare.load(std::memory_order_relaxed) == nullptr &&
        spare.compare_exchange_strong(none, header, std::memory_order_release)) {
      return;
    }
  }
  ::operator delete(header);
}

// An adopted buffer's deleter follows it in one allocation.
Deleter* deleter_after(void* header) {
  return reinterpret_cast<Deleter*>(static_cast<std::byte*>(header) + sizeof(Buffer));
}

}  // namespace

std::uint64_t unique_stamp() {
  static std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Buffer::Buffer(std::byte* data, std::size_t capacity) : data_(data), capacity_(capacity) {}
Buffer::~Buffer() = default;

BufferRef Buffer::allocate(std::size_t bytes) {
  if (bytes > machine_memory()) {
    throw ResourceExhaustedError(cat("a tensor of ", format_bytes(bytes),
                                     " is past the machine's memory limit of ",
                                     format_bytes(machine_memory())));
  }
  // Aligned by hand: aligned allocation leaves fragments in glibc's heap.
  std::size_t space = kAlignment + bytes;
  void* block = ::operator new(sizeof(Buffer) + space, std::nothrow);
  if (block == nullptr) {
    throw ResourceExhaustedError(cat("out of memory for a tensor of ", format_bytes(bytes)));
  }
  void* data = static_cast<std::byte*>(block) + sizeof(Buffer);
  std::align(kAlignment, bytes, data, space);
  poison(static_cast<std::byte*>(block) + sizeof(Buffer), kAlignment + bytes);
  unpoison(data, bytes);
  prefer_huge_pages(data, bytes);
  return BufferRef(new (block) Buffer(static_cast<std::byte*>(data), bytes));
}

BufferRef Buffer::over(void* header, const std::byte* data, std::size_t bytes, Owner owner) {
  // Kernels are promised that no address is null, and an empty span's may be.
  std::byte* address = bytes > 0 ? const_cast<std::byte*>(data) : static_cast<std::byte*>(header);
  auto* buffer = new (header) Buffer(address, bytes);
  buffer->owner_ = owner;
  return BufferRef(buffer);
}

BufferRef Buffer::borrow(const std::byte* data, std::size_t bytes) {
  return over(take_header(), data, bytes, Owner::kLender);
}

BufferRef Buffer::adopt(const std::byte* data, std::size_t bytes, Deleter& deleter) {
  static_assert(sizeof(Buffer) % alignof(Deleter) == 0);
  void* header = ::operator new(sizeof(Buffer) + sizeof(Deleter));
  std::construct_at(deleter_after(header))->swap(deleter);
  return over(header, data, bytes, Owner::kDeleter);
}

void Buffer::destroy() noexcept {
  const Owner owner = owner_;
  this->~Buffer();
  if (owner == Owner::kLender) return give_back_header(this);
  if (owner == Owner::kDeleter) {
    Deleter* deleter = deleter_after(this);
    if (*deleter) (*deleter)();
    std::destroy_at(deleter);
  }
  ::operator delete(this);
}

std::uint64_t Buffer::version() const {
  std::uint64_t version = version_.load(std::memory_order_relaxed);
  if (version != 0) return version;
  const std::uint64_t fresh = unique_stamp();
  return version_.compare_exchange_strong(version, fresh) ? fresh : version;
}

TensorList& Buffer::make_list() {
  if (!list_) list_ = std::make_unique<TensorList>();
  return *list_;
}

BufferRef::BufferRef(const BufferRef& other) noexcept : buffer_(other.buffer_) {
  if (buffer_ != nullptr) buffer_->references_.fetch_add(1, std::memory_order_relaxed);
}

void BufferRef::release() noexcept {
  // Lists may hold lists to any depth, so this does not recurse. A buffer whose last reference
  // is gone waits on a stack, linked through next_idle_, until its list's elements are released.
  Buffer* unreferenced = nullptr;
  const auto drop_reference = [&unreferenced](Buffer* buffer) {
    if (buffer == nullptr || buffer->references_.fetch_sub(1, std::memory_order_acq_rel) != 1) {
      return;
    }
    buffer->next_idle_ = std::exchange(unreferenced, buffer);
  };
  drop_reference(buffer_);
  while (unreferenced != nullptr) {
    BufferRef reference = unreferenced->list_ ? unreferenced->list_->take_any_slot() : BufferRef();
    if (reference.buffer_ != nullptr) {
      drop_reference(std::exchange(reference.buffer_, nullptr));
      continue;
    }
    Buffer* buffer = std::exchange(unreferenced, unreferenced->next_idle_);
    drop_reference(std::exchange(buffer->characters_.buffer_, nullptr));
    const std::shared_ptr<BufferPool> home = std::move(buffer->home_);
    home ? home->take_back(buffer) : buffer->destroy();
  }
}

}  // namespace kiln
