#include "ops/autodiff/refuse_gradient.h"

#include "kiln/error.h"
#include "ops/autodiff/gradient_context.h"

namespace kiln {

void refuse_gradient(GradientContext& context) {
  throw UnimplementedError(
      context.op().type() +
      " cannot be differentiated; stop_gradient() on its result leaves it out");
}

}  // namespace kiln
