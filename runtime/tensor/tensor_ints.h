// Reading a small constant, such as a list of axes or sizes, as integers.
#pragma once

#include <cstdint>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

// The elements in row-major order. Throws InvalidArgumentError for one that int64 cannot hold
// exactly, such as 0.5.
std::vector<std::int64_t> to_ints(const Tensor& tensor);

// A vector of int32, or of int64 if it must be.
Tensor narrowest_ints(std::span<const std::int64_t> values);

}  // namespace kiln
