// The one routine that moves elements for transposing, slicing, joining, padding and repeating. It
// works for elements of any size up to kMaxElementSize.
//
// A copy is prepared in three stages. Take float32 images [2, 100, 100, 8] that go to NCHW:
//   1. Neighbouring axes that are contiguous in both grids are merged. Here the height and the
//      width become one axis of 10,000.
//   2. Two axes become the rows and columns of a plane, here 8 x 10,000. Its strides decide the
//      loop, here a transposition. The other axes, here the batch, repeat the plane.
//   3. The plane is cut into tiles that fit in the cache. Large copies share tiles among threads.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "ops/array/grid.h"
#include "runtime/op/kernel.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln {

// Copies one grid to another of the same sizes, which it does not overlap. Making one allocates
// only if more than six axes are left after merging, so a kernel may do that as it runs.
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

  // Throws InvalidArgumentError unless the dtype is in kByteCopyable.
  StridedCopy(DType dtype, const Grid& from, const Grid& to);
  StridedCopy(std::int64_t element_size, const Grid& from, const Grid& to);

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

// Zero, or false, in every dtype of kByteCopyable.
alignas(8) inline constexpr std::byte kZeroElement[kMaxElementSize] = {};

}  // namespace kiln
