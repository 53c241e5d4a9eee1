// Undoing a broadcast in a gradient, and BroadcastGradientArgs, which finds the axes for it.
#include "ops/common/unbroadcast.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// The size along `axis` once the shape has been padded with ones to `rank`.
std::int64_t padded_dim(const Shape& shape, int rank, int axis) {
  const int own = axis - (rank - shape.rank());
  return own < 0 ? 1 : shape[own];
}

// The axes along which `shape` is repeated to fit `other`, or nothing if only a run can tell.
std::optional<std::vector<std::int32_t>> repeated_axes(const Shape& shape, const Shape& other) {
  if (other.rank() == 0) return std::vector<std::int32_t>();
  if (!shape.has_rank() || !other.has_rank()) return std::nullopt;
  const int rank = std::max(shape.rank(), other.rank());
  std::vector<std::int32_t> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = padded_dim(shape, rank, axis);
    const bool is_missing = axis < rank - shape.rank();
    if (!is_missing && padded_dim(other, rank, axis) == 1) continue;
    if (size == kAny) return std::nullopt;
    if (size == 1) axes.push_back(axis);
  }
  return axes;
}

// As in TensorFlow, an axis of size 1 is listed even if the other's is 1 too, unless the shapes are
// the same.
Tensor axes_of_size_one(const Shape& shape, const Shape& other, DType dtype) {
  const int rank = broadcast_shapes(shape, other).rank();
  std::vector<std::int64_t> axes;
  for (int axis = 0; axis < rank && shape != other; ++axis) {
    if (padded_dim(shape, rank, axis) == 1) axes.push_back(axis);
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

Output shape_tensor(const Output& tensor) {
  const Shape shape = tensor.shape();
  const bool fits = std::all_of(shape.begin(), shape.end(), [](std::int64_t size) {
    return size <= std::numeric_limits<std::int32_t>::max();
  });
  if (!shape.is_fully_defined() || !fits) return ops::shape(tensor);
  return ops::constant(tensor.graph(), shape, {.dtype = DType::kInt32});
}

Output unbroadcast(const Output& gradient, const Output& input) {
  return unbroadcast(gradient, input, gradient.shape());
}

Output unbroadcast(const Output& gradient, const Output& input, const Shape& other) {
  const Shape shape = input.shape();
  if (shape.rank() == 0 && other.rank() != 0) return ops::reduce_sum(gradient);
  const auto axes = repeated_axes(shape, other);
  if (!axes) {
    const Output sizes = shape_tensor(input);
    const Output found = add_tensor("BroadcastGradientArgs", {sizes, shape_tensor(gradient)});
    return ops::reshape(ops::reduce_sum(gradient, found), sizes);
  }
  if (axes->empty()) return gradient;
  const int added = std::max(other.rank() - shape.rank(), 0);
  if (added == 0) return ops::reduce_sum(gradient, *axes, {.keepdims = true});
  const Output sum = ops::reduce_sum(gradient, *axes);
  return static_cast<int>(axes->size()) == added ? sum : ops::reshape(sum, shape_tensor(input));
}

void register_unbroadcast_op(OpRegistry& registry) {
  registry.add(
      {.name = "BroadcastGradientArgs",
       .inputs = {input("T", kIndices).at_plan_time(), input("T", kIndices).at_plan_time()},
       .infer = infer_broadcast_gradient_args,
       .gradient = kNoGradient});
}

}  // namespace kiln
