// FusedBatchNorm and its gradient, in three versions each, and BatchNormWithGlobalNormalization.
// They have no kernels: they expand into reductions and arithmetic with per-channel vectors, which
// become a convolution's epilogue or fuse with an activation. For inference:
//
//   factor = rsqrt(variance + epsilon) * scale       once for each channel
//   y = x * factor + (offset - mean * factor)
#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/arithmetic_costs.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// Where the channels are.
struct Layout {
  int rank = 4;
  bool channels_first = false;

  int channel_axis() const { return channels_first ? 1 : rank - 1; }
  std::vector<std::int64_t> other_axes() const {
    std::vector<std::int64_t> axes;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != channel_axis()) axes.push_back(axis);
    }
    return axes;
  }
};

Layout layout_of(const Attrs& attrs) {
  if (!attrs.has("data_format")) return {};
  const std::string& name = choice_attr(attrs, "data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW"});
  return {.rank = static_cast<int>(name.size()), .channels_first = name[1] == 'C'};
}

// TensorFlow 1.14 lacks the attribute.
float average_factor(const Attrs& attrs) {
  return attrs.has("exponential_avg_factor") ? attrs.get_float("exponential_avg_factor") : 1.0F;
}

// The shape of `images`, with what the vectors at inputs [first, first + count) say of it.
Shape merge_channels(const InferContext& context, const Shape& images, int first, int count) {
  const Layout layout = layout_of(context.attrs());
  Shape shape = with_rank(images, layout.rank, "x");
  for (int index = first; index < first + count; ++index) {
    const std::string name = cat("input ", index);
    shape.set(layout.channel_axis(),
              merge_dims(shape[layout.channel_axis()], with_rank(context.shape(index), 1, name)[0],
                         cat("the channels of x and the length of ", name)));
  }
  return shape;
}

// Images of 16-bit floats may have float32 statistics. Input 2 is one in every op here.
DType statistics_dtype(const InferContext& context) { return context.dtype(2); }

void add_images_and_vectors(InferContext& context, const Shape& images, int vectors) {
  context.add_output(context.dtype(0), images);
  for (int i = 0; i < vectors; ++i) {
    context.add_output(statistics_dtype(context),
                       {images[layout_of(context.attrs()).channel_axis()]});
  }
}

void require_one_dtype(const InferContext& context) {
  for (int index = 1; index < context.input_count(); ++index) {
    require(widened(context.dtype(index)) == widened(context.dtype(0)), "input ", index,
            " must be ", context.dtype(0), " like the first, but is ", context.dtype(index));
  }
}

// The outputs are y, the running mean and variance, and the batch's mean and variance, which the
// gradient reads. TensorFlow calls the last two reserve spaces; V3 has a third, which is unused.
template <bool kThirdReserve>
void infer_fused(InferContext& context) {
  const Attrs& attrs = context.attrs();
  require_one_dtype(context);
  const bool reads_statistics = !attrs.get_bool("is_training") || average_factor(attrs) != 1;
  add_images_and_vectors(context,
                         merge_channels(context, context.shape(0), 1, reads_statistics ? 4 : 2), 4);
  if (kThirdReserve) context.add_output(statistics_dtype(context), {});
}

void infer_fused_grad(InferContext& context) {
  require_one_dtype(context);
  const Shape images =
      merge_shapes(context.shape(0), context.shape(1), "the shapes of x and of the gradient of y");
  add_images_and_vectors(context, merge_channels(context, images, 2, 3), 2);
  for (int i = 0; i < 2; ++i) context.add_output(statistics_dtype(context), {0});
}

void infer_global(InferContext& context) {
  context.add_output(context.dtype(0), merge_channels(context, context.shape(0), 1, 4));
}

// The costs count the expansions' arithmetic on whole images, and leave out that on vectors.

double affine_cost(const SizedContext& context) {
  return kMultiplyAddCost * known_elements(context.shape(0));
}

double batch_norm_cost(const SizedContext& context) {
  if (!context.attrs().get_bool("is_training")) return affine_cost(context);
  constexpr double kEachElement = 1 + 4 + 3;  // The mean, the variance, and y.
  return kEachElement * known_elements(context.shape(0));
}

double batch_norm_grad_cost(const SizedContext& context) {
  constexpr double kEachElement = 1 + 4 + 1;  // The gradients of the offset, the scale and x.
  const double through_statistics = context.attrs().get_bool("is_training") ? 4 : 0;
  return (kEachElement + through_statistics) * known_elements(context.shape(0));
}

// Arithmetic for the expansions, on images whose channels are last.
class Expansion {
 public:
  Expansion(Rewriter& rewriter, Instr& instr)
      : rewriter_(rewriter),
        instr_(instr),
        layout_(layout_of(*instr.attrs)),
        dtype_(instr.inputs[0]->dtype()),
        channels_(instr.inputs[0]->shape()[layout_.channel_axis()]),
        pixels_(channels_ == 0 ? 0 : instr.inputs[0]->shape().num_elements() / channels_) {}

  double pixels() const { return static_cast<double>(pixels_); }

  Value* add(Value* a, Value* b) const { return rewriter_.add("AddV2", {a, b}); }
  Value* sub(Value* a, Value* b) const { return rewriter_.add("Sub", {a, b}); }
  Value* mul(Value* a, Value* b) const { return rewriter_.add("Mul", {a, b}); }
  Value* mul(Value* a, double b) const { return mul(a, number(b)); }
  Value* zeros(const Shape& shape) const { return rewriter_.constant(Tensor(dtype_, shape)); }
  Value* zeros() const { return zeros({channels_}); }
  Value* inverse_deviation(Value* variance, std::string_view epsilon = "epsilon") const {
    return rewriter_.add("Rsqrt", {add(variance, number(instr_.attrs->get_float(epsilon)))});
  }
  Value* reduce(std::string_view type, Value* images) const {
    return rewriter_.add(type, {images, rewriter_.ints(Layout{layout_.rank}.other_axes())});
  }
  Value* dot(Value* a, Value* a_center, Value* b, Value* b_center) const {
    return rewriter_.add("_ChannelDot", {a, a_center, b, b_center});
  }
  // (x - mean) * factor + offset, in the form that a product before it can take in.
  Value* affine(Value* x, Value* mean, Value* factor, Value* offset) const {
    Value* shift = sub(offset, mul(mean, factor));
    return add(mul(x, factor), shift);
  }

  Value* images(int input) const {
    if (!layout_.channels_first) return instr_.inputs[input];
    std::vector<std::int64_t> order = layout_.other_axes();
    order.push_back(1);
    return rewriter_.add("Transpose", {instr_.inputs[input], rewriter_.ints(order)});
  }

  // Replaces the op's outputs with `results`, of which the first is images. Results past the op's
  // last output are ignored.
  void finish(std::vector<Value*> results) const {
    if (layout_.channels_first) {
      std::vector<std::int64_t> order = Layout{layout_.rank}.other_axes();
      order.insert(order.begin() + 1, layout_.rank - 1);
      results[0] = rewriter_.add("Transpose", {results[0], rewriter_.ints(order)});
    }
    for (std::size_t i = 0; i < instr_.outputs.size(); ++i) {
      rewriter_.replace(instr_.outputs[i], results[i]);
    }
  }

 private:
  Value* number(double value) const {
    return rewriter_.constant(dispatch<kFloats>(
        dtype_, [value]<class T>() { return Tensor::scalar(static_cast<T>(value)); }));
  }

  Rewriter& rewriter_;
  Instr& instr_;
  Layout layout_;
  DType dtype_;
  std::int64_t channels_;
  std::int64_t pixels_;
};

void expand_fused(Rewriter& rewriter, Instr& instr) {
  const bool is_training = instr.attrs->get_bool("is_training");
  if (!is_training) rewriter.follows_sizes();
  const Expansion e(rewriter, instr);
  Value* x = e.images(0);
  Value* scale = instr.inputs[1];
  Value* offset = instr.inputs[2];
  Value* old_mean = instr.inputs[3];
  Value* old_variance = instr.inputs[4];
  if (!is_training) {
    Value* y = e.affine(x, old_mean, e.mul(e.inverse_deviation(old_variance), scale), offset);
    e.finish({y, old_mean, old_variance, old_mean, old_variance, e.zeros({})});
    return;
  }
  Value* mean = e.reduce("Mean", x);
  Value* variance = e.mul(e.dot(x, mean, x, mean), 1 / e.pixels());
  Value* factor = e.mul(e.inverse_deviation(variance), scale);
  Value* y = e.add(e.mul(e.sub(x, mean), factor), offset);
  Value* unbiased = e.mul(variance, e.pixels() / std::max(e.pixels() - 1, 1.0));
  const double share = average_factor(*instr.attrs);
  const auto running = [&](Value* old_value, Value* value) {
    return share == 1 ? value : e.add(e.mul(old_value, 1 - share), e.mul(value, share));
  };
  e.finish(
      {y, running(old_mean, mean), running(old_variance, unbiased), mean, variance, e.zeros({})});
}

void expand_fused_grad(Rewriter& rewriter, Instr& instr) {
  const Expansion e(rewriter, instr);
  Value* dy = e.images(0);
  Value* x = e.images(1);
  Value* unused = e.zeros({0});
  if (e.pixels() == 0) {
    e.finish({dy, e.zeros(), e.zeros(), unused, unused});
    return;
  }
  Value* mean = instr.inputs[3];
  Value* inverse = e.inverse_deviation(instr.inputs[4]);
  Value* d_offset = e.reduce("Sum", dy);
  Value* d_scale = e.mul(e.dot(dy, e.zeros(), x, mean), inverse);
  if (instr.attrs->get_bool("is_training")) {
    // The batch's mean and variance depend on x too.
    Value* slope = e.mul(e.mul(d_scale, inverse), 1 / e.pixels());
    Value* through_variance = e.mul(e.sub(x, mean), slope);
    dy = e.sub(e.sub(dy, through_variance), e.mul(d_offset, 1 / e.pixels()));
  }
  e.finish({e.mul(dy, e.mul(inverse, instr.inputs[2])), d_scale, d_offset, unused, unused});
}

void expand_global(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Expansion e(rewriter, instr);
  Value* factor = e.inverse_deviation(instr.inputs[2], "variance_epsilon");
  if (instr.attrs->get_bool("scale_after_normalization")) factor = e.mul(factor, instr.inputs[4]);
  e.finish({e.affine(e.images(0), instr.inputs[1], factor, instr.inputs[3])});
}

// As in TensorFlow, gradients flow only from y, and not to the running statistics.
void fused_gradient(GradientContext& context) {
  const Attrs& attrs = context.attrs();
  const bool training = attrs.get_bool("is_training");
  OperandList inputs{context.grad(), context.input(0), context.input(1)};
  for (const int index : {3, 4}) {
    inputs.push_back(training ? context.output(index) : context.input(index));
  }
  if (context.output_count() > 5) inputs.push_back(context.output(5));
  const std::string version = context.op().type().substr(std::string_view("FusedBatchNorm").size());
  Attrs kept = attrs;
  kept.erase("exponential_avg_factor");
  const Operation gradient =
      add_op("FusedBatchNormGrad" + version, inputs, kept, {}, Location::here());
  for (const int index : {0, 1, 2}) {
    if (context.needs(index)) context.set(index, gradient.output(index));
  }
}

// The second-order gradient. With n the normalized x, FusedBatchNormGrad's three results are
// factor * project(dy), sum(dy * n) and sum(dy), and this differentiates those. In training the
// mean and variance are functions of x, so their share of the gradient goes to x.
void fused_grad_gradient(GradientContext& context) {
  const Layout layout = layout_of(context.attrs());
  const bool training = context.attrs().get_bool("is_training");
  std::vector<std::int32_t> sizes(layout.rank, 1);
  sizes[layout.channel_axis()] = -1;
  const auto spread = [&](const Output& vector) { return ops::reshape(vector, sizes); };
  const auto mean = [&](const Output& images) {
    return ops::reduce_mean(images, layout.other_axes(), {.keepdims = true});
  };
  const Output& dy = context.input(0);
  const Output inverse =
      spread(ops::rsqrt(context.input(4) + context.attrs().get_float("epsilon")));
  const Output n = (context.input(1) - spread(context.input(3))) * inverse;
  const Output factor = spread(context.input(2)) * inverse;
  const auto project = [&](const Output& v) {
    return training ? v - mean(v) - n * mean(v * n) : v;
  };
  const Output u = context.grad(0);
  const Output v = spread(context.grad(1));
  const Output paired = u * project(dy);
  if (context.needs(0)) context.set(0, factor * project(u) + v * n + spread(context.grad(2)));
  if (context.needs(2)) context.set(2, ops::reduce_sum(paired * inverse, layout.other_axes()));
  if (!context.needs(1)) return;
  Output dx = v * dy;
  if (training) {
    dx = project(dx - factor * (u * mean(dy * n) + dy * mean(u * n))) - factor * n * mean(paired);
  }
  context.set(1, dx * inverse);
}

void global_gradient(GradientContext& context) {
  const bool scaled = context.attrs().get_bool("scale_after_normalization");
  const auto sum = [](const Output& images) { return ops::reduce_sum(images, {0, 1, 2}); };
  const Output dy = context.grad();
  const Output inverse =
      ops::rsqrt(context.input(2) + context.attrs().get_float("variance_epsilon"));
  const Output factor = scaled ? inverse * context.input(4) : inverse;
  if (context.needs(0)) context.set(0, dy * factor);
  if (context.needs(1)) context.set(1, -sum(dy) * factor);
  if (context.needs(3)) context.set(3, sum(dy));
  if (!context.needs(2) && !context.needs(4)) return;
  const Output d_factor = sum(dy * (context.input(0) - context.input(1)));
  if (context.needs(2)) context.set(2, d_factor * factor * ops::square(inverse) * -0.5);
  if (context.needs(4)) context.set(4, scaled ? d_factor * inverse : ops::zeros_like(inverse));
}

// `statistics` is the type attribute of the per-channel vectors.
void register_version(OpRegistry& registry, const std::string& version, const char* statistics) {
  const bool third = version == "V3";
  const Attrs defaults{{"epsilon", 1e-4}, {"data_format", "NHWC"}, {"is_training", true}};
  const Param images = input("T", kFloats);
  const Param vector = input(statistics, kFloats);
  registry.add({.name = "FusedBatchNorm" + version,
                .inputs = {images, vector, vector, vector, vector},
                .attrs = {"epsilon", "data_format", "is_training", "exponential_avg_factor"},
                .defaults = defaults,
                .infer = third ? infer_fused<true> : infer_fused<false>,
                .cost = batch_norm_cost,
                .gradient = fused_gradient,
                .rewrites = {.expand = expand_fused}});
  std::vector<Param> inputs{images, images, vector, vector, vector};
  if (third) inputs.push_back(vector);
  registry.add({.name = "FusedBatchNormGrad" + version,
                .inputs = inputs,
                .attrs = {"epsilon", "data_format", "is_training"},
                .defaults = defaults,
                .infer = infer_fused_grad,
                .cost = batch_norm_grad_cost,
                .gradient = fused_grad_gradient,
                .rewrites = {.expand = expand_fused_grad}});
}

}  // namespace

void register_batch_norm_ops(OpRegistry& registry) {
  register_version(registry, "", "T");
  register_version(registry, "V2", "U");
  register_version(registry, "V3", "U");
  registry.add({.name = "BatchNormWithGlobalNormalization",
                .inputs = std::vector<Param>(5, input("T", kFloats)),
                .attrs = {"variance_epsilon", "scale_after_normalization"},
                .infer = infer_global,
                .cost = affine_cost,
                .gradient = global_gradient,
                .rewrites = {.expand = expand_global}});
}

namespace ops {

FusedBatchNorm fused_batch_norm(const Operand& x, const Operand& scale, const Operand& offset,
                                const FusedBatchNormOptions& options, Location where) {
  constexpr float kMinEpsilon = 1.001e-5F;  // TensorFlow's, which has it from cuDNN.
  const DType dtype = dtype_of(x);
  const Operand none = Tensor(dtype, {0});
  const Operand& mean = options.mean.has_value() ? options.mean : none;
  const Operand& variance = options.variance.has_value() ? options.variance : none;
  const Composite composite("fused_batch_norm", {x, scale, offset, mean, variance}, where);
  require((options.is_training && options.exponential_avg_factor == 1) ||
              (options.mean.has_value() && options.variance.has_value()),
          "fused_batch_norm needs a mean and a variance for inference, and to average them");
  std::string format = options.data_format == DataFormat::kNHWC ? "NHWC" : "NCHW";
  if (shape_of(x).rank() == 5) format.insert(format.find('H'), 1, 'D');
  Attrs attrs{{"epsilon", std::max(options.epsilon, kMinEpsilon)},
              {"data_format", format},
              {"is_training", options.is_training}};
  if (options.exponential_avg_factor != 1) {
    attrs.set("exponential_avg_factor", options.exponential_avg_factor);
  }
  const Operation node =
      add_op("FusedBatchNormV3", {x, composite.tensor(scale, dtype), offset, mean, variance}, attrs,
             options.name, where);
  return {.y = node.output(0), .mean = node.output(1), .variance = node.output(2)};
}

Moments moments(const Operand& x, const Operand& axes, const MomentsOptions& options,
                Location where) {
  const Composite composite("moments", {x, axes}, options.name, where);
  const Output input = composite.tensor(x);
  const Output center = reduce_mean(input, axes, {.keepdims = true, .name = "mean"});
  // The variance does not change with the center to first order, so that gradient is left out.
  const Output variance = reduce_mean(squared_difference(input, stop_gradient(center)), axes,
                                      {.keepdims = options.keepdims, .name = "variance"});
  // The sum only removes axes of size 1. squeeze() would too, but needs them to be constants.
  return {.mean = options.keepdims ? center : reduce_sum(center, axes), .variance = variance};
}

Output batch_normalization(const Operand& x, const Operand& mean, const Operand& variance,
                           const Operand& offset, const Operand& scale,
                           const Operand& variance_epsilon, const OpOptions& options,
                           Location where) {
  OperandList inputs{x, mean, variance, variance_epsilon};
  if (offset.has_value()) inputs.push_back(offset);
  if (scale.has_value()) inputs.push_back(scale);
  const Composite composite("batchnorm", inputs, options.name, where);
  const Output input = composite.tensor(x);
  Output factor = rsqrt(composite.tensor(variance, input.dtype()) + variance_epsilon);
  if (scale.has_value()) factor *= scale;
  const Output shift = offset.has_value() ? offset - mean * factor : -(mean * factor);
  return composite.result(input * factor + shift);
}

}  // namespace ops
}  // namespace kiln
