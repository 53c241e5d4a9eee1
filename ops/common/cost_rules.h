// Cost functions that ops of several families share. See OpDef::cost.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/op/infer.h"

namespace kiln {

// The number of elements, as a term of a cost. A size that depends on data counts as 0.
inline double known_elements(const Shape& shape) {
  return static_cast<double>(std::max<std::int64_t>(shape.num_elements(), 0));
}

// For an op whose work follows its first output, however large its inputs are.
template <int kOperations>
double cost_per_output_element(const SizedContext& context) {
  return kOperations * known_elements(context.output_shape(0));
}

// For an op whose output is a view of its input.
inline double cost_of_view(const SizedContext& /*context*/) { return 0; }

}  // namespace kiln
