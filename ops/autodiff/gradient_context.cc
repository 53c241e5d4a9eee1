#include "ops/autodiff/gradient_context.h"

#include <utility>

#include "ops/autodiff/accumulate.h"
#include "ops/common/builder.h"

namespace kiln {

GradientContext::GradientContext(const Operation& operation, std::vector<Output> output_gradients,
                                 std::vector<bool> needed)
    : operation_(operation),
      attrs_(attrs_of(operation)),
      inputs_(operation.inputs()),
      output_gradients_(std::move(output_gradients)),
      needed_(std::move(needed)),
      input_gradients_(inputs_.size()) {}

Output GradientContext::grad(int output) {
  if (has_grad(output)) return output_gradients_[output];
  return zero_gradient(operation_.output(output));
}

}  // namespace kiln
