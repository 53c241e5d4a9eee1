// Conv: a convolution over two or three directions, with any number of batch dimensions. It expands
// into a Conv2D or a Conv3D.
#include <string>
#include <vector>

#include "ops/autodiff/refuse_gradient.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/attr_choice.h"
#include "ops/common/cost_rules.h"
#include "ops/common/window.h"
#include "ops/extended/common/expansion.h"
#include "ops/nn/conv_kernel.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

struct ConvND {
  bool channels_first = false;
  Shape batch;
  Shape image;   // One batch dimension, the directions and the channels, in the op's order.
  Shape output;  // Likewise.
  std::vector<std::int64_t> dilations;
  std::vector<std::int64_t> pads;  // Two for each dimension of `image`.
};

ConvND conv_nd_of(const Attrs& attrs, const Shape& input, const Shape& filter_shape) {
  ConvND conv;
  conv.channels_first =
      choice_attr(attrs, "data_format", {"CHANNELS_FIRST", "CHANNELS_LAST"}) == "CHANNELS_FIRST";
  const std::string& padding = choice_attr(attrs, "padding", {"SAME", "VALID", "EXPLICIT"});
  const std::vector<std::int64_t>& strides = attrs.get_ints("strides");
  require(strides.size() == 4 || strides.size() == 5,
          "The input must have 2 or 3 spatial dimensions, but strides is ", strides);
  const int rank = static_cast<int>(strides.size());
  const std::int64_t batch_dims = attrs.get_int("batch_dims");
  require(batch_dims >= 0 && batch_dims <= kMaxRank + 1 - rank, "batch_dims cannot be ",
          batch_dims);
  const int batch_rank = static_cast<int>(batch_dims);
  const Shape whole = with_rank(input, batch_rank + rank - 1, "the input");
  const Shape filter = with_rank(filter_shape, rank, "the filter");
  conv.batch = sub_shape(whole, 0, batch_rank);
  conv.image = concat_shapes({product_of_dims(whole, 0, batch_rank)},
                             sub_shape(whole, batch_rank, whole.rank()));

  conv.dilations = attrs.get_ints("dilations");
  if (conv.dilations.empty()) conv.dilations.assign(rank, 1);
  conv.pads = attrs.get_ints("explicit_paddings");
  require(std::ssize(conv.dilations) == rank, "dilations must have ", rank, " values");
  require(std::ssize(conv.pads) == (padding == "EXPLICIT" ? 2 * rank : 0), "padding ", padding,
          " cannot have the explicit_paddings ", conv.pads);
  conv.pads.resize(2 * strides.size());

  const int channel_axis = conv.channels_first ? 1 : rank - 1;
  const std::int64_t channels = conv.image[channel_axis];
  const std::int64_t groups = attrs.get_int("groups");
  require(groups > 0, "groups must be positive, but is ", groups);
  merge_dims(channels, multiply_dims(groups, filter[-2]),
             "the channels of the input, and those that the filter takes in all groups");
  check_conv_groups(channels, filter);
  conv.output = conv.image;
  conv.output.set(channel_axis, filter[-1]);
  for (int axis = 0, direction = 0; axis < rank; ++axis) {
    const WindowAxis window = {.input = conv.image[axis],
                               .size = filter[direction],
                               .stride = strides[axis],
                               .dilation = conv.dilations[axis],
                               .pad_before = conv.pads[2 * axis],
                               .pad_after = conv.pads[(2 * axis) + 1]};
    if (axis == 0 || axis == channel_axis) {
      require_implemented(window.stride == 1 && window.dilation == 1 && window.pad_before == 0 &&
                              window.pad_after == 0,
                          "the batch and the channels take no stride, dilation or padding");
      continue;
    }
    conv.output.set(axis,
                    slide(window, padding == "SAME" ? Padding::kSame : Padding::kValid).output);
    ++direction;
  }
  return conv;
}

void infer_conv_nd(InferContext& context) {
  const ConvND conv = conv_nd_of(context.attrs(), context.shape(0), context.shape(1));
  context.add_output(context.dtype(0),
                     concat_shapes(conv.batch, sub_shape(conv.output, 1, conv.output.rank())));
}

double conv_nd_cost(const SizedContext& context) {
  const Shape& filter = context.shape(1);
  return kMultiplyAddCost * known_elements(context.output_shape(0)) *
         known_elements(sub_shape(filter, 0, filter.rank() - 1));
}

void expand_conv_nd(Rewriter& rewriter, Instr& instr) {
  Value* filter = instr.inputs[1];
  const ConvND conv = conv_nd_of(*instr.attrs, instr.inputs[0]->shape(), filter->shape());
  const int rank = conv.image.rank();
  const std::string& padding = instr.attrs->get_string("padding");
  Value* image = reshaped(rewriter, instr.inputs[0], conv.image);
  if (padding == "EXPLICIT") {
    image = rewriter.add("Pad", {image, reshaped(rewriter, rewriter.ints(conv.pads), {rank, 2})});
  }
  Attrs attrs = {{"strides", instr.attrs->get_ints("strides")},
                 {"dilations", conv.dilations},
                 {"padding", padding == "SAME" ? "SAME" : "VALID"}};
  if (conv.channels_first) attrs.set("data_format", rank == 4 ? "NCHW" : "NCDHW");
  // Conv3D takes no integers, but float64 holds their sums exactly.
  const DType dtype = image->dtype();
  const DType computed = rank == 5 && !is_floating(dtype) ? DType::kFloat64 : dtype;
  const auto cast = [&](Value* value, DType to) {
    return value->dtype() == to ? value : rewriter.add("Cast", {value}, {{"DstT", to}});
  };
  Value* result = rewriter.add(rank == 4 ? "Conv2D" : "Conv3D",
                               {cast(image, computed), cast(filter, computed)}, attrs);
  replace_outputs(rewriter, instr, {cast(result, dtype)});
}

}  // namespace

void register_conv_nd_op(OpRegistry& registry) {
  const Param tensor = input("T", kConvolvedDTypes);
  registry.add({.name = "Conv",
                .inputs = {tensor, tensor},
                .attrs = {"strides", "padding", "explicit_paddings", "data_format", "dilations",
                          "batch_dims", "groups"},
                .defaults = {{"explicit_paddings", std::vector<std::int64_t>()},
                             {"data_format", "CHANNELS_LAST"},
                             {"dilations", std::vector<std::int64_t>()},
                             {"batch_dims", 1},
                             {"groups", 1}},
                .infer = infer_conv_nd,
                .cost = conv_nd_cost,
                .gradient = refuse_gradient,
                .rewrites = {.expand = expand_conv_nd}});
}

}  // namespace kiln
