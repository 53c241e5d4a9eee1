// The kernels of the matrix products.
#pragma once

#include <cstdint>

#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {

// A batch of products between two tensors of known shapes.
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

// For float32, on the packed tile. Input 1 is `packed` already, or else packed block by block.
Kernel prepare_tiled_matmul(PrepareContext& context, const MatMulLayout& layout, bool packed,
                            bool symmetric);

// For the other dtypes.
Kernel prepare_eigen_matmul(PrepareContext& context, const MatMulLayout& layout);

}  // namespace kiln
