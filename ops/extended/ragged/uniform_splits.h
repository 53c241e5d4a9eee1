// Dense dimensions as ragged ones whose rows are equally long.
#pragma once

#include "ops/extended/common/kernel_args.h"

namespace kiln {

// Writes the row splits for each dimension of `shape` but the first, as outputs 0, 1 and so on.
inline void write_uniform_splits(const KernelArgs& args, const Shape& shape) {
  for (int axis = 1; axis < shape.rank(); ++axis) {
    const std::span<std::int64_t> splits =
        args.temporary(add_dims(product_of_dims(shape, 0, axis), 1));
    for (std::int64_t row = 0; row < std::ssize(splits); ++row) splits[row] = row * shape[axis];
    args.set_ints_output(axis - 1, splits);
  }
}

}  // namespace kiln
