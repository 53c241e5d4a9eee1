#include "ops/extended/volumes/volume_window.h"

#include "ops/common/attr_choice.h"
#include "ops/extended/common/expansion.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {

VolumeFormat volume_format_of(const Attrs& attrs) {
  if (!attrs.has("data_format")) return VolumeFormat::kNDHWC;
  const std::string& name = choice_attr(attrs, "data_format", {"NDHWC", "NCDHW"});
  return name == "NDHWC" ? VolumeFormat::kNDHWC : VolumeFormat::kNCDHW;
}

Shape to_ndhwc(const Shape& shape, VolumeFormat format, std::string_view what) {
  const Shape s = with_rank(shape, 5, what);
  return format == VolumeFormat::kNDHWC ? s : Shape{s[0], s[2], s[3], s[4], s[1]};
}

Shape from_ndhwc(const Shape& shape, VolumeFormat format) {
  if (format == VolumeFormat::kNDHWC) return shape;
  return {shape[0], shape[4], shape[1], shape[2], shape[3]};
}

Size3D volume_size_attr(const Attrs& attrs, std::string_view name) {
  const std::vector<std::int64_t>& list = attrs.get_ints(name);
  require(list.size() == 5, name, " must have 5 values, but is ", list);
  const bool channels_last = volume_format_of(attrs) == VolumeFormat::kNDHWC;
  require_implemented(list[0] == 1 && list[channels_last ? 4 : 1] == 1, name,
                      " must be 1 for the batch and the channels, but is ", list);
  for (const std::int64_t size : list) require(size > 0, name, " must be positive, but is ", list);
  const int first = channels_last ? 1 : 2;
  return {list[first], list[first + 1], list[first + 2]};
}

std::vector<std::int64_t> volume_list(Size3D size, VolumeFormat format) {
  if (format == VolumeFormat::kNDHWC) return {1, size.depth, size.height, size.width, 1};
  return {1, 1, size.depth, size.height, size.width};
}

VolumeWindow volume_window_of(const Attrs& attrs, const Shape& volume, Size3D size) {
  const bool same = choice_attr(attrs, "padding", {"SAME", "VALID"}) == "SAME";
  const Size3D strides = volume_size_attr(attrs, "strides");
  const Size3D dilations = attrs.has("dilations") ? volume_size_attr(attrs, "dilations") : 1;
  const auto along = [&](int axis, std::int64_t Size3D::* direction) {
    return slide({.input = volume[axis],
                  .size = size.*direction,
                  .stride = strides.*direction,
                  .dilation = dilations.*direction},
                 same ? Padding::kSame : Padding::kValid);
  };
  return {along(1, &Size3D::depth), along(2, &Size3D::height), along(3, &Size3D::width)};
}

Attrs volume_window_attrs(Size3D strides, Padding padding, VolumeFormat format) {
  return {{"strides", volume_list(strides, format)},
          {"padding", padding == Padding::kSame ? "SAME" : "VALID"},
          {"data_format", format == VolumeFormat::kNDHWC ? "NDHWC" : "NCDHW"}};
}

bool expand_ncdhw(Rewriter& rewriter, Instr& instr, const FormatInputs& inputs) {
  if (volume_format_of(*instr.attrs) == VolumeFormat::kNDHWC) return false;
  Attrs attrs = *instr.attrs;
  attrs.set("data_format", "NDHWC");
  for (const char* name : {"ksize", "strides", "dilations"}) {
    if (attrs.has(name)) attrs.set(name, volume_list(volume_size_attr(*instr.attrs, name)));
  }
  std::vector<Value*> operands = instr.inputs;
  for (const int index : inputs.images) {
    operands[index] = with_axis_moved(rewriter, operands[index], 1, 4);
  }
  for (const int index : inputs.lists) {
    const Tensor* list = operands[index]->constant();
    require(list != nullptr, "input ", index, " must be known when the op is planned");
    const Shape sizes = to_ndhwc(Shape(to_ints(*list)), VolumeFormat::kNCDHW, "a list of sizes");
    operands[index] = rewriter.ints({sizes.begin(), sizes.end()});
  }
  Value* result = rewriter.add(instr.op->name, operands, attrs);
  rewriter.replace(instr.outputs[0],
                   inputs.image_output ? with_axis_moved(rewriter, result, 4, 1) : result);
  return true;
}

}  // namespace kiln
