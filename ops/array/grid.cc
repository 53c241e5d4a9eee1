#include "ops/array/grid.h"

namespace kiln {

Grid::Grid(std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) axes_[rank_++].size = size;
  make_dense();
}

bool Grid::empty() const {
  bool empty = false;
  for (int axis = 0; axis < rank_; ++axis) empty = empty || size(axis) == 0;
  return empty;
}

Grid& Grid::narrow(int axis, std::int64_t begin, std::int64_t count, std::int64_t step) {
  if (count > 0) offset_ += begin * stride(axis);
  // With at most one index the step is unused, and may be so large that the product overflows.
  axes_[axis] = {.size = count, .stride = count > 1 ? stride(axis) * step : stride(axis)};
  return *this;
}

Grid& Grid::split(int axis, std::int64_t outer, std::int64_t inner) {
  axes_[axis].size = inner;
  insert(axis, {.size = outer, .stride = stride(axis) * inner});
  return *this;
}

Grid& Grid::repeat(int axis, std::int64_t count) {
  insert(axis, {.size = count, .stride = 0});
  return *this;
}

Grid& Grid::permute(std::span<const std::int64_t> order) {
  const std::array<Axis, kMaxAxes> before = axes_;
  for (int axis = 0; axis < rank_; ++axis) axes_[axis] = before[order[axis]];
  return *this;
}

Grid& Grid::diagonal() {
  --rank_;
  axes_[rank_ - 1].stride += axes_[rank_].stride;
  return *this;
}

Grid Grid::dense() const {
  Grid grid = *this;
  grid.make_dense();
  return grid;
}

Grid Grid::first_everywhere() const {
  Grid grid = *this;
  grid.offset_ = 0;
  for (int axis = 0; axis < rank_; ++axis) grid.axes_[axis].stride = 0;
  return grid;
}

void Grid::make_dense() {
  offset_ = 0;
  // An empty tensor gets strides of 0, because the product of its other sizes may overflow.
  std::int64_t stride = empty() ? 0 : 1;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    axes_[axis].stride = stride;
    stride *= size(axis);
  }
}

void Grid::insert(int axis, Axis inserted) {
  for (int i = rank_++; i > axis; --i) axes_[i] = axes_[i - 1];
  axes_[axis] = inserted;
}

}  // namespace kiln
