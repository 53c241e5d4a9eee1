// Assert: fails the run unless a condition holds.
#include <algorithm>

#include "kiln/ops/control.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"

namespace kiln {
namespace {

std::string first_elements(const Tensor& tensor, std::int64_t most) {
  const Values<double> values = tensor.converted(DType::kFloat64).values<double>();
  const std::size_t shown = std::min(values.size(), static_cast<std::size_t>(most));
  std::string text = " [";
  for (std::size_t i = 0; i < shown; ++i) text += cat(i > 0 ? " " : "", values[i]);
  return text + (shown < values.size() ? "...]" : "]");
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
  registry.add({.name = "Assert",
                .inputs = {input(DType::kBool),
                           mixed_list("T", kNumbersAndBool).used_as(Param::Use::kTensor)},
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
