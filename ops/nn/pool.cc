// MaxPool, AvgPool and their gradients. The V2 ops take the window and the strides as inputs.
#include "ops/kernels/loops/pool.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/ops/nn.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/unbroadcast.h"
#include "ops/common/window.h"
#include "ops/kernels/isa.h"
#include "ops/nn/conv_strides.h"
#include "runtime/op/op.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using kernels::PoolLoops;

// The tensors that a pooling op takes first. The V2 ops take ksize and strides after them.
enum class PoolInputs : std::uint8_t {
  kImage,                // MaxPool and AvgPool.
  kShapeGradient,        // AvgPoolGrad: the image's shape, and the result's gradient.
  kImageResultGradient,  // MaxPool's gradients: the image, the pool's result, and a gradient.
};

// What tells the pooling ops apart.
struct PoolOp {
  kernels::PoolFn PoolLoops::* loop = nullptr;
  bool is_max = true;
  PoolInputs inputs = PoolInputs::kImage;
  bool unpools = false;  // Whether the result has the shape of the image.
  bool window_inputs = false;

  int tensor_count() const {
    if (inputs == PoolInputs::kImageResultGradient) return 3;
    return inputs == PoolInputs::kShapeGradient ? 2 : 1;
  }
  bool has_image() const { return inputs != PoolInputs::kShapeGradient; }
};

const PoolOp& pool_op(const OpDef& op) { return std::any_cast<const PoolOp&>(op.data); }

// A pool's window and result. For a pool over channels, each pixel counts as an image of one row
// and one channel, whose columns are the pixel's channels.
struct Geometry {
  Shape pooled = Shape::of_rank(4);  // NHWC.
  Window window{};
  bool over_channels = false;
};

// The node's attributes with "ksize" and "strides"; nothing while those are unknown.
std::optional<Attrs> attrs_with_window(const OpContext& context) {
  const PoolOp& op = pool_op(context.op());
  Attrs attrs = context.attrs();
  if (!op.window_inputs) return attrs;
  int index = op.tensor_count();
  for (const char* name : {"ksize", "strides"}) {
    merge_shapes(context.shape(index), {4}, cat("the shape of ", name, " and [4]"));
    const std::optional<std::vector<std::int64_t>> list = context.ints(index++);
    if (!list) return std::nullopt;
    attrs.set(name, *list);
  }
  return attrs;
}

Geometry channel_geometry(const Attrs& attrs, const Shape& image, std::int64_t size) {
  require_implemented(
      attrs.get_ints("ksize") == attrs.get_ints("strides") && size > 0,
      "a pool over channels needs a positive ksize and equal strides, but they are ",
      attrs.get_ints("ksize"), " and ", attrs.get_ints("strides"));
  require(image[3] == kAny || image[3] % size == 0, "a pool over ", size,
          " channels does not divide the input's ", image[3]);
  const WindowAxis axis = slide({.input = image[3], .size = size, .stride = size}, Padding::kSame);
  return {.pooled = {image[0], image[1], image[2], axis.output},
          .window = {.rows = {.input = 1, .output = 1}, .columns = axis},
          .over_channels = true};
}

Geometry geometry_of(const OpContext& context, const Shape& image) {
  const bool is_max = pool_op(context.op()).is_max;
  if (is_max && !pool_op(context.op()).window_inputs) {
    choice_attr(context.attrs(), "padding", {"SAME", "VALID", "EXPLICIT"});
  } else {
    choice_attr(context.attrs(), "padding", {"SAME", "VALID"});
  }
  const std::optional<Attrs> attrs = attrs_with_window(context);
  if (!attrs) return {.pooled = {image[0], kAny, kAny, kAny}};
  const std::vector<std::int64_t>& given = attrs->get_ints("ksize");
  require(given.size() == 4, "ksize must have 4 values, but is ", given);
  const std::vector<std::int64_t> size = to_nhwc(given, data_format_of(*attrs), "ksize");
  require_implemented(size[0] == 1, "ksize must be 1 for the batch, but is ", given);
  if (size[3] != 1) {
    require_implemented(
        is_max && size[1] == 1 && size[2] == 1,
        "only MaxPool can pool over channels, and not over pixels at once; ksize is ", given);
    return channel_geometry(*attrs, image, size[3]);
  }
  const Window window = window_of(*attrs, image, {size[1], size[2]});
  for (const WindowAxis& axis : {window.rows, window.columns}) {
    require(axis.dilation == 1, "a pool takes no dilations");
    require(axis.output == 0 || std::max(axis.pad_before, axis.pad_after) < axis.size,
            "the padding must be less than the window's size, ", axis.size);
  }
  return {.pooled = {image[0], window.rows.output, window.columns.output, image[3]},
          .window = window};
}

// In NHWC order.
Shape image_shape(const OpContext& context) {
  const DataFormat format = data_format_of(context.attrs());
  if (pool_op(context.op()).has_image()) return to_nhwc(context.shape(0), format, "the input");
  with_rank(context.shape(0), 1, "the input's shape");
  return to_nhwc(context.shape_from(0), format, "the input");
}

void infer_pool(InferContext& context) {
  const PoolOp& op = pool_op(context.op());
  const DataFormat format = data_format_of(context.attrs());
  const Shape nhwc = image_shape(context);
  const Shape image = from_nhwc(nhwc, format);
  const Shape pooled = from_nhwc(geometry_of(context, nhwc).pooled, format);
  if (op.inputs == PoolInputs::kImageResultGradient) {
    merge_shapes(context.shape(1), pooled, "the shapes of orig_output and of the pool's result");
  }
  if (op.inputs != PoolInputs::kImage) {
    merge_shapes(context.shape(op.tensor_count() - 1), op.unpools ? pooled : image,
                 "the shapes of the gradient and of the tensor that it belongs to");
  }
  context.add_output(context.dtype(op.tensor_count() - 1), op.unpools ? image : pooled);
}

// The dtypes that have a loop. The integers have only that of MaxPool itself.
constexpr DTypeSet kPooledDTypes =
    kFloats | DTypeSet::of({DType::kInt32, DType::kInt64, DType::kUInt8});

kernels::PoolFn loop_for(const PoolOp& op, DType dtype) {
  const auto& table = kernels::table<kernels::PoolKernels>();
  if (dtype == DType::kFloat32) return table.float32.*op.loop;
  if (dtype == DType::kFloat64) return table.float64.*op.loop;
  if (dtype == DType::kInt32) return table.max_int32;
  if (dtype == DType::kInt64) return table.max_int64;
  if (dtype == DType::kUInt8) return table.max_uint8;
  throw_unsupported_dtype(dtype, kPooledDTypes);
}

kernels::PoolAxis kernel_axis(const WindowAxis& axis) {
  return {axis.input, axis.output, axis.size, axis.stride, axis.pad_before};
}

// The rows of one image's result, cut into the bands that threads share. A band is one row. But if
// a gradient's windows do not overlap, it is the rows of one window, so that the gradient can
// overwrite the image.
struct Bands {
  std::int64_t count;
  std::int64_t rows;
  std::int64_t height = 1;
  std::int64_t pad = 0;

  std::int64_t first_row(std::int64_t band) const {
    return std::clamp<std::int64_t>((std::clamp<std::int64_t>(band, 0, count) * height) - pad, 0,
                                    rows);
  }
};

Bands bands_of(const kernels::PoolShape& shape, bool unpools) {
  const kernels::PoolAxis& axis = shape.rows;
  if (!unpools) return {.count = axis.output, .rows = axis.output};
  if (!shape.tiles()) return {.count = axis.input, .rows = axis.input};
  return {.count = axis.output, .rows = axis.input, .height = axis.size, .pad = axis.pad};
}

Kernel prepare_pool(PrepareContext& context) {
  if (context.output_shape(0).num_elements() == 0) return {};
  const PoolOp op = pool_op(context.op());
  const Shape image = image_shape(context);
  const Geometry geometry = geometry_of(context, image);
  const kernels::PoolShape shape{kernel_axis(geometry.window.rows),
                                 kernel_axis(geometry.window.columns),
                                 geometry.over_channels ? 1 : image[3]};
  const std::int64_t images = product_of_dims(image, 0, geometry.over_channels ? 3 : 1);
  const DType dtype = context.output_dtype(0);
  const std::size_t image_bytes = byte_size(dtype, image) / images;
  const std::size_t pooled_bytes = byte_size(dtype, geometry.pooled) / images;
  const Bands bands = bands_of(shape, op.unpools);
  if (op.unpools && op.is_max && shape.tiles()) context.allow_in_place(0, 0);
  const double bytes_read = static_cast<double>(pooled_bytes) *
                            static_cast<double>(std::min(shape.rows.size, shape.rows.input)) *
                            static_cast<double>(std::min(shape.columns.size, shape.columns.input));
  const double cycles = bytes_read / static_cast<double>(bands.count) / (op.unpools ? 8 : 16);
  return [=, loop = loop_for(op, dtype)](RunContext& run) {
    const auto pool_bands = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t n = begin / bands.count; n * bands.count < end; ++n) {
        const std::size_t in_image = n * image_bytes;
        const std::size_t in_pooled = n * pooled_bytes;
        loop(shape,
             {.image = op.has_image() ? run.input(0) + in_image : nullptr,
              .gradient = run.input(op.tensor_count() - 1) + (op.unpools ? in_pooled : in_image),
              .result = run.output(0) + (op.unpools ? in_image : in_pooled),
              .begin = bands.first_row(begin - (n * bands.count)),
              .end = bands.first_row(end - (n * bands.count))});
      }
    };
    run.parallel_ranges(images * bands.count, cycles, pool_bands);
  };
}

// One comparison or addition for each element of each window, for the gradients too.
double pool_cost(const SizedContext& context) {
  const Geometry geometry = geometry_of(context, image_shape(context));
  const auto covered = [](const WindowAxis& axis) {
    return known_elements({std::min(axis.size, axis.input)});
  };
  return known_elements(geometry.pooled) * covered(geometry.window.rows) *
         covered(geometry.window.columns);
}

void expand_pool(Rewriter& rewriter, Instr& instr) {
  const PoolOp& op = pool_op(*instr.op);
  FormatInputs inputs;
  for (int i = 0; i < static_cast<int>(instr.inputs.size()); ++i) {
    const bool is_image = i < op.tensor_count() && (i > 0 || op.has_image());
    (is_image ? inputs.images : inputs.lists).push_back(i);
  }
  expand_nchw(rewriter, instr, inputs);
}

// Fuses ReluGrad(MaxPoolGrad(x, y, g), x) into one op, which reads x only once.
void fuse_relu_gradient(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  const Instr* mask = rewriter.sole_consumer(instr.outputs[0]);
  if (mask == nullptr || !mask->is("ReluGrad") || mask->inputs[1] != instr.inputs[0]) return;
  rewriter.replace(mask->outputs[0], rewriter.add("_MaxPoolReluGrad", instr.inputs, *instr.attrs));
}

// Another op of the max-pool family, with the window of the one that is being differentiated.
Output add_max_op(GradientContext& context, const std::string& type, const Output& pooled) {
  OperandList inputs{context.input(0), pooled, context.grad()};
  // Only the V2 ops lack the attribute.
  if (context.attrs().has("ksize")) return add_tensor(type, inputs, context.attrs());
  inputs.push_back(context.input(context.input_count() - 2));
  inputs.push_back(context.input(context.input_count() - 1));
  return add_tensor(type + "V2", inputs, context.attrs());
}

void max_pool_gradient(GradientContext& context) {
  context.set(0, add_max_op(context, "MaxPoolGrad", context.output()));
}

// MaxPoolGrad and MaxPoolGradGrad are linear in their third input, and each is the other's
// transpose.
template <bool kUnpools>
void max_pool_grad_gradient(GradientContext& context) {
  for (const int index : {0, 1}) {
    if (context.needs(index)) context.set(index, add_tensor("ZerosLike", {context.input(index)}));
  }
  if (!context.needs(2)) return;
  context.set(2,
              add_max_op(context, kUnpools ? "MaxPoolGradGrad" : "MaxPoolGrad", context.input(1)));
}

void avg_pool_gradient(GradientContext& context) {
  context.set(0, add_tensor("AvgPoolGrad", {shape_tensor(context.input(0)), context.grad()},
                            context.attrs()));
}

void avg_pool_grad_gradient(GradientContext& context) {
  context.set(1, add_tensor("AvgPool", {context.grad()}, context.attrs()));
}

OpDef pool_def(const char* name, std::vector<Param> inputs, const PoolOp& op,
               GradientRule gradient) {
  std::vector<const char*> attrs = {"ksize", "strides", "padding", "data_format"};
  // TensorFlow's MaxPoolGradGrad lacks this, but Kiln's second gradient of a padded pool has it.
  if (op.is_max) attrs.push_back("explicit_paddings");
  return {.name = name,
          .inputs = std::move(inputs),
          .attrs = std::move(attrs),
          .defaults = {{"data_format", "NHWC"}},
          .infer = infer_pool,
          .prepare = prepare_pool,
          .cost = pool_cost,
          .gradient = gradient,
          .rewrites = {.expand = expand_pool},
          .data = op};
}

void register_with_v2(OpRegistry& registry, OpDef def) {
  registry.add(def);
  PoolOp op = pool_op(def);
  op.window_inputs = true;
  def.name += "V2";
  def.inputs.insert(def.inputs.end(), 2, input(DType::kInt32).at_plan_time());
  def.attrs = {"padding", "data_format"};
  def.rewrites.fuse = nullptr;
  def.data = op;
  registry.add(std::move(def));
}

}  // namespace

void register_pool_ops(OpRegistry& registry) {
  const Param floats = input("T", kFloats);
  const std::vector<Param> three(3, floats);
  register_with_v2(registry, pool_def("MaxPool", {input("T", kPooledDTypes)},
                                      {.loop = &PoolLoops::max}, max_pool_gradient));
  OpDef gradient = pool_def("MaxPoolGrad", three,
                            {.loop = &PoolLoops::max_gradient,
                             .inputs = PoolInputs::kImageResultGradient,
                             .unpools = true},
                            max_pool_grad_gradient<true>);
  gradient.rewrites.fuse = fuse_relu_gradient;
  register_with_v2(registry, gradient);
  register_with_v2(registry, pool_def("MaxPoolGradGrad", three,
                                      {.loop = &PoolLoops::max_select,
                                       .inputs = PoolInputs::kImageResultGradient},
                                      max_pool_grad_gradient<false>));
  OpDef fused = pool_def("_MaxPoolReluGrad", three,
                         {.loop = &PoolLoops::max_relu_gradient,
                          .inputs = PoolInputs::kImageResultGradient,
                          .unpools = true},
                         kNoGradient);
  fused.traits.internal = true;
  registry.add(fused);
  OpDef average = pool_def("AvgPool", {floats}, {.loop = &PoolLoops::average, .is_max = false},
                           avg_pool_gradient);
  average.rewrites.recognize = move_average_earlier;
  registry.add(average);
  registry.add(pool_def("AvgPoolGrad", {input(DType::kInt32).at_plan_time(), floats},
                        {.loop = &PoolLoops::average_gradient,
                         .is_max = false,
                         .inputs = PoolInputs::kShapeGradient,
                         .unpools = true},
                        avg_pool_grad_gradient));
}

namespace ops {

Output max_pool(const Operand& value, Size2D ksize, Size2D strides, Padding padding,
                const MaxPoolOptions& options, Location where) {
  return add_tensor("MaxPool", {value},
                    window_attrs(strides, padding, options.data_format, options.explicit_paddings)
                        .set("ksize", window_list(ksize, options.data_format)),
                    options.name, where);
}

Output avg_pool(const Operand& value, Size2D ksize, Size2D strides, Padding padding,
                const AvgPoolOptions& options, Location where) {
  return add_tensor("AvgPool", {value},
                    window_attrs(strides, padding, options.data_format)
                        .set("ksize", window_list(ksize, options.data_format)),
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
