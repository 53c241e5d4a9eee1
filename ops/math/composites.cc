// Builders that have no op of their own, and combine several elementwise ops and reductions.
#include <numbers>

#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "ops/common/builder.h"

namespace kiln::ops {

Output log_sigmoid(const Operand& features, const OpOptions& options, Location where) {
  const Composite composite("LogSigmoid", {features}, options.name, where);
  return composite.result(-softplus(-features));
}

Output swish(const Operand& features, const OpOptions& options, Location where) {
  const Composite composite("swish", {features}, options.name, where);
  const Output x = composite.tensor(features);
  return composite.result(x * sigmoid(x));
}

Output gelu(const Operand& features, const GeluOptions& options, Location where) {
  // The cubic that Hendrycks and Gimpel fit in "Gaussian Error Linear Units".
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Composite composite("Gelu", {features}, options.name, where);
  const Output x = composite.tensor(features);
  const Output odd_part = options.approximate ? tanh(kLinear * (x + kCubic * (square(x) * x)))
                                              : erf(x * (1 / std::numbers::sqrt2));
  return composite.result(0.5 * x * (1 + odd_part));
}

Output l2_normalize(const Operand& x, const Operand& axis, const L2NormalizeOptions& options,
                    Location where) {
  const Composite composite("l2_normalize", {x, axis}, options.name, where);
  const Output input = composite.tensor(x);
  const Output squares = reduce_sum(square(input), axis, {.keepdims = true});
  return composite.result(input * rsqrt(maximum(squares, options.epsilon)));
}

Output reduce_logsumexp(const Operand& x, const Operand& axis, const ReduceOptions& options,
                        Location where) {
  const Composite composite("ReduceLogSumExp", {x, axis}, options.name, where);
  const Output input = composite.tensor(x);
  const Output largest = reduce_max(input, axis, {.keepdims = true});
  const Output shift = stop_gradient(ops::where(is_finite(largest), largest, 0));
  const Output result = log(reduce_sum(exp(input - shift), axis, {.keepdims = true})) + shift;
  // The axes have size 1 by now, so summing only removes them.
  return composite.result(options.keepdims ? result : reduce_sum(result, axis));
}

Output count_nonzero(const Operand& x, const Operand& axis, const CountNonzeroOptions& options,
                     Location where) {
  const Composite composite("count_nonzero", {x, axis}, options.name, where);
  const Output count =
      reduce_sum(cast(cast(x, DType::kBool), DType::kInt64), axis, {.keepdims = options.keepdims});
  return composite.result(options.dtype == DType::kInt64 ? count : cast(count, options.dtype));
}

}  // namespace kiln::ops
