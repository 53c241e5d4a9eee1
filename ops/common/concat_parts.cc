#include "ops/common/concat_parts.h"

#include "runtime/tensor/tensor_ints.h"

namespace kiln {

std::optional<int> concat_axis(Rewriter& rewriter, const Value& value) {
  const Instr* concat = value.made_by("ConcatV2");
  const Tensor* axis = concat != nullptr ? rewriter.fixed_constant(concat->inputs.back()) : nullptr;
  if (axis == nullptr) return std::nullopt;
  return normalize_axis(to_ints(*axis).front(), value.shape().rank());
}

std::vector<Value*> concat_parts(Rewriter& rewriter, const Instr& concat, Nested nested,
                                 std::size_t most) {
  const std::optional<int> axis = concat_axis(rewriter, *concat.outputs[0]);
  std::vector<Value*> parts;
  std::vector<Value*> pending(concat.inputs.rbegin() + 1, concat.inputs.rend());
  for (std::size_t met = pending.size(); !pending.empty();) {
    Value* part = pending.back();
    pending.pop_back();
    const bool opens = (nested == Nested::kAll || part->uses == 1) &&
                       concat_axis(rewriter, *part) == axis &&
                       met + part->producer->inputs.size() <= most;
    if (!opens) {
      parts.push_back(part);
      continue;
    }
    const ValueList& inner = part->producer->inputs;
    pending.insert(pending.end(), inner.rbegin() + 1, inner.rend());
    met += inner.size() - 1;
  }
  return parts;
}

}  // namespace kiln
