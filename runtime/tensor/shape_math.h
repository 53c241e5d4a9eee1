// Arithmetic on shapes that may be partly unknown. Each function throws InvalidArgumentError for
// shapes that cannot fit, and ResourceExhaustedError on overflow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kiln/dtype.h"
#include "kiln/shape.h"

namespace kiln {

// Combines two descriptions of one size or shape: [2, ?] and [?, 3] give [2, 3].
// `what` begins the message: "the inner dimensions" (... must be equal).
std::int64_t merge_dims(std::int64_t a, std::int64_t b, std::string_view what);
Shape merge_shapes(const Shape& a, const Shape& b, std::string_view what);

// The most exact shape that covers both: [2, 3] and [2, 4] give [2, ?].
Shape relax_shapes(const Shape& a, const Shape& b);

// `shape`, given a rank if it had none. `what` names it: "the filter" (... must have rank 4).
Shape with_rank(const Shape& shape, int rank, std::string_view what);
void require_min_rank(const Shape& shape, int rank, std::string_view what);

// The result of NumPy's broadcasting.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// `axis` in [0, rank); a negative one counts from the end.
int normalize_axis(std::int64_t axis, int rank);

// Dimensions [begin, end), with 0 <= begin <= end <= rank. Unknown if the rank is.
Shape sub_shape(const Shape& shape, int begin, int end);
Shape concat_shapes(const Shape& a, const Shape& b);

// The product of dimensions [begin, end); kAny if one of them is.
std::int64_t product_of_dims(const Shape& shape, int begin, int end);

// kAny if either is.
std::int64_t add_dims(std::int64_t a, std::int64_t b);
std::int64_t multiply_dims(std::int64_t a, std::int64_t b);

// The bytes of a tensor, whose shape must be fully defined.
std::size_t byte_size(DType dtype, const Shape& shape);

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) {
  return (a / b) + (a % b > 0 ? 1 : 0);
}

}  // namespace kiln
