// The one routine that moves elements for transposing, slicing, joining, padding and repeating.
#pragma once

#include "absl/container/inlined_vector.h"

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/array/grid.h"
#include "runtime/op/kernel.h"

namespace kiln {

// Copies one grid to another of the same sizes, which it does not overlap. Axes that run on from
// one another are merged, two of the rest make planes that are copied in tiles, and large copies
// share their tiles among the threads. Making one allocates only if more than six axes are left, so
// a kernel may do that as it runs.
class StridedCopy {
 public:
  // Strides are in bytes.
  struct Axis {
    std::int64_t size = 1;
    std::int64_t from = 0;
    std::int64_t to = 0;
  };
  // A matrix of units: elements, or short runs of them.
  struct Plane {
    Axis rows;
    Axis columns;
    std::int64_t unit = 0;
  };
  using PlaneFn = void (*)(const Plane& plane, const std::byte* from, std::byte* to);

  StridedCopy(DType dtype, const Grid& from, const Grid& to);

  // The addresses are those of the whole tensors.
  void operator()(const RunContext& run, const std::byte* from, std::byte* to) const;

  std::int64_t bytes() const { return bytes_; }
  // Where the bytes start in the source, if both grids are one unbroken run.
  std::optional<std::size_t> contiguous_source() const;

 private:
  void choose_tiles();
  void copy_tiles(std::int64_t begin, std::int64_t end, const std::byte* from, std::byte* to) const;

  absl::InlinedVector<Axis, 4> outer_;
  Plane plane_;
  PlaneFn copy_plane_ = nullptr;
  std::int64_t from_offset_ = 0;
  std::int64_t to_offset_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t tiles_ = 0;
};

// Sets a grid of the tensor at `to` to the element at `value`.
void fill_grid(const RunContext& run, DType dtype, const std::byte* value, const Grid& grid,
               std::byte* to);

// Zero, or false, in every dtype.
alignas(8) inline constexpr std::byte kZeroElement[8] = {};

}  // namespace kiln
