// Some of a tensor's elements, in some order: what a strided copy reads or writes.
//
// A matrix [3, 4] is the grid with offset 0, sizes (3, 4) and strides (4, 1). narrow(1, 1, 2) keeps
// columns 1 and 2: offset 1, sizes (3, 2). Swapping the axes with permute() then transposes them:
// sizes (2, 3), strides (1, 4).
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kiln/shape.h"

namespace kiln {

// Element (i, j, ...) of a grid is element offset + i * stride(0) + j * stride(1) + ... of its
// tensor. The methods check nothing: a shape rule has done that. A Grid never allocates.
class Grid {
 public:
  // Room to split every dimension of a tensor in two.
  static constexpr int kMaxAxes = 2 * kMaxRank;

  // All of a row-major tensor with these sizes.
  explicit Grid(std::span<const std::int64_t> sizes);
  explicit Grid(const Shape& shape) : Grid(shape.dims()) {}

  int rank() const { return rank_; }
  std::int64_t offset() const { return offset_; }
  std::int64_t size(int axis) const { return axes_[axis].size; }
  std::int64_t stride(int axis) const { return axes_[axis].stride; }
  bool empty() const;

  // Keeps `count` indices along the axis: begin, begin + step, and so on.
  Grid& narrow(int axis, std::int64_t begin, std::int64_t count, std::int64_t step = 1);
  Grid& reverse(int axis) { return narrow(axis, size(axis) - 1, size(axis), -1); }
  // Makes two axes of one, whose size is outer * inner.
  Grid& split(int axis, std::int64_t outer, std::int64_t inner);
  // Inserts an axis along which the same elements come `count` times.
  Grid& repeat(int axis, std::int64_t count);
  // Makes axis i of what was axis order[i].
  Grid& permute(std::span<const std::int64_t> order);
  // Replaces the last two axes, which are equally long, with their diagonal.
  Grid& diagonal();

  // A whole row-major tensor with this grid's sizes.
  Grid dense() const;
  // Element 0, once for each element of this grid.
  Grid first_everywhere() const;

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  void make_dense();
  void insert(int axis, Axis inserted);

  int rank_ = 0;
  std::int64_t offset_ = 0;
  std::array<Axis, kMaxAxes> axes_{};
};

}  // namespace kiln
