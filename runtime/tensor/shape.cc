// The members of Shape.
#include "kiln/shape.h"

#include <algorithm>
#include <ostream>

#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

void check_size(std::int64_t size) { require(size >= kAny, "a dimension cannot have size ", size); }

}  // namespace

Shape::Shape(std::initializer_list<std::int64_t> dims)
    : Shape(std::span(dims.begin(), dims.size())) {}

Shape::Shape(std::span<const std::int64_t> dims) {
  for (const std::int64_t size : dims) push_back(size);
}

Shape Shape::unknown() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

Shape Shape::of_rank(int rank) {
  require(rank >= 0, "a shape cannot have rank ", rank);
  Shape shape;
  while (shape.rank_ < rank) shape.push_back(kAny);
  return shape;
}

bool Shape::is_fully_defined() const {
  return has_rank() && std::find(begin(), end(), kAny) == end();
}

bool Shape::is_compatible_with(const Shape& other) const {
  if (!has_rank() || !other.has_rank()) return true;
  return std::equal(begin(), end(), other.begin(), other.end(), [](std::int64_t a, std::int64_t b) {
    return a == b || a == kAny || b == kAny;
  });
}

std::int64_t Shape::other_dim(int axis) const {
  return has_rank() ? dims_[normalize_axis(axis, rank_)] : kAny;
}

std::int64_t Shape::known_size(int axis) const {
  const std::int64_t size = (*this)[axis];
  require(size != kAny, "the size along axis ", axis, " of the shape ", *this,
          " is not known until a run; use ops::size_along(tensor, ", axis,
          ") to get it as a tensor, or give the placeholder a fixed size");
  return size;
}

std::int64_t Shape::num_elements() const {
  return has_rank() ? product_of_dims(*this, 0, rank_) : kAny;
}

void Shape::set(int axis, std::int64_t size) {
  check_size(size);
  if (has_rank()) dims_[normalize_axis(axis, rank_)] = size;
}

void Shape::push_back(std::int64_t size) {
  check_size(size);
  if (rank_ == kMaxRank) {
    throw ResourceExhaustedError(cat("a tensor's rank is limited to ", kMaxRank));
  }
  if (has_rank()) dims_[rank_++] = size;
}

std::string Shape::to_string() const {
  if (!has_rank()) return "<unknown>";
  std::string text = "[";
  for (int axis = 0; axis < rank_; ++axis) {
    if (axis > 0) text += ", ";
    text += dims_[axis] == kAny ? "?" : std::to_string(dims_[axis]);
  }
  return text + "]";
}

bool Shape::operator==(const Shape& other) const {
  return rank_ == other.rank_ && std::equal(begin(), end(), other.begin());
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.to_string(); }

}  // namespace kiln
