// CheckNumerics: passes a tensor on, unless it holds a NaN or an infinity.
#include <algorithm>
#include <cmath>
#include <string>

#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/math/math_ops.h"

namespace kiln {
namespace {

void infer_check_numerics(InferContext& context) {
  context.attrs().get_string("message");
  infer_like_first_input(context);
}

template <class T>
void require_finite(const T* begin, const T* end, const std::string& message) {
  if (std::all_of(begin, end, [](T x) { return std::isfinite(x); })) return;
  const bool has_inf = std::any_of(begin, end, [](T x) { return std::isinf(x); });
  const bool has_nan = std::any_of(begin, end, [](T x) { return std::isnan(x); });
  const char* found = !has_inf ? "NaN" : has_nan ? "Inf and NaN" : "Inf";
  fail(printable(message), " : Tensor had ", found, " values");
}

Kernel prepare_check_numerics(PrepareContext& context) {
  const std::int64_t count = context.shape(0).num_elements();
  context.view_of(0, 0);
  return dispatch<kFloats>(context.dtype(0), [&]<class T>() -> Kernel {
    return [count, message = context.attrs().get_string("message")](RunContext& run) {
      require_finite(run.input<T>(0), run.input<T>(0) + count, message);
    };
  });
}

void differentiate_check_numerics(GradientContext& context) {
  context.set(0, ops::check_numerics(
                     context.grad(),
                     cat("Not a number (NaN) or infinity (Inf) values detected in gradient. ",
                         context.attrs().get_string("message"))));
}

}  // namespace

void register_check_numerics_op(OpRegistry& registry) {
  registry.add({.name = "CheckNumerics",
                .inputs = {input("T", kFloats)},
                .traits = {.stateful = true},
                .infer = infer_check_numerics,
                .prepare = prepare_check_numerics,
                .gradient = differentiate_check_numerics});
}

namespace ops {

Output check_numerics(const Operand& tensor, const std::string& message, const OpOptions& options,
                      Location where) {
  return add_tensor("CheckNumerics", {tensor}, {{"message", message}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
