#include "ops/kernels/loops/transpose.h"

#include "ops/kernels/loops/packet.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

// The last square is moved back to overlap its neighbour, so that no edge needs code of its own.
KILN_INLINE int64_t square_start(int64_t start, int64_t size) {
  return start + kLanes <= size ? start : size - kLanes;
}

void transpose_matrix(const float* from, int64_t from_stride, float* to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
  for (int64_t next_row = 0; next_row < rows; next_row += kLanes) {
    const int64_t row = square_start(next_row, rows);
    for (int64_t next_column = 0; next_column < columns; next_column += kLanes) {
      const int64_t column = square_start(next_column, columns);
      PacketSquare square;
      for (int i = 0; i < kLanes; ++i) {
        square.packet[i] = load(from + ((column + i) * from_stride) + row);
      }
      transpose(square);
      for (int i = 0; i < kLanes; ++i) {
        store(to + ((row + i) * to_stride) + column, square.packet[i]);
      }
    }
  }
}

}  // namespace

constinit const TransposeKernels kTransposeKernels = {kLanes, transpose_matrix};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
