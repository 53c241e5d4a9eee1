// Copying, adding and subtracting one row of elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kiln/dtype.h"

namespace kiln {

// Combines `count` elements at `from` into those at `to`. The two do not overlap.
using RowFn = void (*)(const std::byte* from, std::byte* to, std::int64_t count);

RowFn row_copier(DType dtype);
// Integers wrap around, and bools are or-ed.
RowFn row_adder(DType dtype);
RowFn row_subtracter(DType dtype);

}  // namespace kiln
