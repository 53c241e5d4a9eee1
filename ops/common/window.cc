#include "ops/common/window.h"

#include <algorithm>
#include <limits>
#include <string>

#include "ops/common/attr_choice.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// The limit on sizes, strides, dilations and paddings, which TensorFlow keeps in 32 bits too. Under
// it, a window's extent cannot overflow.
constexpr std::int64_t kMaxWindowValue = std::numeric_limits<std::int32_t>::max();

void require_positive_int32(std::int64_t value, std::string_view what) {
  require(value >= 1 && value <= kMaxWindowValue, what, " must be between 1 and ", kMaxWindowValue,
          ", but is ", value);
}

// The height and width of a list that must leave the batch and the channels alone.
Size2D spatial_list(const Attrs& attrs, std::string_view name, DataFormat format) {
  const std::vector<std::int64_t>& given = attrs.get_ints(name);
  require(given.size() == 4, name, " must have 4 values, but is ", given);
  const std::vector<std::int64_t> list = to_nhwc(given, format, name);
  require_implemented(list[0] == 1 && list[3] == 1, name,
                      " must be 1 for the batch and the channels, but is ", given);
  return {list[1], list[2]};
}

// EXPLICIT is kValid over a padded image.
Padding padding_of(const Attrs& attrs) {
  const std::string& name = choice_attr(attrs, "padding", {"SAME", "VALID", "EXPLICIT"});
  return name == "SAME" ? Padding::kSame : Padding::kValid;
}

ExplicitPadding explicit_paddings_of(const Attrs& attrs, DataFormat format) {
  const bool given = attrs.has("explicit_paddings") && !attrs.get_ints("explicit_paddings").empty();
  if (attrs.get_string("padding") != "EXPLICIT") {
    require(!given, "explicit_paddings must be empty unless the padding is EXPLICIT");
    return {};
  }
  require(given && attrs.get_ints("explicit_paddings").size() == 8,
          "EXPLICIT padding needs 8 explicit_paddings");
  const std::vector<std::int64_t> pads =
      to_nhwc(attrs.get_ints("explicit_paddings"), format, "explicit_paddings");
  require(pads[0] == 0 && pads[1] == 0 && pads[6] == 0 && pads[7] == 0,
          "explicit_paddings must be 0 for the batch and the channels");
  return {.top = pads[2], .bottom = pads[3], .left = pads[4], .right = pads[5]};
}

void pad_to_same(WindowAxis& axis, std::int64_t extent) {
  axis.output = axis.pad_before = axis.pad_after = kAny;
  if (axis.input == kAny) return;
  axis.output = divide_up(axis.input, axis.stride);
  if (extent == kAny) return;
  const std::int64_t left_over = axis.input - ((axis.output - 1) * axis.stride);
  const std::int64_t padding = std::max<std::int64_t>(extent - left_over, 0);
  axis.pad_before = padding / 2;
  axis.pad_after = padding - axis.pad_before;
}

}  // namespace

WindowAxis slide(WindowAxis axis, Padding padding) {
  require_positive_int32(axis.stride, "a stride");
  require_positive_int32(axis.dilation, "a dilation");
  if (axis.size != kAny) require_positive_int32(axis.size, "the window's size");
  const std::int64_t extent = axis.size == kAny ? kAny : ((axis.size - 1) * axis.dilation) + 1;
  if (padding == Padding::kSame) {
    pad_to_same(axis, extent);
    return axis;
  }
  for (const std::int64_t pad : {axis.pad_before, axis.pad_after}) {
    require(pad >= 0 && pad <= kMaxWindowValue, "a padding must be between 0 and ", kMaxWindowValue,
            ", but is ", pad);
  }
  axis.output = kAny;
  if (axis.input == kAny || extent == kAny) return axis;
  const std::int64_t padded = add_dims(axis.input, axis.pad_before + axis.pad_after);
  // As in TensorFlow's kernels, a window that is a little too large gives an empty output.
  const std::int64_t room = padded - extent;
  require(room > -2 * axis.stride, "Computed output size would be negative: a window of ", extent,
          " does not fit in ", padded);
  axis.output = room < 0 ? 0 : (room / axis.stride) + 1;
  return axis;
}

Window window_of(const Attrs& attrs, const Shape& image, Size2D size) {
  const DataFormat format = data_format_of(attrs);
  const Padding padding = padding_of(attrs);
  const Size2D strides = spatial_list(attrs, "strides", format);
  const Size2D dilations = attrs.has("dilations") ? spatial_list(attrs, "dilations", format) : 1;
  const ExplicitPadding pads = explicit_paddings_of(attrs, format);
  return {.rows = slide({.input = image[1],
                         .size = size.height,
                         .stride = strides.height,
                         .dilation = dilations.height,
                         .pad_before = pads.top,
                         .pad_after = pads.bottom},
                        padding),
          .columns = slide({.input = image[2],
                            .size = size.width,
                            .stride = strides.width,
                            .dilation = dilations.width,
                            .pad_before = pads.left,
                            .pad_after = pads.right},
                           padding)};
}

Attrs window_attrs(Size2D strides, Padding padding, DataFormat format,
                   const std::optional<ExplicitPadding>& paddings) {
  Attrs attrs{{"strides", window_list(strides, format)}, {"data_format", data_format_name(format)}};
  if (!paddings) {
    attrs.set("padding", padding == Padding::kSame ? "SAME" : "VALID");
    return attrs;
  }
  const auto [top, bottom, left, right] = *paddings;
  attrs.set("padding", "EXPLICIT");
  attrs.set("explicit_paddings",
            format == DataFormat::kNHWC
                ? std::vector<std::int64_t>{0, 0, top, bottom, left, right, 0, 0}
                : std::vector<std::int64_t>{0, 0, 0, 0, top, bottom, left, right});
  return attrs;
}

std::vector<std::int64_t> window_list(Size2D size, DataFormat format) {
  if (format == DataFormat::kNHWC) return {1, size.height, size.width, 1};
  return {1, 1, size.height, size.width};
}

bool expand_nchw(Rewriter& rewriter, Instr& instr, const FormatInputs& inputs) {
  rewriter.follows_sizes();
  if (data_format_of(*instr.attrs) == DataFormat::kNHWC) return false;
  Attrs attrs = *instr.attrs;
  attrs.set("data_format", "NHWC");
  for (const char* name : {"ksize", "strides", "dilations", "explicit_paddings"}) {
    if (attrs.has(name) && !attrs.get_ints(name).empty()) {
      attrs.set(name, to_nhwc(attrs.get_ints(name), DataFormat::kNCHW, name));
    }
  }
  std::vector<Value*> operands = instr.inputs;
  for (const int index : inputs.images) {
    operands[index] = rewriter.add("Transpose", {operands[index], rewriter.ints({0, 2, 3, 1})});
  }
  for (const int index : inputs.lists) {
    const Tensor* list = rewriter.fixed_constant(operands[index]);
    require(list != nullptr, "input ", index, " must be known when the op is planned");
    operands[index] = rewriter.ints(to_nhwc(to_ints(*list), DataFormat::kNCHW, "a list of sizes"));
  }
  std::vector<Value*> results = rewriter.add_outputs(instr.op->name, operands, attrs);
  if (inputs.image_output) {
    results[0] = rewriter.add("Transpose", {results[0], rewriter.ints({0, 3, 1, 2})});
  }
  const std::vector<Value*> outputs = instr.outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) rewriter.replace(outputs[i], results[i]);
  return true;
}

}  // namespace kiln
