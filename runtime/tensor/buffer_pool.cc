#include "runtime/tensor/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "runtime/base/pages.h"
#include "runtime/base/poison.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {
namespace {

std::size_t charged_for(const Buffer& buffer) {
  return buffer.footprint() + (buffer.list() != nullptr ? TensorList::block_bytes() : 0);
}

}  // namespace

std::size_t BufferPool::capacity_for(std::size_t bytes) {
  const std::size_t unit = std::max(kAlignment, std::bit_floor(bytes) / 8);
  return std::max(unit, (bytes + unit - 1) / unit * unit);
}

BufferPool& BufferPool::next_lane() {
  if (!next_lane_owner_) {
    next_lane_owner_ = std::make_shared<BufferPool>(account_);
    next_lane_.store(next_lane_owner_.get(), std::memory_order_release);
  }
  return *next_lane_owner_;
}

std::size_t BufferPool::begin_run() {
  if (BufferPool* lane = next_lane_if_any()) lane->begin_run();
  const MutexLock lock(mutex_);
  for (SizeClass& size_class : classes_) {
    size_class.taken_before = std::exchange(size_class.taken, 0);
    trim(size_class, size_class.taken_before);
  }
  std::erase_if(classes_, [](const SizeClass& size_class) { return size_class.taken_before == 0; });
  return idle_bytes_;
}

void BufferPool::end_run() noexcept {
  if (BufferPool* lane = next_lane_if_any()) lane->end_run();
  const MutexLock lock(mutex_);
  ++run_;
  if (run_bytes_ != 0) account_->release(MemoryKind::kWorking, std::exchange(run_bytes_, 0));
}

std::vector<BufferPool::SizeClass>::iterator BufferPool::position_of(std::size_t capacity) {
  return std::lower_bound(
      classes_.begin(), classes_.end(), capacity,
      [](const SizeClass& size_class, std::size_t wanted) { return size_class.capacity < wanted; });
}

void BufferPool::lend(SizeClass& size_class, Buffer& buffer) {
  ++size_class.taken;
  run_bytes_ += charged_for(buffer);
  buffer.run_ = run_;
  buffer.home_ = shared_from_this();
}

BufferRef BufferPool::take_idle(std::size_t capacity) {
  const MutexLock lock(mutex_);
  const auto size_class = position_of(capacity);
  if (size_class == classes_.end() || size_class->capacity != capacity ||
      size_class->idle == nullptr) {
    return {};
  }
  Buffer* buffer = std::exchange(size_class->idle, size_class->idle->next_idle_);
  --size_class->idle_count;
  idle_bytes_ -= charged_for(*buffer);
  buffer->references_.store(1, std::memory_order_relaxed);
  buffer->note_write();
  lend(*size_class, *buffer);
  return BufferRef(buffer);
}

BufferRef BufferPool::take_new(std::size_t capacity, Charge charge) {
  BufferRef buffer = Buffer::allocate(capacity);
  const MutexLock lock(mutex_);
  auto size_class = position_of(capacity);
  if (size_class == classes_.end() || size_class->capacity != capacity) {
    size_class = classes_.insert(size_class, {.capacity = capacity});
  }
  lend(*size_class, *buffer.get());
  charge.detach(charge.bytes());
  return buffer;
}

void BufferPool::note_growth(Charge charge) noexcept {
  const MutexLock lock(mutex_);
  run_bytes_ += charge.detach(charge.bytes());
}

Charge BufferPool::hand_over(Buffer& buffer, MemoryKind kind) noexcept {
  if (BufferPool* lane = next_lane_if_any(); lane != nullptr && buffer.home_.get() != this) {
    return lane->hand_over(buffer, kind);
  }
  const MutexLock lock(mutex_);
  if (buffer.home_.get() != this || buffer.run_ != run_) return {};
  const std::size_t bytes = charged_for(buffer);
  buffer.run_ = 0;
  run_bytes_ -= bytes;
  account_->reclassify(kind, bytes);
  return {*account_, kind, bytes};
}

void BufferPool::take_back(Buffer* buffer) noexcept {
  const std::size_t bytes = charged_for(*buffer);
  const MutexLock lock(mutex_);
  const bool is_charged = buffer->run_ == run_;
  if (is_charged) run_bytes_ -= bytes;
  const auto size_class = position_of(buffer->capacity());
  const bool is_wanted =
      size_class != classes_.end() && size_class->capacity == buffer->capacity() &&
      size_class->idle_count < std::max(size_class->taken, size_class->taken_before);
  if (!is_wanted || !(is_charged || account_->try_charge(MemoryKind::kWorking, bytes))) {
    buffer->destroy();
    if (is_charged) account_->release(MemoryKind::kWorking, bytes);
    return;
  }
  poison(buffer->data(), buffer->capacity());
  buffer->next_idle_ = std::exchange(size_class->idle, buffer);
  ++size_class->idle_count;
  idle_bytes_ += bytes;
}

void BufferPool::trim(SizeClass& size_class, std::size_t count) noexcept {
  for (; size_class.idle_count > count; --size_class.idle_count) {
    Buffer* buffer = std::exchange(size_class.idle, size_class.idle->next_idle_);
    const std::size_t bytes = charged_for(*buffer);
    buffer->destroy();
    idle_bytes_ -= bytes;
    account_->release(MemoryKind::kWorking, bytes);
  }
}

bool BufferPool::clear() noexcept {
  BufferPool* const lane = next_lane_if_any();
  const bool lane_had_any = lane != nullptr && lane->clear();
  const MutexLock lock(mutex_);
  const bool had_any = lane_had_any || idle_bytes_ != 0;
  for (SizeClass& size_class : classes_) {
    for (const Buffer* idle = size_class.idle; idle != nullptr; idle = idle->next_idle_) {
      discard_pages(idle->data(), idle->capacity());
    }
    trim(size_class, 0);
  }
  classes_.clear();
  return had_any;
}

}  // namespace kiln
