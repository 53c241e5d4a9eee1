// The public gradients(): checks its arguments, calls backpropagate(), and makes the results dense.
#include "kiln/gradients.h"

#include "ops/autodiff/backprop.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

// `gradient`, with all that is known of the shape of `x`.
Output shaped_like(const Output& gradient, const Output& x) {
  const Shape shape = merge_shapes(gradient.shape(), x.shape(), "the shapes of x and its gradient");
  return shape == gradient.shape() ? gradient
                                   : add_tensor("EnsureShape", {gradient}, {{"shape", shape}});
}

}  // namespace

std::vector<Output> gradients(const std::vector<Output>& ys, const OperandList& xs,
                              const GradientOptions& options, Location where) {
  require(!ys.empty(), where.to_string(), ": gradients needs a tensor to differentiate");
  OperandList inputs = ys;
  for (const Operand& x : xs) inputs.push_back(x);
  for (const Output& stop : options.stop_gradients) inputs.push_back(stop);
  for (const Output& given : options.grad_ys) {
    if (given) inputs.push_back(given);
  }
  const Composite composite("gradients", inputs, options.name, where);

  BackpropSpec spec = {.ys = ys, .grad_ys = options.grad_ys, .stops = options.stop_gradients};
  for (const Operand& x : xs) spec.xs.push_back(composite.tensor(x));
  std::vector<Output> results;
  for (const Gradient& gradient : backpropagate(composite.graph(), spec)) {
    const Output& x = spec.xs[results.size()];
    if (exists(gradient) || options.unconnected == Unconnected::kZero) {
      results.push_back(shaped_like(densify(gradient, x), x));
    } else if (options.unconnected == Unconnected::kNone) {
      results.emplace_back();
    } else {
      fail(where.to_string(), ": no gradient flows to '", x.name(), "', because ",
           explain_unconnected(spec, x), ". The option `unconnected` can allow this.");
    }
  }
  return results;
}

std::vector<Output> gradients(const Output& y, const OperandList& xs,
                              const GradientOptions& options, Location where) {
  return gradients(std::vector<Output>{y}, xs, options, where);
}

}  // namespace kiln
