#include "ops/kernels/product.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// Work below this many floats is not worth a second thread.
constexpr int64_t kFloatsPerCopyTask = int64_t{16} << 10;

}  // namespace

int64_t BatchMap::matrix(int64_t batch) const {
  int64_t index = 0;
  for (const Dimension& dimension : dimensions) {
    index += batch % dimension.size * dimension.stride;
    batch /= dimension.size;
  }
  return index;
}

ProductOutput ProductOutput::from(int64_t row, int64_t column, int64_t stride) const {
  ProductOutput part = *this;
  Epilogue& steps = part.epilogue;
  for (const float** vector : {&steps.scale, &steps.bias, &steps.slopes}) {
    if (*vector != nullptr) *vector += column;
  }
  for (const float** matrix : {&steps.residual, &steps.gate}) {
    if (*matrix != nullptr) *matrix += row * stride + column;
  }
  part.data += row * stride + column;
  part.first_row += row;
  part.first_column += column;
  return part;
}

void Sweep::over_rows(const float* first, int64_t stride) {
  const float* rows[kTileRows] = {};
  for (int r = 0; r < kTileRows && r < block_.rows.size(); ++r) rows[r] = first + r * stride;
  strip_.rows = rows;
  each_tile([&](int64_t row, int /*count*/) { strip_.shift = (row - block_.rows.begin) * stride; });
  strip_.rows = nullptr;
}

// Skips the panels that lie wholly left of the diagonal.
void Sweep::multiply_from_diagonal(int64_t row) const {
  const int64_t panels = std::max<int64_t>(row - block_.columns.begin, 0) / panel_width_;
  if (panels * panel_width_ >= strip_.columns) return;
  Strip rest = strip_;
  rest.weights += panels * rest.panel_stride;
  rest.origin += panels * panel_width_;
  rest.columns -= static_cast<int>(panels * panel_width_);
  multiply_(rest);
}

void sweep_plain(const Matrices& left, Sweep& sweep) {
  const Block& block = sweep.block();
  sweep.over_rows(left.matrix(block.batch) + block.rows.begin * left.row_stride + block.depth.begin,
                  left.row_stride);
}

void sweep_transposed(const Matrices& left, Sweep& sweep) {
  const Block& block = sweep.block();
  if (block.depth.size() > 0) {
    transpose_matrix(
        sweep.pack_kernels(),
        left.matrix(block.batch) + block.depth.begin * left.row_stride + block.rows.begin,
        left.row_stride, block.depth.size(), block.rows.size(), sweep.scratch(),
        sweep.scratch_stride());
  }
  sweep.over_rows(sweep.scratch(), sweep.scratch_stride());
}

struct Product::Run {
  LeftOperand left;
  const Matrices* right;
  const ProductOutput* output;
  float* parts;
};

Product::Product(const ProductShape& shape, const Target& target)
    : shape_(shape),
      tile_(&table<TileKernels>(target.isa)),
      pack_(&table<PackKernels>(target.isa)),
      panels_(target.isa, shape.narrow),
      blocking_(shape, target, panels_.width()),
      threads_(blocking_.parallel() ? target.threads : 1),
      left_stride_(spread_stride(blocking_.block_depth())),
      left_floats_((shape.copies_left ? blocking_.block_rows() : kTileRows) * left_stride_),
      worker_floats_(left_floats_),
      looks_ahead_(false) {
  if (shape.right == RightLayout::kPlain || shape.right == RightLayout::kTransposed) {
    worker_floats_ +=
        round_up(blocking_.block_depth() * blocking_.block_columns(), kCacheLineFloats);
  }
  // With few rows the product is bound by reading the weights, so prefetching has no idle time to
  // use.
  looks_ahead_ = shape.right == RightLayout::kPacked && shape.rows > 2 * int64_t{kTileRows};
}

int64_t Product::row_stride() const {
  if (shape_.row_stride != 0) return shape_.row_stride;
  return shape_.columns * (shape_.side_by_side ? shape_.batch : 1);
}

int64_t Product::parts_floats() const {
  return round_up((blocking_.parts() - 1) * result_floats(), kCacheLineFloats);
}

void Product::run(LeftOperand left, const Matrices& right, const ProductOutput& output,
                  float* scratch, const Workers& workers) const {
  const Run run = {left, &right, &output, scratch};
  const Workers alone;
  const Workers& team = threads_ > 1 ? workers : alone;
  float* worker_scratch = scratch + parts_floats();
  team.run(blocking_.task_count(), [&](int64_t task, int worker) {
    run_task(run, task, worker_scratch + worker * worker_floats_);
  });
  if (blocking_.parts() > 1) sum_parts(run, team);
  if (shape_.symmetric) mirror(output.data, team);
}

Sweep Product::start_sweep(const Run& run, const ProductTask& task, float* scratch) const {
  const Block& block = task.block;
  const int64_t gapless = shape_.side_by_side ? shape_.columns : shape_.rows * shape_.columns;
  const int64_t batch_stride = shape_.batch_stride != 0 ? shape_.batch_stride : gapless;
  Sweep sweep;
  sweep.block_ = block;
  sweep.multiply_ = shape_.narrow ? tile_->multiply_narrow : tile_->multiply;
  if (shape_.right == RightLayout::kLanewise) sweep.multiply_ = tile_->multiply_lanes;
  sweep.pack_kernels_ = pack_;
  sweep.scratch_ = scratch;
  sweep.scratch_stride_ = left_stride_;
  sweep.origin_ = block.batch * batch_stride + block.columns.begin;
  sweep.row_stride_ = shape_.scattered ? 0 : row_stride();
  sweep.panel_width_ = panels_.width();
  sweep.symmetric_ = shape_.symmetric;
  sweep.first_row_ = shape_.side_by_side ? 0 : block.batch * shape_.rows;
  Strip& strip = sweep.strip_;
  strip.columns = static_cast<int>(block.columns.size());
  strip.out = task.part == 0 ? run.output->data : run.parts + (task.part - 1) * result_floats();
  for (int r = 0; r < kTileRows; ++r) strip.out_rows[r] = r * sweep.row_stride_;
  strip.first_column = block.columns.begin + (shape_.side_by_side ? block.batch * gapless : 0);
  return sweep;
}

void Product::run_task(const Run& run, int64_t index, float* scratch) const {
  const ProductTask task = blocking_.task(index);
  if (shape_.symmetric && task.block.columns.end <= task.block.rows.begin) return;
  Sweep sweep = start_sweep(run, task, scratch);
  Strip& strip = sweep.strip_;
  for (int64_t slice = task.slices.begin; slice < task.slices.end; ++slice) {
    const bool last = slice + 1 == task.slices.end;
    blocking_.set_slice(slice, sweep.block_);
    strip.segments = static_cast<int>(sweep.block_.segments.size());
    strip.depth = static_cast<int>(sweep.block_.depth.size());
    strip.accumulate = slice > task.slices.begin || (run.output->accumulate && task.part == 0);
    strip.epilogue = last && blocking_.parts() == 1 ? &run.output->epilogue : nullptr;
    if (strip.epilogue != nullptr && run.output->chain != nullptr) sweep.chained_ = run.output;
    find_weights(*run.right, scratch + left_floats_, sweep);
    if (looks_ahead_) {
      ProductTask next = last ? blocking_.task((index + 1) % blocking_.task_count()) : task;
      blocking_.set_slice(last ? next.slices.begin : slice + 1, next.block);
      look_ahead(*run.right, next.block, sweep);
    }
    run.left(sweep);
  }
}

const float* Product::packed_weights(const Matrices& right, const Block& block) const {
  const int64_t row = block.segments.begin * shape_.depth + block.depth.begin;
  return right.matrix(block.batch) + block.columns.begin * shape_.segments * shape_.depth +
         row * panels_.width();
}

// Whether the tile can read the right operand unpacked. Short rows lie as close together as a
// panel's do, so packing them gains nothing. But there are no zeros after the last column, so the
// last panel must be one that the tile reads exactly: a whole one, or one or two vectors.
bool Product::reads_in_place(const Matrices& right) const {
  const int64_t last_columns = shape_.columns % panels_.width();
  return shape_.right == RightLayout::kPlain && !shape_.narrow &&
         right.row_stride <= kMaxPanelWidth &&
         (last_columns == 0 || last_columns == tile_->lanes || last_columns == 2 * tile_->lanes);
}

void Product::find_weights(const Matrices& right, float* scratch, Sweep& sweep) const {
  const Block& block = sweep.block_;
  Strip& strip = sweep.strip_;
  strip.weight_stride = panels_.width();
  if (shape_.right == RightLayout::kPacked) {
    strip.weights = packed_weights(right, block);
    strip.panel_stride = shape_.segments * shape_.depth * panels_.width();
  } else if (shape_.right == RightLayout::kLanewise) {
    strip.weights = right.data + block.segments.begin * shape_.columns + block.columns.begin;
    strip.panel_stride = shape_.columns;
  } else if (reads_in_place(right)) {
    strip.weights =
        right.matrix(block.batch) + block.depth.begin * right.row_stride + block.columns.begin;
    strip.panel_stride = panels_.width();
    strip.weight_stride = right.row_stride;
  } else {
    strip.weights = scratch;
    strip.panel_stride = block.depth.size() * panels_.width();
    const bool transposed = shape_.right == RightLayout::kTransposed;
    const int64_t first = transposed ? block.columns.begin * right.row_stride + block.depth.begin
                                     : block.depth.begin * right.row_stride + block.columns.begin;
    if (block.depth.size() > 0) {
      panels_.pack(right.matrix(block.batch) + first, right.row_stride, transposed,
                   block.depth.size(), block.columns.size(), scratch, strip.panel_stride);
    }
  }
  strip.ahead = reinterpret_cast<uintptr_t>(strip.weights);
}

// Makes each strip of this block prefetch its share of the next block's weights. Otherwise the
// first strip of a block would wait for all of them, and the memory would then sit idle for the
// others.
void Product::look_ahead(const Matrices& right, const Block& next, Sweep& sweep) const {
  Strip& strip = sweep.strip_;
  const float* weights = packed_weights(right, next);
  const int64_t tiles = divide_up(sweep.block_.rows.size(), kTileRows);
  const int64_t row_bytes = weights == strip.weights ? 0 : panels_.width() * kFloatBytes;
  strip.ahead = reinterpret_cast<uintptr_t>(weights);
  strip.ahead_stride = std::min(divide_up(row_bytes, tiles), kCacheLineFloats * kFloatBytes);
  sweep.ahead_share_ = row_bytes * next.segments.size() * next.depth.size() / tiles;
}

void Product::sum_parts(const Run& run, const Workers& workers) const {
  const int64_t width = row_stride();
  const int64_t rows = result_floats() / width;
  const int64_t tasks = std::min(rows, divide_up(result_floats(), kFloatsPerCopyTask));
  workers.run(tasks, [&](int64_t task, int /*worker*/) {
    const Range mine = share(rows, tasks, task);
    for (int64_t row = mine.begin; row < mine.end; ++row) {
      // Below the diagonal, a symmetric product has not been written.
      const int64_t skipped = shape_.symmetric ? row % width : 0;
      tile_->sum_parts(run.parts, result_floats(), static_cast<int>(blocking_.parts() - 1),
                       width - skipped, run.output->epilogue, run.output->data,
                       row * width + skipped);
    }
    run.output->finish(width, mine, {0, width});
  });
}

// Copies the upper triangle of each result to the lower.
void Product::mirror(float* out, const Workers& workers) const {
  const int64_t size = shape_.rows;
  const int64_t bands = divide_up(size, kCacheLineFloats);
  workers.run(shape_.batch * bands, [&](int64_t task, int /*worker*/) {
    const Range band = share(size, bands, task % bands, kCacheLineFloats);
    float* matrix = out + task / bands * size * size;
    for (int64_t row = band.begin; row < band.end; ++row) {
      for (int64_t c = band.begin; c < row; ++c) matrix[row * size + c] = matrix[c * size + row];
    }
    if (band.end == size) return;
    transpose_matrix(*pack_, matrix + band.begin * size + band.end, size, band.size(),
                     size - band.end, matrix + band.end * size + band.begin, size);
  });
}

void pack_matrices(const ProductShape& shape, Isa isa, const Matrices& right, float* packed,
                   const Workers& workers) {
  const Panels panels(isa, shape.narrow);
  const int64_t width = panels.width();
  const int64_t floats = panels.floats(shape.depth, shape.columns);
  if (floats == 0) return;
  const bool transposed = shape.right == RightLayout::kTransposed;
  const int64_t blocks =
      std::min(divide_up(shape.columns, kMaxPanelWidth), divide_up(floats, kFloatsPerCopyTask));
  workers.run(shape.batch * blocks, [&](int64_t task, int /*worker*/) {
    const int64_t batch = task / blocks;
    const Range columns = share(shape.columns, blocks, task % blocks, width);
    panels.pack(right.matrix(batch) + columns.begin * (transposed ? right.row_stride : 1),
                right.row_stride, transposed, shape.depth, columns.size(),
                packed + batch * floats + columns.begin * shape.depth, shape.depth * width);
  });
}

}  // namespace kiln::kernels
