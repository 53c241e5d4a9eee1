#include "ops/kernels/blocking.h"

#include <algorithm>

#include "ops/kernels/loops/tile.h"

namespace kiln::kernels {
namespace {

// Costs, in units of the time that one multiply-add takes in the tile.
constexpr double kReadCost = 3;         // A float that comes from beyond the core's own caches.
constexpr double kPrefetchedCost = 1;   // One that has had time to be prefetched.
constexpr double kCopyCost = 7;         // One that is packed or transposed as well.
constexpr double kPartCost = 16;        // A partial sum that goes from one core to another.
constexpr double kTaskCost = 2000;      // Starting a task.
constexpr double kHandOffCost = 25000;  // Starting the other threads, and waiting for them.

constexpr double kWrongCutCost = 1.1;  // A factor, for a cut that goes against divides_rows().

// More rows than this gain nothing from sharing a block of weights, and make tasks coarse.
constexpr int64_t kMaxBlockRows = 48 * int64_t{kTileRows};

bool packs_right(const ProductShape& shape) {
  return shape.right == RightLayout::kPlain || shape.right == RightLayout::kTransposed;
}

// Whether the threads should divide the rows rather than the columns. A core that has the same rows
// in each layer finds its input in its own cache, but must read all of the weights. That pays if it
// has enough rows to compute with while the weights arrive.
bool divides_rows(const ProductShape& shape, int threads) {
  constexpr int64_t kRowsToHideWeights = 8 * int64_t{kTileRows};
  return shape.rows >= shape.columns ||
         (!packs_right(shape) && shape.rows >= kRowsToHideWeights * threads);
}

}  // namespace

Blocking::Blocking(const ProductShape& shape, const Target& target, int64_t panel_width)
    : shape_(shape), panel_width_(panel_width), divides_rows_(divides_rows(shape, target.threads)) {
  fit_caches(target);
  if (target.threads > 1) fill_threads(target.threads);
}

// A tile's left rows stay in the first cache while a block of weights streams past them from the
// second. That one also holds the next block of weights, and blocks of the left operand and result.
void Blocking::fit_caches(const Target& target) {
  int64_t depth = std::min(target.l1_bytes / 2 / kFloatBytes / (kTileRows + 2), kMaxBlockDepth);
  // A block that is copied must be wide to be worth its copy, which leaves less room for depth.
  if (shape_.copies_left || shape_.computes_left || packs_right(shape_)) depth /= 2;
  if (shape_.depth > depth) {
    segment_blocks_ = shape_.segments;
    depth_blocks_ = divide_up(shape_.depth, depth);
  } else {
    const int64_t segments =
        std::min(depth / std::max<int64_t>(shape_.depth, 1), kMaxBlockSegments);
    segment_blocks_ = divide_up(shape_.segments, segments);
  }

  const int64_t floats = target.l2_bytes / 4 / kFloatBytes;
  const int64_t across = floats / std::max<int64_t>(block_depth(), 1);
  int64_t columns = shape_.copies_left ? 4 * across : across;
  if (shape_.right == RightLayout::kLanewise) {
    columns = kMaxBlockDepth;
  } else if (shape_.right == RightLayout::kPacked && shape_.rows <= kTileRows) {
    columns = floats;  // No weight is read twice, so none needs to stay in the cache.
  }
  const int64_t panels = std::max<int64_t>(columns / panel_width_, 1);
  column_blocks_ = divide_up(divide_up(shape_.columns, panel_width_), panels);
  row_blocks_ = divide_up(shape_.rows, kMaxBlockRows);
}

// An estimate of the time until the last thread is done.
double Blocking::cost(int threads) const {
  const auto rows = static_cast<double>(divide_up(shape_.rows, row_blocks_));
  const auto columns = static_cast<double>(block_columns());
  const auto slices = static_cast<double>(divide_up(segment_blocks_ * depth_blocks_, parts_));
  const double depth = slices * static_cast<double>(block_depth());
  const double packed_cost = divides_rows_ ? kPrefetchedCost : kReadCost;
  const double right_cost = packs_right(shape_) ? kCopyCost : packed_cost;
  double task =
      kTaskCost + depth * (rows * columns + rows * (shape_.copies_left ? kCopyCost : kReadCost) +
                           columns * right_cost);
  if (parts_ > 1) task += rows * columns * kPartCost;
  // Blocks of a symmetric product differ in their work, so only parts share it out evenly.
  if (shape_.symmetric && parts_ > 1) task /= 2;
  const int64_t divided = parts_ * shape_.batch * (divides_rows_ ? row_blocks_ : column_blocks_);
  if (divided % threads != 0) task *= kWrongCutCost;
  const int hand_offs = (threads > 1 ? 1 : 0) + (parts_ > 1 ? 1 : 0);
  return task * static_cast<double>(divide_up(task_count(), threads)) + hand_offs * kHandOffCost;
}

// Tries finer cuts whose tasks come out even among the threads, and keeps the cheapest.
void Blocking::fill_threads(int threads) {
  const int64_t slices = segment_blocks_ * depth_blocks_;
  const bool small_result = shape_.batch * row_blocks_ * column_blocks_ <= 4 * int64_t{threads};
  const bool dense_result = !shape_.scattered && shape_.batch_stride == 0 && shape_.row_stride == 0;
  const int64_t most_parts = small_result && dense_result ? std::min<int64_t>(slices, threads) : 1;
  const int64_t most_row_blocks =
      std::min(row_blocks_ + threads, divide_up(shape_.rows, kTileRows));
  const int64_t panels = divide_up(shape_.columns, panel_width_);
  const int64_t least_row_blocks = row_blocks_;
  const int64_t least_column_blocks = column_blocks_;

  double best_cost = cost(1);
  Blocking trial = *this;
  trial.parallel_ = true;
  for (trial.parts_ = most_parts; trial.parts_ > 0; trial.parts_ /= 2) {
    for (trial.row_blocks_ = least_row_blocks; trial.row_blocks_ <= most_row_blocks;
         ++trial.row_blocks_) {
      const int64_t others = shape_.batch * trial.parts_ * trial.row_blocks_;
      const int64_t even = divide_up(round_up(others * least_column_blocks, threads), others);
      for (const int64_t column_blocks : {least_column_blocks, std::min(even, panels)}) {
        trial.column_blocks_ = column_blocks;
        const double trial_cost = trial.cost(threads);
        if (trial_cost >= best_cost) continue;
        best_cost = trial_cost;
        *this = trial;
      }
    }
  }
}

ProductTask Blocking::task(int64_t index) const {
  const auto take = [&index](int64_t count) {
    if (count == 1) return int64_t{0};
    const int64_t digit = index % count;
    index /= count;
    return digit;
  };
  // The index is read as digits. A worker takes consecutive tasks, so the axis that the workers
  // should divide among them is the more significant digit.
  const int64_t inner = take(divides_rows_ ? column_blocks_ : row_blocks_);
  const int64_t outer = take(divides_rows_ ? row_blocks_ : column_blocks_);
  ProductTask task;
  task.block.rows = share(shape_.rows, row_blocks_, divides_rows_ ? outer : inner);
  task.block.columns =
      share(shape_.columns, column_blocks_, divides_rows_ ? inner : outer, panel_width_);
  task.block.batch = take(shape_.batch);
  task.part = index;
  task.slices = share(segment_blocks_ * depth_blocks_, parts_, task.part);
  return task;
}

void Blocking::set_slice(int64_t slice, Block& block) const {
  block.segments = share(shape_.segments, segment_blocks_, slice / depth_blocks_);
  block.depth = share(shape_.depth, depth_blocks_, slice % depth_blocks_, kCacheLineFloats);
}

int64_t Blocking::block_rows() const { return share(shape_.rows, row_blocks_, 0).size(); }

int64_t Blocking::block_columns() const {
  return round_up(share(shape_.columns, column_blocks_, 0, panel_width_).size(), panel_width_);
}

int64_t Blocking::block_depth() const {
  Block first;
  set_slice(0, first);
  return first.segments.size() * first.depth.size();
}

}  // namespace kiln::kernels
