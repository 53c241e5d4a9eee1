#include "ops/common/unbroadcast.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "ops/common/builder.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

// The ops are added by name, because the families' builders lie above this folder.
Output add_sum(const Output& tensor, const Operand& axes, bool keep_dims = false) {
  return add_tensor("Sum", {tensor, axes}, {{"keep_dims", keep_dims}});
}

Output add_sum_of_all(const Output& tensor) {
  const Shape shape = tensor.shape();
  if (!shape.has_rank()) return add_sum(add_tensor("Reshape", {tensor, {-1}}), 0);
  std::vector<std::int32_t> axes(shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return add_sum(tensor, axes);
}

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

}  // namespace

Output shape_tensor(const Output& tensor) {
  const Shape shape = tensor.shape();
  const bool fits = std::all_of(shape.begin(), shape.end(), [](std::int64_t size) {
    return size <= std::numeric_limits<std::int32_t>::max();
  });
  if (!shape.is_fully_defined() || !fits) return add_tensor("Shape", {tensor});
  const Tensor sizes =
      Tensor::of<std::int64_t>({shape.rank()}, shape.dims()).converted(DType::kInt32);
  return add_tensor(tensor.graph(), "Const", {}, {{"dtype", sizes.dtype()}, {"value", sizes}});
}

Output unbroadcast(const Output& gradient, const Output& input) {
  return unbroadcast(gradient, input, gradient.shape());
}

Output unbroadcast(const Output& gradient, const Output& input, const Shape& other) {
  const Shape shape = input.shape();
  if (shape.rank() == 0 && other.rank() != 0) return add_sum_of_all(gradient);
  const auto axes = repeated_axes(shape, other);
  if (!axes) {
    const Output sizes = shape_tensor(input);
    const Output found = add_tensor("BroadcastGradientArgs", {sizes, shape_tensor(gradient)});
    return add_tensor("Reshape", {add_sum(gradient, found), sizes});
  }
  if (axes->empty()) return gradient;
  const int added = std::max(other.rank() - shape.rank(), 0);
  if (added == 0) return add_sum(gradient, *axes, /*keep_dims=*/true);
  const Output sum = add_sum(gradient, *axes);
  return static_cast<int>(axes->size()) == added
             ? sum
             : add_tensor("Reshape", {sum, shape_tensor(input)});
}

}  // namespace kiln
