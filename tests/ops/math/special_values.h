#pragma once

#include <limits>

#include "tests/ops/op_case.h"

namespace kiln::test {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInf = std::numeric_limits<float>::infinity();

// Where functions are undefined, overflow or change their formula. There are enough to fill whole
// packets, since TensorFlow's loop for the remainder differs in places.
inline Input special_floats() {
  return floats(
      {kNan, kInf, -kInf, 0, -0.0F, 1, -1, 0.5F, -2.5F, 1.5F, 6, 100, -100, 1e-20F, 1e30F, -1e30F});
}

}  // namespace kiln::test
