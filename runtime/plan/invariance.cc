#include "runtime/plan/invariance.h"

#include <algorithm>

#include "runtime/op/key.h"
#include "runtime/op/signature.h"

namespace kiln {
namespace {

// A kept value is found by a key that spells out all of its instructions, so they need a bound.
constexpr int kLargestExpression = 64;
constexpr std::size_t kMostGrowth = 4;

bool outgrows(const OpDef& op, std::size_t input_bytes, const TensorInfo& output) {
  return !op.traits.packs_weights &&
         static_bytes(output) > std::max(kSmallTensorBytes, kMostGrowth * input_bytes);
}

}  // namespace

bool outgrows_inputs(const OpContext& context, std::span<const TensorInfo> outputs) {
  std::size_t input_bytes = 0;
  for (int i = 0; i < context.input_count(); ++i) input_bytes += static_bytes(context.input(i));
  return std::ranges::any_of(outputs, [&](const TensorInfo& output) {
    return outgrows(context.op(), input_bytes, output);
  });
}

void mark_invariance(Instr& instr) {
  const Traits& traits = instr.op->traits;
  bool invariant = !traits.stateful && !instr.deferred && !traits.has_regions &&
                   instr.op != &barrier_op() && instr.after.empty() && !instr.inputs.empty() &&
                   find_param(*instr.op, Param::Use::kUpdated) < 0;
  bool from_constants = true;
  int expression_size = 1;
  std::size_t input_bytes = 0;
  for (const Value* input : instr.inputs) {
    invariant = invariant && input->invariant && has_static_shape(input->info());
    if (!invariant) break;
    from_constants = from_constants && input->from_constants;
    expression_size += input->expression_size;
    input_bytes += static_bytes(input->info());
  }
  for (const Value* output : instr.outputs) {
    invariant = invariant && expression_size <= kLargestExpression &&
                has_static_shape(output->info()) &&
                !outgrows(*instr.op, input_bytes, output->info());
  }
  for (Value* output : instr.outputs) {
    output->invariant = invariant;
    output->from_constants = invariant && from_constants;
    output->expression_size = static_cast<std::uint8_t>(invariant ? expression_size : 0);
  }
}

std::vector<const Instr*> expression_of(const Instr& last) {
  std::vector<const Instr*> sorted;
  std::vector<std::pair<const Instr*, std::size_t>> stack = {{&last, 0}};
  while (!stack.empty()) {
    auto& [instr, next] = stack.back();
    if (next == instr->inputs.size()) {
      sorted.push_back(instr);
      stack.pop_back();
    } else if (const Instr* producer = instr->inputs[next++]->producer;
               producer != nullptr && std::ranges::find(sorted, producer) == sorted.end()) {
      stack.emplace_back(producer, 0);
    }
  }
  return sorted;
}

}  // namespace kiln
