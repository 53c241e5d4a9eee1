// TensorScatterMax and TensorScatterMin, on the kernel of ops/array/scatter.cc.
#include <algorithm>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/rearranging.h"
#include "ops/array/scatter.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/rows.h"

namespace kiln {
namespace {

// As in TensorFlow, a NaN in the tensor stays, and one among the updates is ignored.
template <bool kLargest>
Kernel prepare_scatter_extreme(PrepareContext& context) {
  const RowFn keep = dispatch<kNumbersAndBool>(context.dtype(0), []<class T>() -> RowFn {
    return [](const std::byte* from, std::byte* to, std::int64_t count) {
      const auto* updates = reinterpret_cast<const T*>(from);
      auto* kept = reinterpret_cast<T*>(to);
      for (std::int64_t i = 0; i < count; ++i) {
        kept[i] = kLargest ? std::max(kept[i], updates[i]) : std::min(kept[i], updates[i]);
      }
    };
  });
  return prepare_tensor_scatter_with(context, keep);
}

// The old value and the updates that equal the result share its gradient.
void scatter_extreme_gradient(GradientContext& context) {
  const Attrs policy = bad_indices_attrs(context.attrs());
  const Output& indices = context.input(1);
  const DType dtype = context.grad().dtype();
  const auto gather = [&](const Output& from) {
    return add_tensor("GatherNd", {from, indices}, policy);
  };
  const Output old_won = ops::cast(ops::equal(context.input(0), context.output()), dtype);
  const Output update_won =
      ops::cast(ops::equal(context.input(2), gather(context.output())), dtype);
  const Output share =
      context.grad() / add_tensor("TensorScatterAdd", {old_won, indices, update_won}, policy);
  if (context.needs(0)) context.set(0, share * old_won);
  if (context.needs(2)) context.set(2, gather(share) * update_won);
}

}  // namespace

void register_scatter_extreme_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, PrepareFn prepare) {
    const Param tensor = input("T", kNumbersAndBool);
    registry.add({.name = name,
                  .inputs = {tensor, input("Tindices", kIndices), tensor},
                  .attrs = {"bad_indices_policy"},
                  .infer = infer_tensor_scatter,
                  .prepare = prepare,
                  .gradient = scatter_extreme_gradient});
  };
  add("TensorScatterMax", prepare_scatter_extreme<true>);
  add("TensorScatterMin", prepare_scatter_extreme<false>);
}

namespace ops {

Output tensor_scatter_nd_max(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options, Location where) {
  return add_tensor("TensorScatterMax", {tensor, indices, updates}, {}, options.name, where);
}

Output tensor_scatter_nd_min(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options, Location where) {
  return add_tensor("TensorScatterMin", {tensor, indices, updates}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
