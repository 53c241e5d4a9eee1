#include "ops/array/dims.h"

#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {

Shape shape_of_rank(std::int64_t rank) {
  if (rank == kAny) return Shape::unknown();
  if (rank > kMaxRank) {
    throw ResourceExhaustedError(cat("a rank of ", rank, " is past the limit of ", kMaxRank));
  }
  return Shape::of_rank(static_cast<int>(rank));
}

Shape with_dim_inserted(const Shape& shape, int axis, std::int64_t size) {
  Shape front = sub_shape(shape, 0, axis);
  front.push_back(size);
  return concat_shapes(front, trailing_dims(shape, axis));
}

Shape with_dim_removed(const Shape& shape, int axis) {
  return concat_shapes(sub_shape(shape, 0, axis), trailing_dims(shape, axis + 1));
}

Shape trailing_dims(const Shape& shape, int begin) {
  return shape.has_rank() ? sub_shape(shape, begin, shape.rank()) : shape;
}

Shape around_axis(const Shape& shape, int axis) {
  return {product_of_dims(shape, 0, axis), shape[axis],
          product_of_dims(shape, axis + 1, shape.rank())};
}

}  // namespace kiln
