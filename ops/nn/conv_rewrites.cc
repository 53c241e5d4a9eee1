#include "ops/nn/conv_rewrites.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/common/window.h"
#include "runtime/plan/rewriter.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

using Ints = std::vector<std::int64_t>;

// An op's input that is a constant of `count` small integers, none negative. Else empty.
Ints small_ints(Rewriter& rewriter, const Instr& instr, int index, std::int64_t count) {
  constexpr std::int64_t kSmall = std::int64_t{1} << 20;
  const Tensor* constant = rewriter.fixed_constant(instr.inputs[index]);
  if (constant == nullptr || constant->shape().num_elements() != count) return {};
  const Ints values = to_ints(*constant);
  const auto is_small = [](std::int64_t value) { return value >= 0 && value < kSmall; };
  return std::ranges::all_of(values, is_small) ? values : Ints();
}

Value* add_padded(Rewriter& rewriter, const Instr& conv, Value* image, Attrs attrs,
                  const ExplicitPadding& pads) {
  attrs.set("padding", "EXPLICIT");
  attrs.set("explicit_paddings", Ints{0, 0, pads.top, pads.bottom, pads.left, pads.right, 0, 0});
  return rewriter.add(conv.op->name, {image, conv.inputs[1]}, attrs);
}

// conv(Pad(x)) becomes a convolution of x with explicit padding, if only the pixels are padded.
bool absorb_pad(Rewriter& rewriter, Instr& conv) {
  const Instr* pad = conv.inputs[0]->made_by("Pad");
  const Ints pads = pad != nullptr ? small_ints(rewriter, *pad, 1, 8) : Ints();
  if (pads.empty() || pads[0] + pads[1] + pads[6] + pads[7] != 0) return false;
  rewriter.replace(conv.outputs[0], add_padded(rewriter, conv, pad->inputs[0], *conv.attrs,
                                               {pads[2], pads[3], pads[4], pads[5]}));
  return true;
}

// TensorFlow writes a dilated convolution as BatchToSpaceND(conv(SpaceToBatchND(x))). The block's
// size is the dilation.
bool restore_dilation(Rewriter& rewriter, Instr& conv) {
  const Instr* split = conv.inputs[0]->made_by("SpaceToBatchND");
  const Instr* join = rewriter.sole_consumer(conv.outputs[0]);
  const Ints ones = window_list(1, DataFormat::kNHWC);
  if (split == nullptr || join == nullptr || !join->is("BatchToSpaceND") ||
      conv.attrs->get_ints("strides") != ones || conv.attrs->get_ints("dilations") != ones ||
      conv.outputs[0]->shape().num_elements() == 0) {
    return false;
  }
  const Ints block = small_ints(rewriter, *split, 1, 2);
  Ints pads = small_ints(rewriter, *split, 2, 4);
  const Ints crops = small_ints(rewriter, *join, 2, 4);
  if (block.empty() || pads.empty() || crops.empty() ||
      small_ints(rewriter, *join, 1, 2) != block) {
    return false;
  }
  // To crop the result is to pad the input less.
  for (std::size_t i = 0; i < pads.size(); ++i) pads[i] -= crops[i];
  if (std::ranges::min(pads) < 0) return false;
  Attrs attrs = *conv.attrs;
  attrs.set("dilations", window_list({block[0], block[1]}, DataFormat::kNHWC));
  rewriter.replace(join->outputs[0], add_padded(rewriter, conv, split->inputs[0], attrs,
                                                {pads[0], pads[1], pads[2], pads[3]}));
  return true;
}

// The depthwise kernel's vectors run along the channels, so it needs one input channel for each
// output channel. With a multiplier of 2, the channels `a b` are first repeated to `a a b b`.
void repeat_channels(Rewriter& rewriter, Instr& conv) {
  constexpr std::int64_t kFillsVectors = 8;
  const Shape image = conv.inputs[0]->shape();
  const Shape filter = conv.inputs[1]->shape();
  const std::int64_t multiplier = filter[3];
  if (conv.inputs[1]->open) rewriter.depends_on_sizes();
  if (multiplier <= 1 || multiplier >= kFillsVectors || filter[2] <= 1) return;
  rewriter.depends_on_sizes();
  const auto reshape = [&](Value* value, const Ints& shape) {
    return rewriter.add("Reshape", {value, rewriter.ints(shape)});
  };
  const std::int64_t channels = conv.outputs[0]->shape()[3];
  Value* column = reshape(conv.inputs[0], {image.num_elements(), 1});
  Value* repeated = rewriter.add("Tile", {column, rewriter.ints({1, multiplier})});
  rewriter.replace(conv.outputs[0],
                   rewriter.add(conv.op->name,
                                {reshape(repeated, {image[0], image[1], image[2], channels}),
                                 reshape(conv.inputs[1], {filter[0], filter[1], channels, 1})},
                                *conv.attrs));
}

}  // namespace

void simplify_convolution(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (data_format_of(*instr.attrs) != DataFormat::kNHWC) return;
  const bool unpadded = instr.attrs->get_string("padding") == "VALID";
  if (unpadded && (absorb_pad(rewriter, instr) || restore_dilation(rewriter, instr))) return;
  if (instr.is("DepthwiseConv2dNative")) repeat_channels(rewriter, instr);
}

}  // namespace kiln
