// Adding, removing and grouping the dimensions of a shape.
#pragma once

#include <cstdint>

#include "kiln/shape.h"

namespace kiln {

// Shape::of_rank() for a number that comes from a file: unknown for kAny, and refused if too large.
Shape shape_of_rank(std::int64_t rank);

Shape with_dim_inserted(const Shape& shape, int axis, std::int64_t size);
Shape with_dim_removed(const Shape& shape, int axis);
// Dimensions from `begin` on.
Shape trailing_dims(const Shape& shape, int begin);
// `shape` as three dimensions: the product of those before `axis`, the axis, and the product of
// those after. [2, 3, 4, 5] around axis 2 is [6, 4, 5].
Shape around_axis(const Shape& shape, int axis);

}  // namespace kiln
