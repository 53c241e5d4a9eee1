#include "runtime/plan/passes/widen.h"

#include "runtime/exec/environment.h"
#include "runtime/op/signature.h"

namespace kiln {
namespace {

bool needs_widening(const OpContext& context, int index) {
  const DType dtype = context.dtype(index);
  return widened(dtype) != dtype && !context.input(index).is_list() &&
         !param_of(context.op(), index, context.input_count()).dtypes.contains(dtype);
}

}  // namespace

std::optional<ValueList> widen(Builder& builder, Program& program, const OpContext& context,
                               const ValueList& inputs, const std::vector<Value*>& after,
                               const std::vector<TensorInfo>& outputs, const Node* origin) {
  const auto convert = [&](Value* value, DType to, bool saturates) {
    const Conversion& conversion = program.environment().ops.conversion();
    const Attrs* attrs = program.keep_shared(conversion.attrs(to, saturates));
    return builder.add(*conversion.op, attrs, {value}, {}, origin).front();
  };
  ValueList wide_inputs;
  for (int i = 0; i < context.input_count(); ++i) {
    if (!needs_widening(context, i)) continue;
    if (wide_inputs.empty()) wide_inputs = inputs;
    wide_inputs[i] = convert(inputs[i], widened(context.dtype(i)), false);
  }
  if (wide_inputs.empty()) return std::nullopt;

  const OpDef& op = context.op();
  ValueList results = builder.add(op, &context.attrs(), std::move(wide_inputs), after, origin);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (results[i]->dtype() == outputs[i].dtype) continue;
    results[i] = convert(results[i], outputs[i].dtype, op.traits.gives_limits);
  }
  return results;
}

}  // namespace kiln
