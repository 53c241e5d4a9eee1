/// \file
/// The driver of the tile: float32 products whose left operand is given by row pointers.
///
/// From the outside in, a product is computed in
///
///     blocks   of the result, sized for the caches, one for each task (blocking.h)
///     sweeps   each of which adds one slice of the depth to a block, from top to bottom
///     strips   of up to 6 rows across the block, each one call of a loop (loops/tile.h)
///     tiles    of those rows by one panel of the right operand (panels.h), summed in registers
///
/// So a block of 20 rows and 48 columns, with panels 16 wide, is swept in 4 strips of 5 rows, each
/// of 3 tiles. The left operand is a function that points each strip at its rows. That lets a plain
/// matrix, a transposed one and the windows of an image (patches.h) share all the rest.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/kernels/blocking.h"
#include "ops/kernels/chain.h"
#include "ops/kernels/loops/tile.h"
#include "ops/kernels/panels.h"
#include "ops/kernels/workers.h"

namespace kiln::kernels {

/// Says which of an operand's matrices each product of a batch takes, when they broadcast.
struct BatchMap {
  struct Dimension {
    int64_t size;
    int64_t stride;  ///< In matrices; 0 where the operand is broadcast.
  };
  std::vector<Dimension> dimensions;  ///< Of the batch, innermost first.

  int64_t matrix(int64_t batch) const;
};

/// An operand: one matrix for each product of a batch.
struct Matrices {
  const float* data = nullptr;
  int64_t row_stride = 0;  ///< Between rows as they are stored. Packed matrices have none.
  int64_t batch_stride = 0;
  const BatchMap* map = nullptr;  ///< Null if the batch takes them in order.

  const float* matrix(int64_t batch) const {
    return data + (map != nullptr ? map->matrix(batch) : batch) * batch_stride;
  }
};

/// Where a product's result goes.
struct ProductOutput {
  float* data = nullptr;
  Epilogue epilogue{};
  bool accumulate = false;            ///< Whether the product is added to what `data` holds.
  const BoundChain* chain = nullptr;  ///< Follows the epilogue.
  int64_t first_row = 0;              ///< Where `data` lies in the chain's operands.
  int64_t first_column = 0;

  /// The part from `row` and `column` on, if the rows are `stride` apart.
  ProductOutput from(int64_t row, int64_t column, int64_t stride) const;
  /// Applies the chain, if there is one, to a piece whose epilogue is done.
  void finish(int64_t stride, Range rows, Range columns) const {
    if (chain == nullptr) return;
    chain->chain->apply(chain->operands, data + rows.begin * stride + columns.begin, stride,
                        {first_row + rows.begin, first_row + rows.end},
                        {first_column + columns.begin, first_column + columns.end});
  }
};

/// One walk down a block, for one slice of the depth. The left operand points each strip at its
/// rows.
class Sweep {
 public:
  const Block& block() const { return block_; }
  Strip& strip() { return strip_; }
  const PackKernels& pack_kernels() const { return *pack_kernels_; }
  /// Room for kTileRows rows of the block or, with ProductShape::copies_left, for all of them.
  float* scratch() const { return scratch_; }
  /// A good stride for those rows.
  int64_t scratch_stride() const { return scratch_stride_; }

  /// Calls `point(first_row, row_count)` for each tile from top to bottom, and multiplies it.
  template <class Point>
  void each_tile(const Point& point) {
    // The rows are dealt evenly: a tile of four or five is nearly as efficient as a full one, but a
    // last tile of one row would not be.
    const int64_t tiles = divide_up(block_.rows.size(), kTileRows);
    const auto least = static_cast<int>(block_.rows.size() / tiles);
    const int64_t longer = block_.rows.size() % tiles;
    int64_t row = block_.rows.begin;
    int64_t finished = row;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      strip_.row_count = least + (tile < longer ? 1 : 0);
      strip_.origin = origin_ + row * row_stride_;
      point(row, strip_.row_count);
      if (symmetric_) {
        multiply_from_diagonal(row);
      } else {
        multiply_(strip_);
      }
      strip_.ahead += ahead_share_;
      row += strip_.row_count;
      if (chained_ != nullptr &&
          (tile + 1 == tiles || (row - finished) * strip_.columns >= kChainFloats)) {
        chained_->finish(row_stride_, {first_row_ + finished, first_row_ + row},
                         {strip_.first_column, strip_.first_column + strip_.columns});
        finished = row;
      }
    }
  }

  /// Multiplies every tile of a block whose rows are `stride` apart, from `first` on.
  void over_rows(const float* first, int64_t stride);

 private:
  friend class Product;

  // Enough to be worth a call of the chain, and few enough to be still in the first cache.
  static constexpr int64_t kChainFloats = 1024;

  void multiply_from_diagonal(int64_t row) const;

  Block block_;
  Strip strip_{};
  void (*multiply_)(const Strip&) = nullptr;
  const PackKernels* pack_kernels_ = nullptr;
  float* scratch_ = nullptr;
  int64_t scratch_stride_ = 0;
  int64_t origin_ = 0;
  int64_t row_stride_ = 0;
  int64_t ahead_share_ = 0;
  int64_t panel_width_ = 0;
  bool symmetric_ = false;
  const ProductOutput* chained_ = nullptr;  // Set if it has a chain, and the sums get complete.
  int64_t first_row_ = 0;                   // Of this product, in a batch of them.
};

/// The left operand: a function that runs a sweep over its block.
using LeftOperand = FunctionRef<void(Sweep&)>;

/// Left operands that are `[rows, depth]`, and `[depth, rows]` with ProductShape::copies_left.
void sweep_plain(const Matrices& left, Sweep& sweep);
void sweep_transposed(const Matrices& left, Sweep& sweep);

/// A product prepared for one shape. It is immutable, and neither it nor a run allocates.
class Product {
 public:
  /// No size in `shape` may be zero, except the depth.
  Product(const ProductShape& shape, const Target& target);

  /// The working memory that run() needs, best aligned to a cache line.
  int64_t scratch_floats() const { return parts_floats() + threads_ * worker_floats_; }

  void run(LeftOperand left, const Matrices& right, const ProductOutput& output, float* scratch,
           const Workers& workers) const;

 private:
  struct Run;

  int64_t result_floats() const { return shape_.batch * shape_.rows * shape_.columns; }
  int64_t parts_floats() const;
  int64_t row_stride() const;
  Sweep start_sweep(const Run& run, const ProductTask& task, float* scratch) const;
  void run_task(const Run& run, int64_t index, float* scratch) const;
  const float* packed_weights(const Matrices& right, const Block& block) const;
  bool reads_in_place(const Matrices& right) const;
  void find_weights(const Matrices& right, float* scratch, Sweep& sweep) const;
  void look_ahead(const Matrices& right, const Block& next, Sweep& sweep) const;
  void sum_parts(const Run& run, const Workers& workers) const;
  void mirror(float* out, const Workers& workers) const;

  ProductShape shape_;
  const TileKernels* tile_;
  const PackKernels* pack_;
  Panels panels_;
  Blocking blocking_;
  int threads_;
  int64_t left_stride_;
  int64_t left_floats_;
  int64_t worker_floats_;
  bool looks_ahead_;
};

/// Packs `shape.batch` right operands that are stored as `shape.right` says, one after the other.
void pack_matrices(const ProductShape& shape, Isa isa, const Matrices& right, float* packed,
                   const Workers& workers);

}  // namespace kiln::kernels
