// Assert: fails the run unless a condition holds.
#include <algorithm>
#include <sstream>

#include "kiln/ops/control.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"

namespace kiln {
namespace {

std::string first_elements(const Tensor& tensor, std::int64_t most) {
  const std::int64_t shown =
      most < 0 ? tensor.num_elements() : std::min(tensor.num_elements(), most);
  std::ostringstream text;
  text << " [";
  for (std::int64_t i = 0; i < shown; ++i) {
    if (i > 0) text << ' ';
    dispatch<kStorable>(tensor.dtype(), [&]<class T>() {
      const T element = tensor.values<T>()[i];
      if constexpr (std::same_as<T, std::string_view>) {
        text << printable(element);
      } else {
        text << +plain_value(element);
      }
    });
  }
  return text.str() + (shown < tensor.num_elements() ? "...]" : "]");
}

void infer_assert(InferContext& context) {
  const std::int64_t count = context.shape(0).num_elements();
  require(count == 1 || count == kAny, "the condition must be a scalar, but has shape ",
          context.shape(0));
}

Kernel prepare_assert(PrepareContext& context) {
  const Attrs& attrs = context.attrs();
  return [message = attrs.has("_message") ? printable(attrs.get_string("_message")) : "",
          summarize = attrs.get_int("summarize"), count = context.input_count()](RunContext& run) {
    if (*run.input<bool>(0)) return;
    std::string text = message.empty() ? "" : " [" + message + "]";
    for (int i = 1; i < count; ++i) text += first_elements(run.take_input(i), summarize);
    fail("assertion failed:", text);
  };
}

}  // namespace

void register_assert_op(OpRegistry& registry) {
  registry.add(
      {.name = "Assert",
       .inputs = {input(DType::kBool), mixed_list("T", kStorable).used_as(Param::Use::kTensor)},
       .attrs = {"summarize"},
       .defaults = {{"summarize", 3}},
       .traits = {.stateful = true},
       .infer = infer_assert,
       .prepare = prepare_assert,
       .gradient = kNoGradient});
}

Operation ops::assert_that(const Output& condition, const std::string& message,
                           const AssertOptions& options, Location where) {
  OperandList inputs = {condition};
  for (const Output& tensor : options.data) inputs.push_back(tensor);
  return add_op("Assert", inputs, {{"summarize", options.summarize}, {"_message", message}},
                options.name, where);
}

}  // namespace kiln
