// CheckNumerics: passes a tensor on, unless it holds a NaN or an infinity.
//
// This file is a whole op, in the usual order: the shape rule, the kernel, the gradient, the
// definition that joins them, and the public builder.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>

#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// The shape rule makes every check, so a node without a message is refused when it is added.
void infer_check_numerics(InferContext& context) {
  context.attrs().get_string("message");  // Throws if it is missing, or is not a string.
  context.add_output(context.dtype(0), context.shape(0));
}

// The error has TensorFlow's wording. The runtime adds the node's name and source line.
template <class T>
void require_finite(std::span<const T> values, const std::string& message) {
  if (std::ranges::all_of(values, [](T x) { return std::isfinite(x); })) return;
  const bool has_inf = std::ranges::any_of(values, [](T x) { return std::isinf(x); });
  const bool has_nan = std::ranges::any_of(values, [](T x) { return std::isnan(x); });
  const char* found = "Inf and NaN";
  if (!has_nan) found = "Inf";
  if (!has_inf) found = "NaN";
  fail(printable(message), " : Tensor had ", found, " values");
}

// Runs once for each plan, when the shapes are known. The lambda that it returns is the kernel.
Kernel prepare_check_numerics(PrepareContext& context) {
  const auto count = static_cast<std::size_t>(context.shape(0).num_elements());
  context.view_of(/*output=*/0, /*input=*/0);  // The output is the input's memory, not a copy.
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    return [count, message = context.attrs().get_string("message")](RunContext& run) {
      require_finite<T>({run.input<T>(0), count}, message);
    };
  });
}

// The gradient passes through unchanged, and is checked too.
void differentiate_check_numerics(GradientContext& context) {
  const std::string message =
      cat("Not a number (NaN) or infinity (Inf) values detected in gradient. ",
          context.attrs().get_string("message"));
  context.set(0, ops::check_numerics(context.grad(), message));
}

}  // namespace

// The build finds this function by its form, and calls it. The op is stateful so that the planner
// never folds, merges or drops the check. Its cost is the default, one operation an element.
void register_check_numerics_op(OpRegistry& registry) {
  registry.add({.name = "CheckNumerics",
                .inputs = {input("T", kFloats)},
                .attrs = {"message"},
                .traits = {.stateful = true},
                .infer = infer_check_numerics,
                .prepare = prepare_check_numerics,
                .gradient = differentiate_check_numerics});
}

namespace ops {

// Declared and documented in kiln/ops/math.h.
Output check_numerics(const Operand& tensor, const std::string& message, const OpOptions& options,
                      Location where) {
  return add_tensor("CheckNumerics", {tensor}, {{"message", message}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
