// What Slice and StridedSlice take from a tensor. Nothing here allocates, so that a kernel can work
// it out from indices that are computed during the run.
//
// For x of shape [5, 6], x[3, ::-2] has the cuts {begin 3, count 1} and {begin 5, count 3, step
// -2}, and the shape [3].
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ops/array/grid.h"
#include "runtime/op/attrs.h"

namespace kiln {

// A vector of indices, sizes or strides, of which some may be unknown.
struct IndexList {
  // The masks of StridedSlice are int32, with one bit for each item.
  static constexpr int kCapacity = 31;

  int size = 0;
  std::array<std::optional<std::int64_t>, kCapacity> items{};
};

// The indices that are taken along one dimension.
struct Cut {
  std::int64_t begin = 0;
  std::int64_t count = kAny;
  std::int64_t step = 1;
};

struct Selection {
  Shape shape;                       // Of the result.
  std::array<Cut, kMaxRank> cuts{};  // One for each dimension of the input.
  bool is_known = true;              // Whether all the cuts are.

  Grid grid_of(const Shape& input) const;
};

struct SliceMasks {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint32_t ellipsis = 0;
  std::uint32_t new_axis = 0;
  std::uint32_t shrink_axis = 0;

  static SliceMasks from(const Attrs& attrs);
};

// Both take an input of known rank and lists of one length, and refuse those that do not fit.
Selection select_block(const Shape& input, const IndexList& begin, const IndexList& size);
Selection select_strided(const Shape& input, const IndexList& begin, const IndexList& end,
                         const IndexList& strides, const SliceMasks& masks);

}  // namespace kiln
