// What the softmax and the cross-entropies share.
#pragma once

#include <cstdint>

#include "kiln/handles.h"

namespace kiln {

// The time that a row of softmax takes, for RunContext::parallel_ranges().
inline double softmax_cycles(std::int64_t classes) {
  return 60 + (2 * static_cast<double>(classes));
}

// Swaps `axis` with the last, so that a second call undoes the first. Call it inside a Composite.
Output swap_with_last_axis(const Output& tensor, int axis);

// The gradient of the logits, given their softmax and its gradient.
Output softmax_backward(const Output& probabilities, const Output& gradient);

}  // namespace kiln
