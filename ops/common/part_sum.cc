#include "ops/common/part_sum.h"

#include <cstring>
#include <utility>

#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

void add_part_sum_op(OpRegistry& registry, OpDef op) {
  op.traits.internal = true;
  op.infer = infer_like_first_input;
  op.cost = [](const SizedContext& context) {
    return static_cast<double>(context.shape(context.input_count() - 1).num_elements());
  };
  registry.add(op);
  op.name += kOfGivenSum;
  op.inputs[0].use = Param::Use::kTensor;
  registry.add(std::move(op));
}

Kernel prepare_part_sum(PrepareContext& context, std::function<void(RunContext&, std::byte*)> add) {
  const std::size_t bytes = byte_size(context.dtype(0), context.shape(0));
  if (context.op().inputs[0].use != Param::Use::kTensor) {
    context.allow_in_place(0, 0);
    return [bytes, add = std::move(add)](RunContext& run) {
      if (run.output(0) != run.input(0)) std::memcpy(run.output(0), run.input(0), bytes);
      add(run, run.output(0));
    };
  }
  context.sets_own_outputs();
  return [bytes, add = std::move(add)](RunContext& run) {
    Tensor sum = run.take_input(0);
    if (!TensorAccess::buffer(sum)->is_unique()) {
      Tensor copy = run.allocate_tensor(sum.dtype(), sum.shape());
      std::memcpy(TensorAccess::buffer(copy)->data(), sum.data(), bytes);
      sum = std::move(copy);
    }
    TensorAccess::buffer(sum)->note_write();
    add(run, TensorAccess::buffer(sum)->data());
    run.set_output(0, std::move(sum));
  };
}

}  // namespace kiln
