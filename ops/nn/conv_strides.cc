#include "ops/nn/conv_strides.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "ops/common/window.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// How many ops back the strides may move.
constexpr int kFurthestMove = 12;

Size2D size_attr(const Instr& instr, const char* name) {
  const std::vector<std::int64_t> list = instr.attrs->get_ints(name);
  return {list[1], list[2]};
}

bool is_one(Size2D size) { return size.height == 1 && size.width == 1; }

bool is_plain_conv(const Instr& instr) {
  return (instr.is("Conv2D") || instr.is("DepthwiseConv2dNative")) && is_open_to_rewrites(instr) &&
         data_format_of(*instr.attrs) == DataFormat::kNHWC && !instr.inputs[1]->open &&
         is_one(size_attr(instr, "dilations"));
}

bool reads_single_pixels(const Instr& conv) {
  const Shape& filter = conv.inputs[1]->shape();
  return is_one({filter[0], filter[1]}) && conv.attrs->get_string("padding") != "EXPLICIT";
}

Value* add_with_strides(Rewriter& rewriter, const Instr& conv, Value* image, Size2D strides) {
  Attrs attrs = *conv.attrs;
  attrs.set("strides", window_list(strides, DataFormat::kNHWC));
  // With other strides, "SAME" would pad differently.
  if (attrs.get_string("padding") == "SAME" && !reads_single_pixels(conv)) {
    const std::int64_t rows = conv.inputs[1]->shape()[0] - 1;
    const std::int64_t columns = conv.inputs[1]->shape()[1] - 1;
    attrs.set("padding", "EXPLICIT");
    attrs.set("explicit_paddings",
              std::vector<std::int64_t>{0, 0, rows / 2, rows - (rows / 2), columns / 2,
                                        columns - (columns / 2), 0, 0});
  }
  return rewriter.add(conv.op->name, {image, conv.inputs[1]}, attrs);
}

bool is_same_for_all_pixels(const Value* value) {
  const Shape& shape = value->shape();
  return (shape.rank() < 2 || shape[-2] == 1) && (shape.rank() < 3 || shape[-3] == 1);
}

// Whether each pixel of its result comes from the same pixel of its inputs, and cannot fail.
bool works_by_pixel(const Instr& instr) {
  const auto fits = [&](const Value* input) {
    return input->dtype() == DType::kFloat32 &&
           (is_same_for_all_pixels(input) || input->shape() == instr.outputs[0]->shape());
  };
  return instr.op->traits.elementwise && !instr.op->traits.stateful && is_open_to_rewrites(instr) &&
         std::ranges::all_of(instr.inputs, fits);
}

bool is_unstrided_conv(const Instr& instr) {
  return is_plain_conv(instr) && is_one(size_attr(instr, "strides"));
}

// Whether a convolution would have less to do if only some pixels of `image` were made.
bool saves_products(const Value* image, int moves) {
  const Instr* maker = image->producer;
  if (maker == nullptr || moves == 0) return false;
  if (is_unstrided_conv(*maker)) return true;
  return works_by_pixel(*maker) && std::ranges::any_of(maker->inputs, [&](const Value* input) {
           return input->uses == 1 && !is_same_for_all_pixels(input) &&
                  saves_products(input, moves - 1);
         });
}

Value* select_pixels(Rewriter& rewriter, Value* image, Size2D strides) {
  constexpr int kAllAxes = 0b1111;
  Value* unread = rewriter.ints({0, 0, 0, 0});
  return rewriter.add(
      "StridedSlice",
      {image, unread, unread, rewriter.ints(window_list(strides, DataFormat::kNHWC))},
      {{"begin_mask", kAllAxes}, {"end_mask", kAllAxes}});
}

// Makes only the pixels of `image` that `strides` select. saves_products() has agreed.
Value* make_fewer_pixels(Rewriter& rewriter, const Value* image, Size2D strides, int moves) {
  const Instr& maker = *image->producer;
  const auto can_skip = [&](const Value* input) {
    return input->uses == 1 && saves_products(input, moves - 1);
  };
  if (is_unstrided_conv(maker)) {
    Value* input = maker.inputs[0];
    if (!reads_single_pixels(maker) || !can_skip(input)) {
      return add_with_strides(rewriter, maker, input, strides);
    }
    return add_with_strides(rewriter, maker, make_fewer_pixels(rewriter, input, strides, moves - 1),
                            1);
  }
  std::vector<Value*> inputs = maker.inputs;
  for (Value*& input : inputs) {
    if (is_same_for_all_pixels(input)) continue;
    input = can_skip(input) ? make_fewer_pixels(rewriter, input, strides, moves - 1)
                            : select_pixels(rewriter, input, strides);
  }
  return rewriter.add(maker.op->name, inputs, *maker.attrs);
}

// Whether it multiplies all pixels of its first input by the same values, or adds those to them.
bool scales_or_shifts(const Instr& instr) {
  return (instr.is("Mul") || instr.is("Add") || instr.is("AddV2") || instr.is("BiasAdd")) &&
         is_open_to_rewrites(instr) && is_same_for_all_pixels(instr.inputs[1]) &&
         instr.inputs[0]->shape() == instr.outputs[0]->shape();
}

}  // namespace

void move_strides_earlier(Rewriter& rewriter, Instr& conv) {
  rewriter.follows_sizes();
  if (!rewriter.optimizations().fuse_convolutions || !is_plain_conv(conv)) return;
  const Value* image = conv.inputs[0];
  const Size2D strides = size_attr(conv, "strides");
  // Skipping only half of the pixels gains less than Winograd's method, which strides rule out.
  if (std::min(strides.height, strides.width) < 2 || !reads_single_pixels(conv) ||
      !saves_products(image, kFurthestMove)) {
    return;
  }
  const std::vector<Instr*> readers = rewriter.consumers(image);
  const auto reads_the_same = [&](const Instr* reader) {
    return is_plain_conv(*reader) && reader->inputs[1] != image && reads_single_pixels(*reader) &&
           reader->attrs->get_ints("strides") == conv.attrs->get_ints("strides");
  };
  if (std::cmp_not_equal(readers.size(), image->uses) ||
      !std::ranges::all_of(readers, reads_the_same))
    return;
  Value* fewer = make_fewer_pixels(rewriter, image, strides, kFurthestMove);
  for (const Instr* reader : readers) {
    rewriter.replace(reader->outputs[0], add_with_strides(rewriter, *reader, fewer, 1));
  }
}

void move_average_earlier(Rewriter& rewriter, Instr& pool) {
  rewriter.follows_sizes();
  if (!rewriter.optimizations().fuse_convolutions || is_one(size_attr(pool, "strides"))) return;
  std::vector<const Instr*> steps;  // Between the convolution and the pool.
  const Value* image = pool.inputs[0];
  while (image->uses == 1 && image->producer != nullptr && scales_or_shifts(*image->producer) &&
         std::ssize(steps) < kFurthestMove) {
    steps.insert(steps.begin(), image->producer);
    image = image->producer->inputs[0];
  }
  const Instr* conv = image->uses == 1 ? image->made_by("Conv2D") : nullptr;
  if (conv == nullptr || image->dtype() != DType::kFloat32 || !is_unstrided_conv(*conv) ||
      !reads_single_pixels(*conv)) {
    return;
  }
  // With fewer output channels, to pool the wider input could cost more than it saves.
  constexpr std::int64_t kLeastChannels = 16;
  if (conv->inputs[1]->shape()[3] < kLeastChannels) return;
  Value* pooled = rewriter.add("AvgPool", {conv->inputs[0]}, *pool.attrs);
  Value* result = add_with_strides(rewriter, *conv, pooled, 1);
  for (const Instr* step : steps) {
    result = rewriter.add(step->op->name, {result, step->inputs[1]}, *step->attrs);
  }
  rewriter.replace(pool.outputs[0], result);
}

}  // namespace kiln
