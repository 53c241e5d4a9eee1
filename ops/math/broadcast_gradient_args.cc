// BroadcastGradientArgs: the axes over which a gradient is summed to undo a broadcast. For the
// shapes [2, 1, 4] and [3, 4] they are [1] and [0].
#include <cstdint>
#include <vector>

#include "runtime/op/op.h"

namespace kiln {
namespace {

// As in TensorFlow, an axis of size 1 is listed even if the other's is 1 too, unless the shapes are
// the same.
Tensor axes_of_size_one(const Shape& shape, const Shape& other, DType dtype) {
  const int rank = broadcast_shapes(shape, other).rank();
  const int missing = rank - shape.rank();
  std::vector<std::int64_t> axes;
  for (int axis = 0; axis < rank && shape != other; ++axis) {
    if (axis < missing || shape[axis - missing] == 1) axes.push_back(axis);
  }
  return Tensor::of<std::int64_t>({static_cast<std::int64_t>(axes.size())}, axes).converted(dtype);
}

// Both inputs are known when the node is planned, so it needs no kernel.
void infer_broadcast_gradient_args(InferContext& context) {
  const DType dtype = context.dtype(0);
  with_rank(context.shape(0), 1, "the first shape");
  with_rank(context.shape(1), 1, "the second shape");
  const Shape x = context.shape_from(0);
  const Shape y = context.shape_from(1);
  if (x.is_fully_defined() && y.is_fully_defined()) {
    context.add_constant_output(axes_of_size_one(x, y, dtype));
    context.add_constant_output(axes_of_size_one(y, x, dtype));
  } else {
    require(context.value(0) == nullptr || context.value(1) == nullptr,
            "a shape has a negative size");
    context.add_output(dtype, {kAny});
    context.add_output(dtype, {kAny});
  }
}

}  // namespace

void register_broadcast_gradient_args(OpRegistry& registry) {
  registry.add(
      {.name = "BroadcastGradientArgs",
       .inputs = {input("T", kIndices).at_plan_time(), input("T", kIndices).at_plan_time()},
       .infer = infer_broadcast_gradient_args,
       .gradient = kNoGradient});
}

}  // namespace kiln
