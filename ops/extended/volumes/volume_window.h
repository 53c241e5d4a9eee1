// A window that slides over a volume, and the attributes that describe one. This is
// ops/common/window.h with a third direction: a volume is a stack of planes, each an image.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "kiln/ops/volumes.h"
#include "ops/common/window.h"

namespace kiln {

using ops::Size3D;
using ops::VolumeFormat;

struct VolumeWindow {
  WindowAxis planes;
  WindowAxis rows;
  WindowAxis columns;

  // The NDHWC shape of the result.
  Shape output(std::int64_t batch, std::int64_t channels) const {
    return {batch, planes.output, rows.output, columns.output, channels};
  }
};

// The attribute "data_format"; NDHWC without one.
VolumeFormat volume_format_of(const Attrs& attrs);

// `shape`, of rank 5 or unknown rank, in NDHWC order. `what` names it: "the input".
Shape to_ndhwc(const Shape& shape, VolumeFormat format, std::string_view what);
Shape from_ndhwc(const Shape& shape, VolumeFormat format);

// The three directions of "ksize", "strides" or "dilations".
Size3D volume_size_attr(const Attrs& attrs, std::string_view name);
// The inverse: {1, depth, height, width, 1} in the format's order.
std::vector<std::int64_t> volume_list(Size3D size, VolumeFormat format = VolumeFormat::kNDHWC);

// A window of `size` over an NDHWC shape. Reads "strides" and "padding", and "dilations" and
// "data_format" if they are there.
VolumeWindow volume_window_of(const Attrs& attrs, const Shape& volume, Size3D size);

// For builders: "strides", "padding" and "data_format".
Attrs volume_window_attrs(Size3D strides, Padding padding, VolumeFormat format);

// For `expand`: replaces an NCDHW op with the same op in NDHWC between transposes, and says whether
// it did. See expand_nchw().
bool expand_ncdhw(Rewriter& rewriter, Instr& instr, const FormatInputs& inputs);

}  // namespace kiln
