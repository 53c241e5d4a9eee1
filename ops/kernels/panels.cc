#include "ops/kernels/panels.h"

#include <algorithm>

#include "ops/kernels/workers.h"

namespace kiln::kernels {

Panels::Panels(Isa isa, bool narrow)
    : kernels_(&table<PackKernels>(isa)),
      width_(narrow ? 1 : table<TileKernels>(isa).panel_width) {}

int64_t Panels::floats(int64_t depth, int64_t columns) const {
  return multiply_dims(depth, round_up(columns, width_));
}

void Panels::pack(const float* from, int64_t stride, bool transposed, int64_t depth,
                  int64_t columns, float* panels, int64_t panel_stride) const {
  if (!transposed && width_ == 1) {
    transpose_matrix(*kernels_, from, stride, depth, columns, panels, panel_stride);
  } else if (!transposed) {
    kernels_->pack(from, stride, depth, columns, panels, panel_stride);
  } else {
    for (int64_t column = 0; column < columns; column += width_) {
      float* panel = panels + column / width_ * panel_stride;
      const int64_t count = std::min(width_, columns - column);
      if (count < width_) std::fill_n(panel, depth * width_, 0.0F);
      transpose_matrix(*kernels_, from + column * stride, stride, count, depth, panel, width_);
    }
  }
}

void transpose_matrix(const PackKernels& kernels, const float* from, int64_t from_stride,
                      int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  constexpr int64_t kBand = 512;
  const float* pointers[kBand];
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t count = std::min(kBand, rows - first);
    for (int64_t r = 0; r < count; ++r) pointers[r] = from + (first + r) * from_stride;
    kernels.transpose(pointers, static_cast<int>(count), columns, to + first, to_stride);
  }
}

}  // namespace kiln::kernels
