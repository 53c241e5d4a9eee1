#include "ops/nn/conv_parts.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ops/common/concat_parts.h"
#include "ops/common/cost_rules.h"
#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "runtime/op/key.h"

namespace kiln {
namespace {

// A run lists them on the stack.
constexpr std::size_t kMostParts = 128;

// The attribute "image": which of the op's inputs the image is made of, and how.
struct ImageAttr : AttrObject {
  static constexpr const char* kName = "image";

  void append_key(std::string& key) const override {
    kiln::append_key(key, std::ssize(parts));
    for (const int field : {prologue.scale, prologue.bias, static_cast<int>(prologue.activation)}) {
      kiln::append_key(key, field);
    }
  }
  std::size_t bytes() const override { return sizeof(*this) + (parts.size() * sizeof(int)); }
  std::string describe() const override {
    const std::string steps = prologue.cost() > 0 ? "," + prologue.describe() : "";
    return cat("parts:", parts.size(), steps);
  }

  std::vector<int> parts;
  EpilogueSpec prologue;
};

// Walks back from a convolution's input, through ops that only it needs.
class PrologueMatcher {
 public:
  explicit PrologueMatcher(Value* input) : image(input) {}

  void follow() {
    using Activation = kernels::Epilogue::Activation;
    for (const auto& [type, kind] :
         {std::pair("Relu", Activation::kRelu), std::pair("Relu6", Activation::kRelu6)}) {
      if (activation != Activation::kNone || image->uses != 1 || !image->made_by(type)) continue;
      activation = kind;
      image = image->producer->inputs[0];
    }
    for (const char* type : {"AddV2", "Add", "BiasAdd"}) {
      if (bias == nullptr) bias = take_operand(type, /*for_each_image=*/false);
    }
    scale = take_operand("Mul", /*for_each_image=*/true);
  }

  Value* image;
  Value* scale = nullptr;
  Value* bias = nullptr;
  kernels::Epilogue::Activation activation = kernels::Epilogue::Activation::kNone;

 private:
  // If a `type` makes the image from another and a value for each channel, steps back over it.
  Value* take_operand(std::string_view type, bool for_each_image) {
    const Instr* instr = image->uses == 1 ? image->made_by(type) : nullptr;
    const Shape shape = image->shape();
    for (int side = 0; side < 2 && instr != nullptr; ++side) {
      Value* operand = instr->inputs[1 - side];
      const bool fits = spans_columns(operand->shape(), shape, shape[3]) ||
                        (for_each_image && operand->shape() == Shape{shape[0], 1, 1, shape[3]});
      if (!fits || instr->inputs[side]->shape() != shape) continue;
      image = instr->inputs[side];
      return operand;
    }
    return nullptr;
  }
};

// A SizeRule: whether an image has too few channels to be read a vector at a time.
std::int64_t has_few_channels(std::span<const Shape> image, std::span<const std::int64_t>) {
  constexpr std::int64_t kFewChannels = 8;
  return image[0][3] < kFewChannels ? 1 : 0;
}

// If other ops read the concatenation too, it is made anyway, and only worth avoiding if the image
// is copied in any case.
std::vector<Value*> parts_of(Rewriter& rewriter, Value* image, bool is_copied) {
  if (concat_axis(rewriter, *image) != 3 || (image->uses > 1 && !is_copied)) return {image};
  std::vector<Value*> parts = concat_parts(rewriter, *image->producer, Nested::kAll, kMostParts);
  const auto is_thin = [&](const Value* part) {
    return rewriter.decide(has_few_channels, {part->shape()}) != 0;
  };
  if (parts.size() > kMostParts || std::ranges::any_of(parts, is_thin)) return {image};
  return parts;
}

Kernel prepare_parts_conv(PrepareContext& context) {
  const ConvSpec conv = conv_spec_of(context.attrs());
  const kernels::PartsConvolution convolution(conv.shape, conv.method,
                                              kernels::Target::host(context.threads()));
  const auto attr = context.attrs().get_object<ImageAttr>(ImageAttr::kName);
  std::vector<std::int64_t> channels;
  channels.reserve(attr->parts.size());
  for (const int input : attr->parts) channels.push_back(context.shape(input)[3]);
  context.holds_tables(channels.size() * sizeof(std::int64_t));
  const int scale = attr->prologue.scale;
  const bool scales_each_image = scale != EpilogueSpec::kAbsent &&
                                 context.shape(scale).num_elements() > conv.shape.in_channels;
  return [convolution, attr, channels = std::move(channels),
          scale_stride = scales_each_image ? conv.shape.in_channels : 0,
          scratch = reserve_floats(context, convolution.scratch_floats()),
          prologue = OutputBinding(context, attr->prologue, 0, 0),
          output = OutputBinding(context)](RunContext& run) {
    std::array<kernels::ImageParts::Part, kMostParts> parts;
    for (std::size_t i = 0; i < channels.size(); ++i) {
      parts[i] = {run.input<float>(attr->parts[i]), channels[i]};
    }
    kernels::BoundChain chain;
    const kernels::ImageParts image = {
        {parts.data(), channels.size()}, prologue.bind(run, chain).epilogue, scale_stride};
    convolution.run(image, run.input<float>(1), output.bind(run, chain),
                    run.scratch<float>(scratch), RunWorkers(run));
  };
}

double parts_conv_cost(const SizedContext& context) {
  const kernels::ConvShape shape = conv_spec_of(context.attrs()).shape;
  const double prologue = context.attrs().get_object<ImageAttr>(ImageAttr::kName)->prologue.cost();
  return direct_cost(shape) + epilogue_cost(context) +
         (prologue * known_elements({shape.batch, shape.y.in, shape.x.in, shape.in_channels}));
}

}  // namespace

bool fuse_image_parts(Rewriter& rewriter, Instr& instr, const ConvSpec& conv,
                      Value* packed_filter) {
  if (!kernels::PartsConvolution::reads_parts(conv.shape, conv.method)) return false;
  PrologueMatcher before(instr.inputs[0]);
  if (kernels::PartsConvolution::takes_prologue(conv.shape) &&
      rewriter.decide(has_few_channels, {before.image->shape()}) == 0) {
    before.follow();
  }
  const bool has_prologue = before.image != instr.inputs[0];
  const std::vector<Value*> parts = parts_of(rewriter, before.image, has_prologue);
  if (!has_prologue && parts.size() == 1) return false;

  std::vector<Value*> inputs = {parts[0], packed_filter};
  auto image = std::make_shared<ImageAttr>();
  image->parts = {0};
  for (std::size_t i = 1; i < parts.size(); ++i) {
    image->parts.push_back(append_input(inputs, parts[i]));
  }
  image->prologue = {.scale = append_input(inputs, before.scale),
                     .bias = append_input(inputs, before.bias),
                     .activation = before.activation};
  fuse_product(rewriter, instr, "_PartsConv2D", std::move(inputs),
               conv_spec_attrs(conv).set(ImageAttr::kName, std::move(image)));
  return true;
}

void register_parts_convolution_op(OpRegistry& registry) {
  registry.add(fused_product_op("_PartsConv2D", prepare_parts_conv, parts_conv_cost));
}

}  // namespace kiln
