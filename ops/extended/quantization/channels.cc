#include "ops/extended/quantization/channels.h"

#include <algorithm>

#include "ops/extended/quantization/codes.h"

namespace kiln {

std::int64_t channel_axis(const Attrs& attrs) {
  const std::int64_t axis = attrs.has("axis") ? attrs.get_int("axis") : kNoChannelAxis;
  require(axis >= kNoChannelAxis, "axis should be at least -1, got ", axis);
  return axis;
}

bool has_narrow_range(const Attrs& attrs) {
  return attrs.has("narrow_range") && attrs.get_bool("narrow_range");
}

Attrs& set_channel_attrs(Attrs& attrs, std::int64_t axis, bool narrow_range) {
  if (axis != kNoChannelAxis) attrs.set("axis", axis);
  if (narrow_range) attrs.set("narrow_range", true);
  return attrs;
}

Shape check_channel_ranges(const OpContext& context, const Shape& shape, std::int64_t axis,
                           int first) {
  if (axis == kNoChannelAxis) {
    check_range_inputs(context, first, 2);
    return {};
  }
  Shape bounds = {shape.has_rank() ? shape[normalize_axis(axis, shape.rank())] : kAny};
  for (const int index : {first, first + 1}) {
    bounds = merge_shapes(bounds, context.shape(index), "the shapes of the channels and the range");
  }
  return bounds;
}

ChannelLayout::ChannelLayout(const Shape& shape, std::int64_t axis)
    : elements_(shape.num_elements()), count_(1), stretch_(elements_) {
  if (axis == kNoChannelAxis) return;
  const int index = normalize_axis(axis, shape.rank());
  count_ = shape[index];
  stretch_ = product_of_dims(shape, index + 1, shape.rank());
}

void ChannelLayout::visit(std::int64_t begin, std::int64_t end, Body body) const {
  while (begin < end) {
    const std::int64_t stretch = begin / stretch_;
    const std::int64_t stop = std::min(end, (stretch + 1) * stretch_);
    body(begin, stop, stretch % count_);
    begin = stop;
  }
}

void ChannelLayout::for_each_stretch_in_parallel(const RunContext& run, Body body) const {
  constexpr double kCyclesPerElement = 4;
  run.parallel_ranges(
      elements_, kCyclesPerElement,
      [&](std::int64_t begin, std::int64_t end, int /*worker*/) { visit(begin, end, body); });
}

}  // namespace kiln
