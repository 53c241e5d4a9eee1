// Broadcasting one element at a time, for kernels whose work on an element outweighs finding it.
#pragma once

#include <cstdint>

#include "kiln/shape.h"

namespace kiln {

// From an element of a result to the element of an operand that is broadcast to it.
class BroadcastIndex {
 public:
  BroadcastIndex(const Shape& operand, const Shape& result)
      : operand_(operand),
        result_(result),
        is_whole_(operand.num_elements() == result.num_elements()) {}

  std::int64_t operator()(std::int64_t index) const {
    if (is_whole_) return index;
    std::int64_t found = 0;
    std::int64_t stride = 1;
    for (int back = 1; back <= operand_.rank(); ++back) {
      const std::int64_t size = result_[result_.rank() - back];
      if (operand_[operand_.rank() - back] != 1) {
        found += index % size * stride;
        stride *= size;
      }
      index /= size;
    }
    return found;
  }

 private:
  Shape operand_;
  Shape result_;
  bool is_whole_;
};

}  // namespace kiln
