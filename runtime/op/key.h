// Byte strings that are equal only if what they describe is, for finding equal computations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

// Tensors up to this size are folded at once, and compared by their contents.
inline constexpr std::size_t kSmallTensorBytes = std::size_t{16} << 10;

void append_key(std::string& key, std::int64_t number);
void append_key(std::string& key, std::string_view text);
void append_key(std::string& key, const Shape& shape);
// A large tensor counts as equal only to those that share its buffer.
void append_key(std::string& key, const Tensor& tensor);
// Spells out the elements of a tensor of any size.
void append_contents_key(std::string& key, const Tensor& tensor);

}  // namespace kiln
