// Small ops that TensorFlow's own tools put into a graph: marks on a tensor, stand-ins and tests.
// Nobody calls them by name, so they have no builders.
#include <algorithm>
#include <string>
#include <vector>

#include "ops/extended/common/kernel_args.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

void infer_alias(InferContext& context) { context.add_output(context.input(0)); }

void expand_to_snapshot(Rewriter& rewriter, Instr& instr) {
  rewriter.replace(instr.outputs[0], rewriter.add("Snapshot", instr.inputs));
}

// Stands for a result that only the other branch computes. An unknown size or rank is 0.
void infer_fake_param(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kByteCopyable);
  const Shape& given = context.attrs().get_shape("shape");
  Shape shape;
  for (const std::int64_t size : given) shape.push_back(std::max<std::int64_t>(size, 0));
  context.add_output(dtype, shape);
}

Kernel prepare_fake_param(PrepareContext& context) {
  return [bytes = byte_size(context.output_dtype(0), context.output_shape(0))](RunContext& run) {
    std::fill_n(run.output(0), bytes, std::byte{0});
  };
}

// Chooses the branch of a Case for this device: the CPU's, or else the one past the last name.
void infer_device_index(InferContext& context) {
  context.attrs().get_strings("device_names");
  context.add_output(DType::kInt32, Shape());
}

void run_device_index(const KernelArgs& args) {
  const std::vector<std::string>& names = args.attrs().get_strings("device_names");
  *args.output<std::int32_t>(0, Shape()) =
      static_cast<std::int32_t>(std::ranges::find(names, "CPU") - names.begin());
}

// A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty.
void expand_to_bool(Rewriter& rewriter, Instr& instr) {
  Value* x = instr.inputs[0];
  Value* truth = x->shape().rank() == 0
                     ? rewriter.add("NotEqual", {x, rewriter.constant(Tensor(x->dtype(), Shape()))})
                     : rewriter.constant(Tensor::scalar(x->shape().num_elements() > 0));
  rewriter.replace(instr.outputs[0], truth);
}

void infer_approximate_equal(InferContext& context) {
  context.attrs().get_float("tolerance");
  context.add_output(DType::kBool,
                     merge_shapes(context.shape(0), context.shape(1), "the shapes of x and y"));
}

void expand_approximate_equal(Rewriter& rewriter, Instr& instr) {
  Value* distance = rewriter.add("Abs", {rewriter.add("Sub", instr.inputs)});
  const Tensor tolerance = Tensor::scalar(instr.attrs->get_float("tolerance"));
  Value* bound = rewriter.constant(tolerance.converted(distance->dtype()));
  rewriter.replace(instr.outputs[0], rewriter.add("LessEqual", {distance, bound}));
}

}  // namespace

void register_marker_ops(OpRegistry& registry) {
  const Param tensor = input("T", kByteCopyable);
  for (const char* name : {"DeepCopy", "GuaranteeConst", "DebugGradientIdentity"}) {
    registry.add({.name = name,
                  .inputs = {tensor},
                  .infer = infer_like_first_input,
                  .gradient = kPassGradientThrough,
                  .rewrites = {.expand = expand_to_snapshot}});
  }
  registry.add({.name = "RefIdentity",
                .inputs = {tensor},
                .traits = {.forwards_inputs = true},
                .infer = infer_alias,
                .gradient = kPassGradientThrough});
  // TensorFlow 2's savers put this hint before each read. Kiln never copies a variable to read it.
  registry.add({.name = "DisableCopyOnRead",
                .inputs = {input(nullptr, kByteCopyable).used_as(Param::Use::kProbed)},
                .infer = [](InferContext& /*context*/) {},
                .gradient = kNoGradient});
  registry.add({.name = "FakeParam",
                .attrs = {"dtype", "shape"},
                .infer = infer_fake_param,
                .prepare = prepare_fake_param,
                .gradient = kNoGradient});
  registry.add({.name = "DeviceIndex",
                .attrs = {"device_names"},
                .infer = infer_device_index,
                .prepare = prepare_with_args<run_device_index>,
                .gradient = kNoGradient});
  registry.add({.name = "ToBool",
                .inputs = {input("T", kNumbersAndBool | DTypeSet::of({DType::kString}))},
                .infer = [](InferContext& context) { context.add_output(DType::kBool, Shape()); },
                .gradient = kNoGradient,
                .rewrites = {.expand = expand_to_bool}});
  registry.add({.name = "ApproximateEqual",
                .inputs = {input("T", kFloats), input("T", kFloats)},
                .attrs = {"tolerance"},
                .defaults = {{"tolerance", 1e-5F}},
                .infer = infer_approximate_equal,
                .gradient = kNoGradient,
                .rewrites = {.expand = expand_approximate_equal}});
}

}  // namespace kiln
