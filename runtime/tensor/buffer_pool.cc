#include "runtime/tensor/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "runtime/base/poison.h"

namespace kiln {
namespace {

// Rounds up to one of eight sizes in each doubling, so at most an eighth is wasted. Between 1,024
// and 2,048 bytes the unit is 128, and 1,100 becomes 1,152.
std::size_t capacity_for(std::size_t bytes) {
  const std::size_t unit = std::max(kAlignment, std::bit_floor(bytes) / 8);
  return std::max(unit, (bytes + unit - 1) / unit * unit);
}

}  // namespace

void BufferPool::begin_run() {
  const MutexLock lock(mutex_);
  for (SizeClass& size_class : classes_) {
    size_class.taken_before = std::exchange(size_class.taken, 0);
    trim(size_class, size_class.taken_before);
  }
  std::erase_if(classes_, [](const SizeClass& size_class) { return size_class.taken_before == 0; });
  used_before_run_ = used_;
}

BufferRef BufferPool::take(std::size_t bytes) {
  BufferRef buffer = take_exactly(capacity_for(bytes));
  poison(buffer.get()->data(), buffer.get()->capacity());
  unpoison(buffer.get()->data(), bytes);
  return buffer;
}

BufferRef BufferPool::take_for_list() { return take_exactly(0); }

std::vector<BufferPool::SizeClass>::iterator BufferPool::position_of(std::size_t capacity) {
  return std::lower_bound(
      classes_.begin(), classes_.end(), capacity,
      [](const SizeClass& size_class, std::size_t wanted) { return size_class.capacity < wanted; });
}

BufferRef BufferPool::take_exactly(std::size_t capacity) {
  const MutexLock lock(mutex_);
  auto size_class = position_of(capacity);
  if (size_class == classes_.end() || size_class->capacity != capacity) {
    size_class = classes_.insert(size_class, {.capacity = capacity});
  }
  BufferRef buffer;
  if (Buffer* idle = size_class->idle) {
    size_class->idle = idle->next_idle_;
    --size_class->idle_count;
    idle->references_.store(1, std::memory_order_relaxed);
    idle->note_write();
    buffer = BufferRef(idle);
  } else {
    buffer = Buffer::allocate(capacity);
  }
  ++size_class->taken;
  used_ += capacity;
  buffer.get()->home_ = shared_from_this();
  return buffer;
}

bool BufferPool::take_back(Buffer* buffer) noexcept {
  const MutexLock lock(mutex_);
  used_ -= buffer->capacity();
  const auto size_class = position_of(buffer->capacity());
  if (size_class == classes_.end() || size_class->capacity != buffer->capacity() ||
      size_class->idle_count >= std::max(size_class->taken, size_class->taken_before)) {
    return false;
  }
  poison(buffer->data(), buffer->capacity());
  buffer->next_idle_ = std::exchange(size_class->idle, buffer);
  ++size_class->idle_count;
  return true;
}

void BufferPool::trim(SizeClass& size_class, std::size_t count) noexcept {
  for (; size_class.idle_count > count; --size_class.idle_count) {
    std::exchange(size_class.idle, size_class.idle->next_idle_)->destroy();
  }
}

void BufferPool::clear() noexcept {
  const MutexLock lock(mutex_);
  for (SizeClass& size_class : classes_) trim(size_class, 0);
  classes_.clear();
}

std::size_t BufferPool::idle_bytes() const {
  const MutexLock lock(mutex_);
  std::size_t bytes = 0;
  for (const SizeClass& size_class : classes_) bytes += size_class.idle_count * size_class.capacity;
  return bytes;
}

std::size_t BufferPool::bytes_used_by_run() const {
  const MutexLock lock(mutex_);
  return used_ - std::min(used_, used_before_run_);
}

}  // namespace kiln
