// The attribute "data_format", and the order of an image's dimensions under it: NHWC or NCHW.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kiln/ops/window.h"
#include "runtime/op/attrs.h"

namespace kiln {

using ops::DataFormat;

// The attribute "data_format"; NHWC without one.
DataFormat data_format_of(const Attrs& attrs);
const char* data_format_name(DataFormat format);

// `shape`, of rank 4 or unknown rank, in NHWC order. `what` names it: "the input".
Shape to_nhwc(const Shape& shape, DataFormat format, std::string_view what);
Shape from_nhwc(const Shape& shape, DataFormat format);
// One or two values for each of the four dimensions, in NHWC order. `what` names the list.
std::vector<std::int64_t> to_nhwc(const std::vector<std::int64_t>& values, DataFormat format,
                                  std::string_view what);

}  // namespace kiln
