#include "ops/common/intent.h"

#include <algorithm>

#include "ops/common/operand_access.h"

namespace kiln {
namespace {

constexpr std::string_view kVariableBuilders[] = {"Variable", "global_step",         "dense",
                                                  "conv2d",   "batch_normalization", "embedding"};

}  // namespace

Intent intent_of_call(std::string_view builder, const OperandList& inputs) {
  if (builder == "gradients" || builder.ends_with(".minimize") ||
      builder.ends_with(".apply_gradients")) {
    return Intent::kGradient;
  }
  if (std::ranges::find(kVariableBuilders, builder) != std::end(kVariableBuilders)) {
    return Intent::kVariable;
  }
  if (builder == "an initializer") return Intent::kInitializer;
  if (builder == "Assign" && inputs.size() == 2 && !OperandAccess::join(nullptr, inputs[1])) {
    return Intent::kAssignValue;
  }
  return std::ranges::any_of(inputs, OperandAccess::is_data) ? Intent::kEmbedValue
                                                             : Intent::kExpression;
}

}  // namespace kiln
