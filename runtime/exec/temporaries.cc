#include "runtime/exec/temporaries.h"

#include <algorithm>
#include <memory>

#include "runtime/base/poison.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

constexpr std::size_t kFirstBlockBytes = 4 << 10;
constexpr std::size_t kLargestBlockBytes = 1 << 20;

}  // namespace

std::byte* Temporaries::take(RunState& state, std::size_t bytes, std::size_t alignment) {
  const auto new_block = [&](std::size_t size) {
    return blocks_.emplace_back(state.allocate(size)).get()->data();
  };
  if (next_ == nullptr || std::align(alignment, bytes, next_, left_) == nullptr) {
    const std::size_t size = std::clamp(2 * block_bytes_, kFirstBlockBytes, kLargestBlockBytes);
    if (bytes > size / 2) return new_block(bytes);
    next_ = new_block(size);
    left_ = block_bytes_ = size;
    poison(next_, size);
  }
  auto* piece = static_cast<std::byte*>(next_);
  unpoison(piece, bytes);
  next_ = piece + bytes;
  left_ -= bytes;
  return piece;
}

void Temporaries::clear() noexcept {
  blocks_.clear();
  next_ = nullptr;
  left_ = block_bytes_ = 0;
}

}  // namespace kiln
