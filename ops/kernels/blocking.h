/// \file
/// How a product is cut into blocks that fit the caches, and into tasks that fill the threads.
///
/// The result is cut into a grid of blocks, and the depth into slices. A task computes one block of
/// the result, slice after slice. If the result has too few blocks to keep the threads busy, the
/// slices are dealt into parts too: each part is a task with sums of its own, which are added up
/// at the end.
///
/// For example, take [512, 2048] by packed [2048, 256], with caches of 32 and 512 KiB, panels 16
/// wide, and one thread. The depth is cut into 4 slices of 512, so that a tile's left rows stay in
/// the first cache. A quarter of the second cache holds 64 columns of such a slice, so there are 4
/// blocks of columns. With 2 blocks of 256 rows, that makes 8 tasks.
///
/// With more threads, a cost model tries finer cuts and keeps the one that should finish first.
#pragma once

#include <cstdint>

#include "ops/kernels/workers.h"

namespace kiln::kernels {

inline constexpr int64_t kFloatBytes = sizeof(float);

/// The limits of a block, which size arrays on the stack. The first is also the most columns of a
/// lanewise block.
inline constexpr int64_t kMaxBlockDepth = 1024;
inline constexpr int64_t kMaxBlockSegments = 64;

/// How the right operand of a product is stored.
enum class RightLayout : uint8_t {
  kPacked,      ///< In panels, by pack_matrices().
  kPlain,       ///< `[depth, columns]`. Each task packs the blocks that it needs.
  kTransposed,  ///< `[columns, depth]`, likewise.
  kLanewise,    ///< `[segments, columns]`, for TileKernels::multiply_lanes. The depth is 1.
};

/// `batch` products, each of `[rows, segments * depth]` by `[segments * depth, columns]`. A segment
/// is a piece of a left row that is contiguous in memory, such as one tap of a convolution.
struct ProductShape {
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t segments = 1;  ///< More than one only if the right operand is kPacked or kLanewise.
  int64_t depth = 0;
  RightLayout right = RightLayout::kPacked;
  /// Each task copies its blocks of the left operand, to transpose them.
  bool copies_left = false;
  /// The results lie side by side in one `[rows, batch * columns]` matrix, as the groups of a
  /// convolution do. Otherwise each follows the last.
  bool side_by_side = false;
  int64_t batch_stride = 0;  ///< If set, the results are this far apart, with gaps between them.
  bool scattered = false;    ///< The left operand says where each row of the result goes.
  bool narrow = false;       ///< See is_narrow().
  /// The result is symmetric, so half of it is computed and then mirrored. There is no epilogue.
  bool symmetric = false;
  int64_t row_stride = 0;  ///< If set, the rows of the one result are this far apart.
  /// Each strip's left rows are worked out as they are read, again for each block of columns.
  bool computes_left = false;
};

/// One block of the result, and one slice of the depth: what a Sweep covers.
struct Block {
  int64_t batch = 0;
  Range rows;
  Range columns;
  Range segments;
  Range depth;  ///< Within each segment.
};

/// A task is a block of the result, and one `part` of the slices that the depth is cut into.
struct ProductTask {
  Block block;  ///< Without segments and depth.
  int64_t part = 0;
  Range slices;
};

class Blocking {
 public:
  /// No size in `shape` may be zero, except the depth.
  Blocking(const ProductShape& shape, const Target& target, int64_t panel_width);

  int64_t task_count() const { return parts_ * shape_.batch * row_blocks_ * column_blocks_; }
  ProductTask task(int64_t index) const;
  /// Sets the segments and depth of `block` to those of a slice.
  void set_slice(int64_t slice, Block& block) const;

  /// The parts that the slices are dealt into: 1, unless the result is too small to share.
  int64_t parts() const { return parts_; }
  /// Whether the product is worth more than one thread.
  bool parallel() const { return parallel_; }

  /// The size of the largest block.
  int64_t block_rows() const;
  int64_t block_columns() const;
  int64_t block_depth() const;

 private:
  void fit_caches(const Target& target);
  void fill_threads(int threads);
  double cost(int threads) const;

  ProductShape shape_;
  int64_t panel_width_;
  bool divides_rows_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  int64_t segment_blocks_ = 1;
  int64_t depth_blocks_ = 1;
  int64_t parts_ = 1;
  bool parallel_ = false;
};

}  // namespace kiln::kernels
