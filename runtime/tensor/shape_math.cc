#include "runtime/tensor/shape_math.h"

#include <algorithm>

#include "runtime/base/check.h"

namespace kiln {
namespace {

[[noreturn]] void throw_too_large(const Shape& shape) {
  throw ResourceExhaustedError(cat("the size of shape ", shape, " overflows 63 bits"));
}

}  // namespace

std::int64_t merge_dims(std::int64_t a, std::int64_t b, std::string_view what) {
  require(a == b || a == kAny || b == kAny, what, " must be equal, but are ", a, " and ", b);
  return a == kAny ? b : a;
}

Shape merge_shapes(const Shape& a, const Shape& b, std::string_view what) {
  require(a.is_compatible_with(b), what, " must be equal, but are ", a, " and ", b);
  if (!a.has_rank()) return b;
  Shape merged;
  for (int axis = 0; axis < a.rank(); ++axis) merged.push_back(a[axis] == kAny ? b[axis] : a[axis]);
  return merged;
}

Shape relax_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || a.rank() != b.rank()) return Shape::unknown();
  Shape relaxed;
  for (int axis = 0; axis < a.rank(); ++axis) {
    relaxed.push_back(a[axis] == b[axis] ? a[axis] : kAny);
  }
  return relaxed;
}

Shape with_rank(const Shape& shape, int rank, std::string_view what) {
  if (!shape.has_rank()) return Shape::of_rank(rank);
  require(shape.rank() == rank, what, " must have rank ", rank, ", but has shape ", shape);
  return shape;
}

void require_min_rank(const Shape& shape, int rank, std::string_view what) {
  require(!shape.has_rank() || shape.rank() >= rank, what, " must have at least rank ", rank,
          ", but has shape ", shape);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result;
  for (int from_end = std::max(a.rank(), b.rank()); from_end > 0; --from_end) {
    const std::int64_t x = from_end <= a.rank() ? a[-from_end] : 1;
    const std::int64_t y = from_end <= b.rank() ? b[-from_end] : 1;
    require(x == y || x == 1 || y == 1 || x == kAny || y == kAny, "Incompatible shapes: ", a,
            " vs. ", b);
    result.push_back(x == 1 || (x == kAny && y != 1) ? y : x);
  }
  return result;
}

int normalize_axis(std::int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape sub_shape(const Shape& shape, int begin, int end) {
  if (!shape.has_rank()) return shape;
  Shape part;
  for (int axis = begin; axis < end; ++axis) part.push_back(shape[axis]);
  return part;
}

Shape concat_shapes(const Shape& a, const Shape& b) {
  if (!b.has_rank()) return b;
  Shape joined = a;
  for (const std::int64_t size : b) joined.push_back(size);
  return joined;
}

std::int64_t product_of_dims(const Shape& shape, int begin, int end) {
  if (!shape.has_rank()) return kAny;
  // Zeros are left out of the overflow check, so [0, huge, huge] is refused. Then the product of
  // any range of dimensions of an accepted shape fits too.
  std::int64_t product = 1;
  bool empty = false;
  for (int axis = begin; axis < end; ++axis) {
    const std::int64_t size = shape[axis];
    if (size == kAny) return kAny;
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product)) {
      throw_too_large(shape);
    }
  }
  return empty ? 0 : product;
}

std::int64_t add_dims(std::int64_t a, std::int64_t b) {
  if (a == kAny || b == kAny) return kAny;
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    throw ResourceExhaustedError(cat("the size ", a, " + ", b, " overflows 63 bits"));
  }
  return sum;
}

std::int64_t multiply_dims(std::int64_t a, std::int64_t b) {
  if (a == kAny || b == kAny) return kAny;
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    throw ResourceExhaustedError(cat("the size ", a, " x ", b, " overflows 63 bits"));
  }
  return product;
}

std::size_t byte_size(DType dtype, const Shape& shape) {
  const std::int64_t count = shape.num_elements();
  require(count != kAny, "a tensor needs a fully defined shape, not ", shape);
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(dtype), &bytes)) throw_too_large(shape);
  return static_cast<std::size_t>(bytes);
}

}  // namespace kiln
