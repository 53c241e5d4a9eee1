#include "ops/array/margin.h"

#include "ops/array/shape_rules.h"

namespace kiln {

std::int64_t Margin::around(std::int64_t size) const {
  return add_dims(size, add_dims(before, after));
}

std::int64_t Margin::within(std::int64_t size) const {
  require(size == kAny || around(0) <= size, "cannot take ", before, " and ", after,
          " elements off a dimension of size ", size);
  return size == kAny ? kAny : size - around(0);
}

Margin margin_of(const OpContext& context, int index, int row) {
  const std::int64_t first = std::int64_t{2} * row;
  const Margin margin = {.before = planned_int(context, index, first),
                         .after = planned_int(context, index, first + 1)};
  require(margin.before >= 0 && margin.after >= 0, "paddings and crops must not be negative, but ",
          "row ", row, " is [", margin.before, ", ", margin.after, "]");
  return margin;
}

}  // namespace kiln
