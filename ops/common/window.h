// The geometry of a sliding window, and the attributes that describe one. Convolutions and pooling
// share it. Sizes may be kAny; what cannot fit throws InvalidArgumentError.
//
// A window of size 3 and stride 2 over 6 inputs gives 2 outputs under VALID. Under SAME it gives 3,
// with no padding before and one element after.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kiln/ops/window.h"
#include "ops/common/data_format.h"
#include "runtime/op/attrs.h"

namespace kiln {

using ops::ExplicitPadding;
using ops::Padding;
using ops::Size2D;

class Rewriter;
struct Instr;
struct Value;

// A window along one axis. Output i reads the inputs i * stride - pad_before + k * dilation, for k
// in [0, size).
struct WindowAxis {
  std::int64_t input = 0;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad_before = 0;
  std::int64_t pad_after = 0;
  std::int64_t output = 0;
};

struct Window {
  WindowAxis rows;
  WindowAxis columns;
};

// Fills in `output`, and for kSame the pads; kValid keeps those given. What depends on an unknown
// size is kAny.
WindowAxis slide(WindowAxis axis, Padding padding);

// A window of `size` over `image`, an NHWC shape of rank 4. Reads "strides" and "padding", and
// "dilations", "explicit_paddings" and "data_format" if they are there.
Window window_of(const Attrs& attrs, const Shape& image, Size2D size);

// For builders: "strides", "padding" and "data_format", and "explicit_paddings" if there are any.
Attrs window_attrs(Size2D strides, Padding padding, DataFormat format,
                   const std::optional<ExplicitPadding>& paddings = {});
// {1, height, width, 1} in the format's order, for "ksize" or "dilations".
std::vector<std::int64_t> window_list(Size2D size, DataFormat format);

// Which inputs of an op follow its data format.
struct FormatInputs {
  std::vector<int> images{};  // Tensors of rank 4.
  std::vector<int> lists{};   // Integer vectors of four sizes, known at plan time.
  bool image_output = true;   // Whether output 0 is an image. Other outputs never are.
};

// For `expand`: replaces an NCHW op with the same op in NHWC between transposes, and says whether
// it did. Reorders "ksize", "strides", "dilations" and "explicit_paddings".
bool expand_nchw(Rewriter& rewriter, Instr& instr, const FormatInputs& inputs);

}  // namespace kiln
