// PackKernels, which tile.h declares: the loops that arrange the operands of a product.
#include "ops/kernels/loops/epilogue.h"
#include "ops/kernels/loops/packet.h"
#include "ops/kernels/loops/tile.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

KILN_INLINE int lanes_left(int64_t count) {
  return static_cast<int>(count < 0 ? 0 : (count < kLanes ? count : kLanes));
}

void pack(const float* from, int64_t stride, int64_t rows, int64_t columns, float* panels,
          int64_t panel_stride) {
  // A few rows at a time: the reads stay sequential, and the writes fill runs of cache lines.
  constexpr int64_t kBand = 8;
  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t last = first + kBand < rows ? first + kBand : rows;
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      float* panel = panels + column / kPanelWidth * panel_stride;
      const bool whole = column + kPanelWidth <= columns;
      for (int64_t row = first; row < last; ++row) {
        const float* source = from + row * stride + column;
        if (row + kBand < rows) prefetch(source + kBand * stride);
        KILN_UNROLL
        for (int c = 0; c < kPanelWidth; c += kLanes) {
          const int count = lanes_left(columns - column - c);
          store(panel + row * kPanelWidth + c,
                whole ? load(source + c) : load_first(source + (count > 0 ? c : 0), count));
        }
      }
    }
  }
}

KILN_INLINE void transpose_square(const float* const* rows, int64_t column, float* to,
                                  int64_t stride) {
  PacketSquare square;
  KILN_UNROLL
  for (int r = 0; r < kLanes; ++r) square.packet[r] = load(rows[r] + column);
  transpose(square);
  KILN_UNROLL
  for (int c = 0; c < kLanes; ++c) store(to + c * stride, square.packet[c]);
}

void transpose_rows(const float* const* rows, int count, int64_t columns, float* to,
                    int64_t stride) {
  const int whole_rows = count / kLanes * kLanes;
  const int64_t whole_columns = columns / kLanes * kLanes;
  // A band of rows fills whole cache lines of the result.
  for (int first = 0; first < whole_rows; first += kLineFloats) {
    const int last = first + kLineFloats < whole_rows ? first + kLineFloats : whole_rows;
    for (int64_t column = 0; column < whole_columns; column += kLanes) {
      for (int row = first; row < last; row += kLanes) {
        if (column % kLineFloats == 0 && row + kLineFloats < whole_rows) {
          KILN_UNROLL
          for (int r = 0; r < kLanes; ++r) prefetch(rows[row + kLineFloats + r] + column);
        }
        transpose_square(rows + row, column, to + column * stride + row, stride);
      }
    }
  }
  for (int64_t column = whole_columns; column < columns; ++column) {
    for (int row = 0; row < whole_rows; ++row) to[column * stride + row] = rows[row][column];
  }
  for (int row = whole_rows; row < count; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      to[column * stride + row] = rows[row][column];
    }
  }
}

void copy_through(const float* from, int64_t from_stride, int rows, int64_t columns,
                  const Epilogue& steps, float* to, int64_t to_stride) {
  using Activation = Epilogue::Activation;
  const Packet low = broadcast(steps.activation == Activation::kNone ? -__builtin_inff() : 0);
  const Packet high = broadcast(steps.activation == Activation::kRelu6 ? 6 : __builtin_inff());
  const float* const scales = steps.scale;
  const float* const biases = steps.bias;
  each_packet(columns, [&](int64_t column, auto lanes) KILN_INLINE_LAMBDA {
    const Packet scale = scales != nullptr ? lanes.read(scales + column) : broadcast(1);
    const Packet bias = biases != nullptr ? lanes.read(biases + column) : broadcast(-0.0F);
    KILN_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      if (r == rows) break;
      const Packet value = mul_add(lanes.read(from + r * from_stride + column), scale, bias);
      lanes.write(to + r * to_stride + column, min(max(value, low), high));
    }
  });
}

void sum_lane_products(const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                       int64_t count, int64_t columns, float* sums) {
  each_packet(columns, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    Packet sum = broadcast(0);
    for (int64_t i = 0; i < count; ++i) {
      sum = mul_add(lanes.read(a + i * a_stride + c), lanes.read(b + i * b_stride + c), sum);
    }
    lanes.write(sums + c, add(sum, lanes.read(sums + c)));
  });
}

}  // namespace

constinit const PackKernels kPackKernels = {pack, transpose_rows, copy_through, sum_lane_products};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
