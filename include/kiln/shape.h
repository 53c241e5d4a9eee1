/// \file
/// The sizes of a tensor's dimensions.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>

#pragma GCC visibility push(default)

namespace kiln {

/// A dimension whose size is not known until the graph runs.
inline constexpr std::int64_t kAny = -1;

/// The most dimensions that a tensor can have.
inline constexpr int kMaxRank = 16;

/// The sizes of a tensor's dimensions. In a graph, a size may be kAny and the rank may be unknown;
/// a Tensor's shape is always fully defined. A Shape never allocates.
///
/// Whatever sets a size throws InvalidArgumentError for one below kAny, and ResourceExhaustedError
/// past kMaxRank dimensions.
class Shape {
 public:
  /// The shape of a scalar.
  Shape() = default;
  /// A shape with these sizes: `Shape({kAny, 784})`.
  Shape(std::initializer_list<std::int64_t> dims);
  /// A shape with these sizes.
  explicit Shape(std::span<const std::int64_t> dims);

  /// A shape of which not even the rank is known.
  static Shape unknown();
  /// A shape of `rank` dimensions, all kAny.
  static Shape of_rank(int rank);

  /// Whether the number of dimensions is known.
  bool has_rank() const { return rank_ >= 0; }
  /// The number of dimensions, or -1 if it is unknown.
  int rank() const { return rank_; }
  /// Whether the rank and every size are known.
  bool is_fully_defined() const;
  /// Whether some tensor could have both this shape and `other`.
  bool is_compatible_with(const Shape& other) const;

  /// The size along `axis`; a negative axis counts from the end. It is kAny, which is -1, if the
  /// size or the rank is unknown, so compute with known_size() instead. Throws InvalidArgumentError
  /// for an axis that the shape does not have.
  std::int64_t operator[](int axis) const {
    return axis >= 0 && axis < rank_ ? dims_[axis] : other_dim(axis);
  }
  /// The size along `axis`, which is never kAny: an unknown one throws InvalidArgumentError.
  std::int64_t known_size(int axis) const;
  /// The sizes; empty if the rank is unknown.
  std::span<const std::int64_t> dims() const& { return {begin(), end()}; }
  /// Deleted, because the span would outlive the shape. Loop over the shape itself.
  std::span<const std::int64_t> dims() const&& = delete;
  /// The first size.
  const std::int64_t* begin() const { return dims_; }
  /// Past the last size.
  const std::int64_t* end() const { return dims_ + (has_rank() ? rank_ : 0); }

  /// The product of the sizes, or kAny unless the shape is fully defined. Throws
  /// ResourceExhaustedError if it does not fit in 63 bits.
  std::int64_t num_elements() const;

  /// Sets the size along `axis`; a negative axis counts from the end.
  void set(int axis, std::int64_t size);
  /// Adds a last dimension. A shape of unknown rank stays as it is.
  void push_back(std::int64_t size);

  /// "[?, 784]", "[]" or "<unknown>".
  std::string to_string() const;

  /// Whether both say the same, unknown parts included.
  bool operator==(const Shape& other) const;

 private:
  std::int64_t other_dim(int axis) const;

  int rank_ = 0;
  std::int64_t dims_[kMaxRank] = {};
};

/// Prints `shape.to_string()`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace kiln

#pragma GCC visibility pop
