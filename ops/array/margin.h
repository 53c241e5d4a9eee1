// Paddings and crops along one dimension.
#pragma once

#include <cstdint>

#include "runtime/op/infer.h"

namespace kiln {

// What is added or removed at the two ends of a dimension. Sizes may be kAny.
struct Margin {
  std::int64_t before = 0;
  std::int64_t after = 0;

  // The size after padding, and after cropping.
  std::int64_t around(std::int64_t size) const;
  std::int64_t within(std::int64_t size) const;
};
// A row of a constant input of shape [n, 2], such as paddings. Refuses negative numbers.
Margin margin_of(const OpContext& context, int index, int row);

}  // namespace kiln
