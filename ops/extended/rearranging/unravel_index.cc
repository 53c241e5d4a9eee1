// UnravelIndex: from an element's number to its coordinates.
#include <limits>

#include "kiln/ops/rearranging.h"
#include "ops/common/builder.h"
#include "ops/common/index_view.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_unravel_index(InferContext& context) {
  const Shape& indices = context.shape(0);
  require(indices.rank() <= 1, "The indices can only be scalar or vector, got ", indices);
  require(indices.num_elements() != 0, "received empty tensor indices");
  context.add_output(context.dtype(0),
                     concat_shapes(with_rank(context.shape(1), 1, "dims"), indices));
}

Kernel prepare_unravel_index(PrepareContext& context) {
  return [dtype = context.dtype(0), count = context.shape(0).num_elements(),
          rank = context.shape(1)[0]](RunContext& run) {
    const IndexView indices(dtype, run.input(0));
    const IndexView dims(dtype, run.input(1));
    const MutableIndexView coordinates(dtype, run.output(0));
    const std::int64_t most = dtype == DType::kInt32 ? std::numeric_limits<std::int32_t>::max()
                                                     : std::numeric_limits<std::int64_t>::max();
    std::int64_t size = 1;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      require(dims[axis] > 0, "dims must be positive, but has ", dims[axis], " at index ", axis);
      require(size <= most / dims[axis], "Input dims product is causing integer overflow");
      size *= dims[axis];
    }
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t rest = indices[i];
      require(rest >= 0 && rest < size, "index is out of bound as with dims: ", rest,
              " is not in [0, ", size, ")");
      for (std::int64_t axis = rank - 1; axis >= 0; rest /= dims[axis--]) {
        coordinates.set((axis * count) + i, rest % dims[axis]);
      }
    }
  };
}

}  // namespace

void register_unravel_index_op(OpRegistry& registry) {
  registry.add({.name = "UnravelIndex",
                .inputs = {input("Tidx", kIndices), input("Tidx", kIndices)},
                .infer = infer_unravel_index,
                .prepare = prepare_unravel_index,
                .gradient = kNoGradient});
}

namespace ops {

Output unravel_index(const Operand& indices, const Operand& dims, const OpOptions& options,
                     Location where) {
  return add_tensor("UnravelIndex", {indices, dims}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
