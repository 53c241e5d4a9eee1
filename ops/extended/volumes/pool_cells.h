// The cells that a pool takes its values from, for the pools that have no vector loop. A cell is a
// box of pixels: a sliding window without its padding, or a piece that a fractional pool has cut.
#pragma once

#include <cstdint>

#include "ops/common/window.h"
#include "ops/kernels/workers.h"
#include "runtime/op/kernel.h"

namespace kiln {

// The cells along one direction. By default there is one, of one pixel.
struct CellAxis {
  WindowAxis window = {.input = 1, .output = 1};
  // If set, cell i begins at cuts[i] and ends `overlap` after the next cut. Of `window`, only
  // `input` and `output` then count.
  const std::int64_t* cuts = nullptr;
  std::int64_t overlap = 0;

  kernels::Range cell(std::int64_t index) const;
};

struct Cell;

// Over NDHWC volumes, or NHWC images.
struct PoolCells {
  std::int64_t batch = 0;
  CellAxis planes{};
  CellAxis rows{};
  CellAxis columns{};
  std::int64_t channels = 0;

  // The elements of one of the batch's inputs.
  std::int64_t input_size() const {
    return planes.window.input * rows.window.input * columns.window.input * channels;
  }

  using Visit = FunctionRef<void(const Cell&, int worker)>;
  // Visits each cell, on several threads.
  void each(const RunContext& run, Visit visit) const;
  // The same for a visitor that adds to the cell's pixels: one thread takes a whole image.
  void each_by_image(const RunContext& run, Visit visit) const;
};

struct Cell {
  const PoolCells* pool;
  std::int64_t image;
  std::int64_t output;  // Where the cell's channels begin in the pooled tensor.
  kernels::Range planes;
  kernels::Range rows;
  kernels::Range columns;

  std::int64_t pixel_count() const { return planes.size() * rows.size() * columns.size(); }
  // Calls `visit` with the place where each pixel's channels begin, in row-major order.
  void each_pixel(FunctionRef<void(std::int64_t)> visit) const;
};

// Sets `places[c]` to the place in `input` of the cell's first largest value in channel c. The cell
// must not be empty.
void find_largest(const Cell& cell, DType dtype, const void* input, std::int64_t* places);
// Room for those places, for each worker.
ScratchBlock reserve_places(PrepareContext& context, std::int64_t channels);

}  // namespace kiln
