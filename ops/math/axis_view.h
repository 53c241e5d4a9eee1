// Walking a tensor along one axis, for the ops that scan or search along it.
#pragma once

#include <cstdint>

#include "runtime/op/op.h"

namespace kiln {

// Input 0 as [outer, length, inner] around the axis that input 1 names: [2, 3, 4, 5] around axis 1
// is [2, 3, 20]. Each of the `outer` matrices of [length, inner] is a slab.
struct AxisView {
  explicit AxisView(const PrepareContext& context) {
    const Shape& shape = context.shape(0);
    const int axis = normalize_axis(*context.int_scalar(1), shape.rank());
    outer = product_of_dims(shape, 0, axis);
    length = shape[axis];
    inner = product_of_dims(shape, axis + 1, shape.rank());
  }

  // Calls `body(slab, first_column, columns)` for blocks of the inner axis, in each of the `outer`
  // slabs, on as many threads as pays.
  void for_each_block(const RunContext& run, double cycles_each_element,
                      FunctionRef<void(std::int64_t, std::int64_t, std::int64_t)> body) const {
    const std::int64_t blocks = divide_up(inner, kBlock);
    const auto elements = static_cast<double>(length * (inner < kBlock ? inner : kBlock));
    run.parallel_ranges(outer * blocks, cycles_each_element * elements,
                        [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                          for (std::int64_t task = begin; task < end; ++task) {
                            const std::int64_t first = task % blocks * kBlock;
                            body(task / blocks, first,
                                 inner - first < kBlock ? inner - first : kBlock);
                          }
                        });
  }

  static constexpr std::int64_t kBlock = 256;

  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

}  // namespace kiln
