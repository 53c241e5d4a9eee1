// What the softmax and the cross-entropies share.
#pragma once

#include <cstdint>

#include "kiln/handles.h"
#include "ops/common/arithmetic_costs.h"

namespace kiln {

// A softmax's cost for each logit: a comparison to find the largest, a subtraction, exp(), an
// addition to the sum, and the scaling.
inline constexpr double kSoftmaxCost = kTranscendentalCost + 4;

// The time that a row of softmax takes, for RunContext::parallel_ranges().
inline double softmax_cycles(std::int64_t classes) {
  return 60 + (2 * static_cast<double>(classes));
}

// The gradient of the logits, given their softmax and its gradient.
Output softmax_backward(const Output& probabilities, const Output& gradient);

}  // namespace kiln
