// The kernels of the matrix products.
#pragma once

#include <cstdint>

#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {

// Two tensors of known shapes, seen as `batch` products of [rows, depth] by [depth, columns]. A
// single right matrix makes the left ones one tall matrix: [4, 5, 6] by [6, 7] has 20 rows.
struct MatMulLayout {
  MatMulLayout(const Shape& a, const Shape& b, bool transpose_a, bool transpose_b);

  // The floats of one right operand when it is packed.
  std::int64_t packed_floats() const;

  bool transpose_a;
  bool transpose_b;
  std::int64_t batch = 1;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  kernels::BatchMap a_map;
  kernels::BatchMap b_map;
};

struct TiledMatMulOptions {
  bool packed = false;     // Input 1 is packed already. Otherwise it is packed block by block.
  bool symmetric = false;  // The result is symmetric, so only half of it is computed.
};

// For float32, on the tile of ops/kernels.
Kernel prepare_tiled_matmul(PrepareContext& context, const MatMulLayout& layout,
                            TiledMatMulOptions options);

// For float64, int32 and int64: Eigen multiplies blocks of 64 x 64, which the threads share.
Kernel prepare_eigen_matmul(PrepareContext& context, const MatMulLayout& layout);

}  // namespace kiln
