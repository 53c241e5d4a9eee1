#include "ops/extended/volumes/pool_cells.h"

#include <algorithm>

#include "runtime/tensor/dispatch.h"

namespace kiln {
namespace {

std::int64_t cells_per_image(const PoolCells& pool) {
  return pool.planes.window.output * pool.rows.window.output * pool.columns.window.output;
}

// Visits the cells in runs of `unit`, none of which two threads share.
void visit_cells(const PoolCells& pool, const RunContext& run, std::int64_t unit,
                 PoolCells::Visit visit) {
  const std::int64_t width = pool.columns.window.output;
  const std::int64_t height = pool.rows.window.output;
  const std::int64_t cells = cells_per_image(pool);
  if (pool.batch == 0 || cells == 0 || pool.channels == 0) return;
  const double cycles = 2 * static_cast<double>(pool.input_size()) * static_cast<double>(unit) /
                        static_cast<double>(cells);
  const auto visit_units = [&](std::int64_t begin, std::int64_t end, int worker) {
    for (std::int64_t index = begin * unit; index < end * unit; ++index) {
      visit({.pool = &pool,
             .image = index / cells,
             .output = index * pool.channels,
             .planes = pool.planes.cell(index % cells / width / height),
             .rows = pool.rows.cell(index / width % height),
             .columns = pool.columns.cell(index % width)},
            worker);
    }
  };
  run.parallel_ranges(pool.batch * cells / unit, cycles, visit_units);
}

}  // namespace

kernels::Range CellAxis::cell(std::int64_t index) const {
  if (cuts != nullptr) return {cuts[index], std::min(cuts[index + 1] + overlap, window.input)};
  const std::int64_t begin = (index * window.stride) - window.pad_before;
  return {std::max<std::int64_t>(begin, 0), std::min(begin + window.size, window.input)};
}

void PoolCells::each(const RunContext& run, Visit visit) const {
  visit_cells(*this, run, 1, visit);
}

void PoolCells::each_by_image(const RunContext& run, Visit visit) const {
  visit_cells(*this, run, cells_per_image(*this), visit);
}

void Cell::each_pixel(FunctionRef<void(std::int64_t)> visit) const {
  for (std::int64_t z = planes.begin; z < planes.end; ++z) {
    const std::int64_t plane = (image * pool->planes.window.input) + z;
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      const std::int64_t row = (plane * pool->rows.window.input) + y;
      for (std::int64_t x = columns.begin; x < columns.end; ++x) {
        visit(((row * pool->columns.window.input) + x) * pool->channels);
      }
    }
  }
}

void find_largest(const Cell& cell, DType dtype, const void* input, std::int64_t* places) {
  const std::int64_t channels = cell.pool->channels;
  dispatch<kNumbers>(dtype, [&]<class T>() {
    const auto* values = static_cast<const T*>(input);
    bool first = true;
    cell.each_pixel([&](std::int64_t pixel) {
      for (std::int64_t c = 0; c < channels; ++c) {
        places[c] = first || values[places[c]] < values[pixel + c] ? pixel + c : places[c];
      }
      first = false;
    });
  });
}

ScratchBlock reserve_places(PrepareContext& context, std::int64_t channels) {
  return context.reserve_worker_scratch(byte_size(DType::kInt64, {channels}));
}

}  // namespace kiln
