/// \file
/// The packed form of a product's right operand.
///
/// The tile reads a few columns of the right operand down its whole depth. Packing cuts the matrix
/// into panels of that many columns and stores each contiguously, so that those reads are
/// sequential. Zeros fill the last panel. With panels 2 wide:
///
///     a b c
///     d e f     is packed as     a b d e   c 0 f 0
#pragma once

#include <cstdint>

#include "ops/kernels/loops/tile.h"

namespace kiln::kernels {

/// Whether a product has too few columns to fill a vector, and rows long enough that vectors can
/// run along them instead. `run` is the count of floats that are contiguous in a left row.
constexpr bool is_narrow(int64_t run, int64_t columns) {
  constexpr int64_t kShortestRun = 16;
  return columns <= kMaxNarrowColumns && run >= kShortestRun;
}

/// A packed `[depth, columns]` matrix is a series of panels, each `[depth, width()]`. They are as
/// wide as the tile or, for a narrow product, one column wide.
class Panels {
 public:
  explicit Panels(Isa isa, bool narrow = false);

  int64_t width() const { return width_; }

  /// The floats of a packed matrix.
  int64_t floats(int64_t depth, int64_t columns) const;

  /// Packs `depth` rows of `columns` floats into panels that are `panel_stride` apart. The rows are
  /// `stride` apart in `from`; or, if it is `transposed`, the columns are.
  void pack(const float* from, int64_t stride, bool transposed, int64_t depth, int64_t columns,
            float* panels, int64_t panel_stride) const;

 private:
  const PackKernels* kernels_;
  int64_t width_;
};

/// Sets `to[c * to_stride + r] = from[r * from_stride + c]`.
void transpose_matrix(const PackKernels& kernels, const float* from, int64_t from_stride,
                      int64_t rows, int64_t columns, float* to, int64_t to_stride);

}  // namespace kiln::kernels
