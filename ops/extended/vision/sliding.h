// The windows of the patch and morphology ops. Their attributes list a value for each axis of an
// NHWC image or an NDHWC volume, and call the dilations "rates".
#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/ops/vision.h"
#include "ops/common/window.h"
#include "runtime/op/attrs.h"

namespace kiln {

// Element `axis` of the attribute `name`, which has `rank` elements and begins and ends with 1.
std::int64_t window_value(const Attrs& attrs, std::string_view name, int rank, int axis);

// A window of `size` along that axis of `input`. Reads "strides", "padding" and any "rates".
WindowAxis sliding_axis(const Attrs& attrs, const Shape& input, int axis, std::int64_t size);

// The input that element `k` of the window reads for that output; -1 if it is padding.
inline std::int64_t input_under(const WindowAxis& axis, std::int64_t output, std::int64_t k) {
  const std::int64_t index = (output * axis.stride) - axis.pad_before + (k * axis.dilation);
  return index >= 0 && index < axis.input ? index : -1;
}

// For builders.
const char* padding_name(Padding padding);
Attrs sliding_attrs(const ops::SlidingWindowOptions& options);

}  // namespace kiln
