#include "runtime/plan/passes/fold.h"

#include <algorithm>

#include "runtime/exec/direct_call.h"
#include "runtime/exec/frame.h"
#include "runtime/op/key.h"
#include "runtime/op/signature.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"
#include "runtime/plan/preparation.h"
#include "runtime/tensor/strings.h"

namespace kiln {
namespace {

bool is_small_and_constant(const OpContext& context, std::span<const TensorInfo> outputs) {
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

std::vector<Tensor> plan_and_run(const PlanEnvironment& environment, const OpContext& context,
                                 std::span<const TensorInfo> outputs, const Node* origin) {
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

bool is_pure(const OpContext& context) {
  return !context.op().traits.stateful &&
         updated_inputs(context.op(), context.attrs(), context.input_count()).empty();
}

Folding folding_of(const PlanEnvironment& environment, const OpContext& context,
                   std::span<const TensorInfo> outputs) {
  const Traits& traits = context.op().traits;
  if (!is_pure(context)) return Folding::kNone;
  if (traits.forwards_inputs ||
      (traits.only_reshapes && !must_defer(context) && outputs.front().shape == context.shape(0))) {
    return Folding::kPassedOn;
  }
  if (std::ranges::all_of(outputs, [](auto& output) { return output.value != nullptr; })) {
    return Folding::kByShapeRule;
  }
  const bool folds =
      environment.optimizations.fold_constants && is_small_and_constant(context, outputs);
  return folds ? Folding::kByKernel : Folding::kNone;
}

std::vector<Tensor> evaluate(const PlanEnvironment& environment, const OpContext& context,
                             std::span<const TensorInfo> outputs, const Node* origin) {
  // Most folding is arithmetic on shapes, which takes far less time than making a plan for it.
  if (std::ranges::all_of(outputs, has_static_shape)) {
    absl::InlinedVector<const TensorInfo*, 2> infos;
    for (const TensorInfo& output : outputs) infos.push_back(&output);
    const SizedContext sized(context, {infos.data(), infos.size()});
    const Preparation preparation = prepare(sized, origin, environment);
    if (can_call_directly(sized, preparation)) {
      return call_directly(sized, preparation, origin, environment);
    }
  }
  return plan_and_run(environment, context, outputs, origin);
}

}  // namespace kiln
