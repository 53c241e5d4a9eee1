// How an elementwise kernel walks its output in tiles, and where each input is for each tile.
//
// Neighbouring axes that every input treats alike are merged, so most outputs become one row. A
// tile is part of one long row, or several short rows; either way it is contiguous in the output.
//
// For [8, 100, 32] + [32], the first two axes merge, which leaves 800 rows of 32. A tile is 32 of
// those rows. The first input has an element for each of the tile's (kRun), and the second has one
// row that serves them all (kSameRow).
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/op/kernel.h"

namespace kiln {

class Tiling {
 public:
  static constexpr std::int64_t kTileElements = 1024;

  // Which of an input's elements one tile reads.
  enum class Access : std::uint8_t {
    kRun,        // An element for each of the tile's.
    kOne,        // One element for all.
    kSameRow,    // One row, for each of the tile's rows.
    kOneEachRow  // One element a row.
  };

  // A tile's number along each merged axis.
  struct Cursor {
    std::int64_t index[kMaxRank];
  };

  // For a kernel with one output, which is not empty.
  explicit Tiling(const PrepareContext& context);

  // Whether the whole output is one row, so that each input is a kRun or a kOne throughout.
  bool is_flat() const { return rank_ == 2 && sizes_[0] == 1; }
  std::int64_t tile_count() const { return tile_count_; }
  std::int64_t full_tile() const { return tile_rows_ * tile_columns_; }
  const std::int64_t& columns() const { return sizes_[rank_ - 1]; }
  Access access(int input) const { return access_[input]; }

  // What its tables take of the heap.
  std::size_t bytes() const;

  Cursor cursor_at(std::int64_t tile) const;
  void advance(Cursor& cursor) const {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      if (++cursor.index[axis] < tiles_[axis]) return;
      cursor.index[axis] = 0;
    }
  }
  std::int64_t elements_at(const Cursor& cursor) const;
  // The byte at which the tile begins in a tensor: an input, or after them the output.
  std::int64_t offset_at(const Cursor& cursor, int tensor) const {
    const std::int64_t* strides = &strides_[static_cast<std::size_t>(tensor) * rank_];
    std::int64_t offset = 0;
    for (int axis = 0; axis < rank_; ++axis) offset += cursor.index[axis] * strides[axis];
    return offset;
  }

 private:
  // Returns the output's axis that each merged axis ends with, or -1 for an axis of size 1
  // that was added to make the rank 2.
  std::vector<int> merge_axes(const Shape& output, const std::vector<std::uint32_t>& masks);
  void choose_tiles();
  void add_tensor(DType dtype, std::uint32_t mask, const std::vector<int>& axes);

  int rank_ = 0;  // At least 2.
  std::vector<std::int64_t> sizes_;
  std::vector<std::int64_t> tiles_;
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t tile_count_ = 1;
  std::vector<std::int64_t> strides_;  // For each tensor and axis, the bytes from tile to tile.
  std::vector<Access> access_;
};

}  // namespace kiln
