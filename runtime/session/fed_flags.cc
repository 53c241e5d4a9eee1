#include "runtime/session/fed_flags.h"

#include <algorithm>

#include "runtime/op/key.h"

namespace kiln {

void FedFlags::add(std::size_t input, const Tensor& feed) {
  if (feed.dtype() != DType::kBool || feed.shape().rank() != 0) return;
  // In a caller's own memory, true may be any byte but 0.
  const bool value = *static_cast<const unsigned char*>(static_cast<const void*>(feed.data())) != 0;
  flags_.back() = std::min(flags_.back(), static_cast<std::int64_t>(2 * input) + (value ? 1 : 0));
  std::ranges::sort(flags_);
}

std::optional<bool> FedFlags::value_of(std::size_t input) const {
  for (const std::int64_t flag : flags_) {
    if (static_cast<std::size_t>(flag / 2) == input) return flag % 2 != 0;
  }
  return std::nullopt;
}

void FedFlags::append_key(std::string& key) const {
  for (const std::int64_t flag : flags_) {
    if (flag != kNone) kiln::append_key(key, flag + 1);
  }
  kiln::append_key(key, 0);
}

}  // namespace kiln
