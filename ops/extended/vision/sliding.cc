#include "ops/extended/vision/sliding.h"

#include <vector>

#include "ops/common/attr_choice.h"

namespace kiln {

std::int64_t window_value(const Attrs& attrs, std::string_view name, int rank, int axis) {
  const std::vector<std::int64_t>& list = attrs.get_ints(name);
  require(std::ssize(list) == rank, name, " must have ", rank, " values, but is ", list);
  require_implemented(list.front() == 1 && list.back() == 1, name,
                      " must be 1 for the batch and the channels, but is ", list);
  require(list[axis] > 0, name, " must be positive, but is ", list);
  return list[axis];
}

WindowAxis sliding_axis(const Attrs& attrs, const Shape& input, int axis, std::int64_t size) {
  const bool same = choice_attr(attrs, "padding", {"SAME", "VALID"}) == "SAME";
  return slide(
      {.input = input[axis],
       .size = size,
       .stride = window_value(attrs, "strides", input.rank(), axis),
       .dilation = attrs.has("rates") ? window_value(attrs, "rates", input.rank(), axis) : 1},
      same ? Padding::kSame : Padding::kValid);
}

const char* padding_name(Padding padding) { return padding == Padding::kSame ? "SAME" : "VALID"; }

Attrs sliding_attrs(const ops::SlidingWindowOptions& options) {
  return {{"strides", window_list(options.strides, DataFormat::kNHWC)},
          {"rates", window_list(options.rates, DataFormat::kNHWC)},
          {"padding", padding_name(options.padding)}};
}

}  // namespace kiln
