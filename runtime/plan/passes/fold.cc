#include "runtime/plan/passes/fold.h"

#include <algorithm>

#include "runtime/exec/frame.h"
#include "runtime/op/key.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/tensor/strings.h"

namespace kiln {
namespace {

bool is_small_and_constant(const OpContext& context, const std::vector<TensorInfo>& outputs) {
  const OpDef& op = context.op();
  if (op.prepare == nullptr || is_expanded(context) || op.traits.has_regions ||
      op.traits.packs_weights) {
    return false;
  }
  std::size_t input_bytes = 0;
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.value(i) == nullptr) return false;
    input_bytes += bytes_held(*context.value(i));
  }
  return std::all_of(outputs.begin(), outputs.end(), [&](const TensorInfo& output) {
    if (output.is_list()) return false;
    return (has_static_shape(output) ? static_bytes(output) : input_bytes) <= kSmallTensorBytes;
  });
}

std::vector<Tensor> evaluate(const PlanEnvironment& environment, const OpContext& context,
                             const std::vector<TensorInfo>& outputs, const Node* origin) {
  Compilation compilation(environment);
  Program& program = compilation.program;
  std::vector<Value*> inputs;
  inputs.reserve(context.input_count());
  for (int i = 0; i < context.input_count(); ++i) {
    inputs.push_back(program.constant(*context.value(i)));
  }
  const Instr& instr =
      program.append(context.op(), &context.attrs(), std::move(inputs), {}, origin, outputs);
  for (Value* output : instr.outputs) program.add_result(output);
  run_passes(compilation, Stage::kLower);
  return run_once(compilation.plan, environment);
}

}  // namespace

std::optional<std::vector<Value*>> fold(Program& program, const OpContext& context,
                                        const std::vector<Value*>& inputs,
                                        const std::vector<TensorInfo>& outputs,
                                        const Node* origin) {
  const OpDef& op = context.op();
  if (op.traits.forwards_inputs) return inputs;
  if (op.traits.only_reshapes && !must_defer(context) &&
      outputs.front().shape == context.shape(0)) {
    return std::vector{inputs.front()};
  }
  std::vector<Value*> results;
  if (std::all_of(outputs.begin(), outputs.end(), [](auto& output) { return output.value; })) {
    for (const TensorInfo& output : outputs) results.push_back(program.constant(*output.value));
    return results;
  }
  if (!program.environment().optimizations.fold_constants ||
      !is_small_and_constant(context, outputs)) {
    return std::nullopt;
  }
  for (const Tensor& tensor : evaluate(program.environment(), context, outputs, origin)) {
    results.push_back(program.constant(tensor));
  }
  return results;
}

}  // namespace kiln
