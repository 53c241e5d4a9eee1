// The op has the inputs and attributes of its depthwise convolution, except that input 0 is the
// block's image. Each pointwise convolution adds its other inputs after those, and three
// attributes.
#include "ops/nn/conv_block.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/common/cost_rules.h"
#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "ops/kernels/isa.h"
#include "ops/nn/conv_attr.h"

namespace kiln {
namespace {

// The names of a stage's attributes.
struct StageAttrs {
  const char* conv;
  const char* epilogue;
  const char* shift;  // How much later its inputs come than they did in its own op.
};
constexpr StageAttrs kExpansion = {"expansion", "expansion_epilogue", "expansion_shift"};
constexpr StageAttrs kDepthwise = {kConvAttr, EpilogueSpec::kName, nullptr};
constexpr StageAttrs kProjection = {"projection", "projection_epilogue", "projection_shift"};

kernels::DepthwiseBlockShape block_shape_of(const Attrs& attrs) {
  kernels::DepthwiseBlockShape shape = {conv_spec_of(attrs).shape};
  if (attrs.has(kExpansion.conv)) {
    shape.in_channels = conv_spec_of(attrs, kExpansion.conv).shape.in_channels;
  }
  if (attrs.has(kProjection.conv)) {
    shape.out_channels = conv_spec_of(attrs, kProjection.conv).shape.out_channels;
  }
  return shape;
}

// Finds a stage's filter and epilogue during a run.
class StageBinding {
 public:
  StageBinding(const OpContext& context, const StageAttrs& names) {
    const Attrs& attrs = context.attrs();
    if (!attrs.has(names.conv)) return;
    shift_ = names.shift != nullptr ? static_cast<int>(attrs.get_int(names.shift)) : 0;
    output_.emplace(context, epilogue_of(attrs, names.epilogue),
                    conv_spec_of(attrs, names.conv).shape.out_channels, shift_);
  }

  kernels::BlockStage bind(const RunContext& run, kernels::BoundChain& chain) const {
    if (!output_) return {};
    return {run.input<float>(1 + shift_), output_->bind(run, chain)};
  }

 private:
  int shift_ = 0;
  std::optional<OutputBinding> output_;
};

Kernel prepare_depthwise_block(PrepareContext& context) {
  const kernels::DepthwiseBlock block(block_shape_of(context.attrs()),
                                      kernels::Target::host(context.threads()));
  return [block, scratch = reserve_floats(context, block.scratch_floats()),
          expansion = StageBinding(context, kExpansion),
          depthwise = StageBinding(context, kDepthwise),
          projection = StageBinding(context, kProjection)](RunContext& run) {
    kernels::BoundChain chains[3];
    block.run(run.input<float>(0), expansion.bind(run, chains[0]), depthwise.bind(run, chains[1]),
              projection.bind(run, chains[2]), run.scratch<float>(scratch), RunWorkers(run));
  };
}

double depthwise_block_cost(const SizedContext& context) {
  double cost = 0;
  for (const StageAttrs& names : {kExpansion, kDepthwise, kProjection}) {
    if (!context.attrs().has(names.conv)) continue;
    const kernels::ConvShape shape = conv_spec_of(context.attrs(), names.conv).shape;
    cost += direct_cost(shape) + (epilogue_of(context.attrs(), names.epilogue).cost() *
                                  known_elements({shape.out_pixels(), shape.out_channels}));
  }
  return cost;
}

// A SizeRule. Its shapes are the depthwise convolution's image and output, and its parameters the
// rest of a DepthwiseBlockShape and the threads.
std::int64_t block_pays(std::span<const Shape> shapes, std::span<const std::int64_t> fixed) {
  const auto axis = [&](int dimension, std::int64_t taps, std::int64_t stride) {
    return kernels::ConvAxis{shapes[0][dimension], shapes[1][dimension], taps, stride};
  };
  const std::int64_t channels = shapes[0][3];
  const kernels::DepthwiseBlockShape shape = {
      {shapes[0][0], axis(1, fixed[0], fixed[1]), axis(2, fixed[2], fixed[3]), channels, channels,
       channels},
      fixed[4],
      fixed[5]};
  return kernels::DepthwiseBlock(shape, kernels::Target::host(static_cast<int>(fixed[6]))).pays()
             ? 1
             : 0;
}

bool is_pointwise(const Instr& instr) {
  if (!instr.is("_TiledConv2D")) return false;
  const ConvSpec conv = conv_spec_of(*instr.attrs);
  return !conv.method.backward && conv.shape.pointwise() && conv.shape.groups == 1;
}

// Whether it is a depthwise convolution or a block, and its result is the depthwise one's.
bool ends_in_depthwise(const Instr& instr) {
  if (instr.is("_DepthwiseBlock")) return !instr.attrs->has(kProjection.conv);
  if (!instr.is("_TiledConv2D")) return false;
  const ConvSpec conv = conv_spec_of(*instr.attrs);
  return !conv.method.backward &&
         kernels::DepthwiseBlock::can_run(conv.shape, kernels::active_isa());
}

}  // namespace

void fuse_depthwise_block(Rewriter& rewriter, Instr& instr) {
  // The plan of each convolution is tied to its channels, so those are no open sizes.
  rewriter.follows_sizes();
  const Value* between = instr.inputs[0];
  const Instr* earlier = between->producer;
  if (!rewriter.optimizations().fuse_convolutions || between->uses != 1 || earlier == nullptr ||
      !is_open_to_rewrites(*earlier)) {
    return;
  }
  const bool expands = is_pointwise(*earlier) && ends_in_depthwise(instr);
  if (!expands && !(ends_in_depthwise(*earlier) && is_pointwise(instr))) return;
  if (!epilogue_of(*earlier->attrs).treats_rows_alike() ||
      conv_spec_of(*earlier->attrs).shape.out_channels !=
          conv_spec_of(*instr.attrs).shape.in_channels) {
    return;
  }
  const Instr& depthwise = expands ? instr : *earlier;
  const Instr& pointwise = expands ? *earlier : instr;
  const StageAttrs& names = expands ? kExpansion : kProjection;
  Attrs attrs = *depthwise.attrs;
  attrs.erase("row");
  attrs.set(names.conv, *pointwise.attrs->find(kConvAttr))
      .set(names.epilogue, *pointwise.attrs->find(EpilogueSpec::kName))
      .set(names.shift, depthwise.inputs.size() - 1)
      .set("shape", instr.outputs[0]->shape());
  const auto [conv, in_channels, out_channels] = block_shape_of(attrs);
  if (rewriter.decide(block_pays,
                      {Shape{conv.batch, conv.y.in, conv.x.in, conv.groups},
                       Shape{conv.batch, conv.y.out, conv.x.out, conv.groups}},
                      {conv.y.taps, conv.y.stride, conv.x.taps, conv.x.stride, in_channels,
                       out_channels, rewriter.threads()}) == 0) {
    return;
  }
  std::vector<Value*> inputs = depthwise.inputs;
  inputs[0] = earlier->inputs[0];
  inputs.insert(inputs.end(), pointwise.inputs.begin() + 1, pointwise.inputs.end());
  rewriter.replace(instr.outputs[0], rewriter.add("_DepthwiseBlock", inputs, std::move(attrs)));
}

void register_depthwise_block_op(OpRegistry& registry) {
  registry.add(fused_product_op("_DepthwiseBlock", prepare_depthwise_block, depthwise_block_cost));
}

}  // namespace kiln
