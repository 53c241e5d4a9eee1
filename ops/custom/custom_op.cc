// Turns a user's CustomOp into an OpDef, and checks what its functions give back.
#include "kiln/custom_op.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <bit>

#include "ops/autodiff/gradient_context.h"
#include "ops/autodiff/own_gradient.h"
#include "ops/common/builder.h"
#include "runtime/graph/change.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

constexpr int kMostAllocatedOutputs = 64;  // The bits of Prepared::to_allocate.

// What the kernel knows once its shapes are fixed.
struct Prepared {
  std::shared_ptr<const CustomOp> op;
  ShapeContext shapes;
  std::vector<TensorSpec> outputs{};
  std::uint64_t to_allocate = 0;  // Bit i is set if output i's shape depends on data.
  ScratchBlock workspace{};
  std::size_t workspace_bytes = 0;
};

const TensorSpec& spec_at(const std::vector<TensorSpec>& specs, int index, const char* what) {
  require(index >= 0 && index < std::ssize(specs), "the kernel asks for ", what, " ", index,
          ", but the node has ", specs.size());
  return specs[index];
}

void check_dtype(const std::vector<TensorSpec>& specs, int index, DType dtype, const char* what) {
  const DType actual = spec_at(specs, index, what).dtype;
  require(dtype == actual, "the kernel asks for ", what, " ", index, " as ", dtype, ", but it is ",
          actual);
}

}  // namespace

struct KernelContext::Impl {
  const Prepared& prepared;
  RunContext& run;
  std::uint64_t to_allocate;
};

struct CustomOpAccess {
  static const Attrs& attrs(const Attributes& attributes) { return *attributes.attrs_; }

  static Attributes attributes(const Attrs& attrs) {
    Attributes attributes;
    attributes.attrs_ = std::make_shared<const Attrs>(attrs);
    return attributes;
  }

  static void run_kernel(const Prepared& prepared, RunContext& run) {
    KernelContext::Impl impl = {prepared, run, prepared.to_allocate};
    KernelContext context(impl);
    prepared.op->kernel(context);
    require(impl.to_allocate == 0, "the kernel did not call allocate_output() for output ",
            std::countr_zero(impl.to_allocate), ", whose shape the rule leaves unknown");
  }
};

const Attributes& KernelContext::attributes() const { return impl_.prepared.shapes.attributes; }

const TensorSpec& KernelContext::input_spec(int index) const {
  return spec_at(impl_.prepared.shapes.inputs, index, "input");
}

const void* KernelContext::input_data(int index, DType dtype) const {
  check_dtype(impl_.prepared.shapes.inputs, index, dtype, "input");
  return impl_.run.input(index);
}

const Shape& KernelContext::output_shape(int index) const {
  return spec_at(impl_.prepared.outputs, index, "output").shape;
}

void* KernelContext::output_data(int index, DType dtype) const {
  check_dtype(impl_.prepared.outputs, index, dtype, "output");
  require(output_shape(index).is_fully_defined(), "the shape rule leaves output ", index, " at ",
          output_shape(index), ", so the kernel must use allocate_output()");
  return impl_.run.output(index);
}

void* KernelContext::allocate(int index, DType dtype, const Shape& shape) {
  check_dtype(impl_.prepared.outputs, index, dtype, "output");
  require(shape.is_fully_defined() && shape.is_compatible_with(output_shape(index)),
          "the kernel gives output ", index, " the shape ", shape, ", but the shape rule gave ",
          output_shape(index));
  if (output_shape(index).is_fully_defined()) return impl_.run.output(index);
  const std::uint64_t bit = std::uint64_t{1} << index;
  require((impl_.to_allocate & bit) != 0, "the kernel allocates output ", index, " twice");
  impl_.to_allocate &= ~bit;
  return impl_.run.allocate_output(index, shape);
}

std::span<std::byte> KernelContext::workspace() const {
  if (impl_.prepared.workspace_bytes == 0) return {};
  return {impl_.run.scratch(impl_.prepared.workspace), impl_.prepared.workspace_bytes};
}

std::string_view KernelContext::keep(std::string_view text) { return impl_.run.keep(text); }

void KernelContext::run_ranges(std::int64_t count, double cycles_each, const void* callable,
                               void (*call)(const void*, std::int64_t, std::int64_t)) const {
  if (count <= 0) return;
  impl_.run.parallel_ranges(
      count, cycles_each,
      [&](std::int64_t begin, std::int64_t end, int /*worker*/) { call(callable, begin, end); });
}

namespace {

std::shared_ptr<const CustomOp> definition_of(const OpDef& op) {
  return std::any_cast<std::shared_ptr<const CustomOp>>(op.data);
}

ShapeContext shapes_of(const OpContext& context) {
  ShapeContext shapes = {{}, CustomOpAccess::attributes(context.attrs())};
  for (int i = 0; i < context.input_count(); ++i) {
    shapes.inputs.push_back({context.dtype(i), context.shape(i)});
  }
  return shapes;
}

void infer_custom(InferContext& context) {
  for (const TensorSpec& output : definition_of(context.op())->shape_rule(shapes_of(context))) {
    require(kByteCopyable.contains(output.dtype), "the shape rule gives an output the dtype ",
            output.dtype);
    context.add_output(output.dtype, output.shape);
  }
}

Kernel prepare_custom(PrepareContext& context) {
  Prepared prepared = {.op = definition_of(context.op()), .shapes = shapes_of(context)};
  for (int i = 0; i < context.output_count(); ++i) {
    prepared.outputs.push_back({context.output_dtype(i), context.output_shape(i)});
    if (context.output_shape(i).is_fully_defined()) continue;
    require(i < kMostAllocatedOutputs, "only the first ", kMostAllocatedOutputs,
            " outputs may have shapes that depend on data");
    prepared.to_allocate |= std::uint64_t{1} << i;
  }
  if (prepared.op->workspace_bytes) {
    prepared.workspace_bytes = prepared.op->workspace_bytes(prepared.shapes);
    prepared.workspace = context.reserve_scratch(prepared.workspace_bytes);
  }
  return [prepared](RunContext& run) { CustomOpAccess::run_kernel(prepared, run); };
}

void custom_gradient(GradientContext& context) {
  const Operation& node = context.op();
  BackwardContext backward = {
      node.inputs(), node.outputs(), {}, {}, CustomOpAccess::attributes(context.attrs())};
  for (int i = 0; i < context.output_count(); ++i) backward.gradients.push_back(context.grad(i));
  for (int i = 0; i < context.input_count(); ++i) backward.needed.push_back(context.needs(i));
  const std::vector<Output> gradients =
      definition_of(op_differentiated_as(context))->gradient(backward);
  require(std::ssize(gradients) == context.input_count(), "the gradient function gives ",
          gradients.size(), " tensors for ", context.input_count(), " inputs");
  for (int i = 0; i < context.input_count(); ++i) context.set(i, gradients[i]);
}

void check_definition(const CustomOp& op) {
  const auto is_word = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_'; };
  require(
      !op.name.empty() && absl::ascii_isalpha(op.name[0]) && std::ranges::all_of(op.name, is_word),
      "an op's name is a letter followed by letters, digits and underscores, not '",
      printable(op.name), "'");
  require(op.shape_rule && op.kernel, "the op '", op.name, "' needs a shape rule and a kernel");
  require(op.differentiable || !op.gradient, "the op '", op.name,
          "' has a gradient, but says that it is not differentiable");
}

// The result points into `given`.
Param param_for(const CustomInput& given) {
  DTypeSet dtypes;
  for (const DType dtype : given.dtypes) {
    require_dtype(dtype, kByteCopyable);
    dtypes = dtypes | DTypeSet::of({dtype});
  }
  return input(given.type_attribute.empty() ? nullptr : given.type_attribute.c_str(),
               given.dtypes.empty() ? kCommonDTypes : dtypes);
}

}  // namespace

void register_op(const Graph& graph, const CustomOp& op, Location where) {
  Change change(graph, where, "register the op " + printable(op.name), Intent::kSetting);
  check_definition(op);
  const auto kept = std::make_shared<const CustomOp>(op);
  OpDef definition = {
      .name = op.name,
      .defaults = CustomOpAccess::attrs(op.defaults),
      .traits = {.stateful = op.stateful, .acts_outside = op.stateful, .is_custom = true},
      .infer = infer_custom,
      .prepare = prepare_custom,
      .data = kept};
  for (const CustomInput& given : kept->inputs) definition.inputs.push_back(param_for(given));
  if (op.gradient) definition.gradient = custom_gradient;
  if (!op.differentiable) definition.gradient = kNoGradient;
  change.register_op(std::move(definition));
}

Operation ops::custom(const Graph& graph, std::string_view type, const OperandList& inputs,
                      const CustomOptions& options, Location where) {
  const OpDef* op = HandleAccess::store(graph)->ops().find_for_user(type);
  if (op == nullptr || !op->traits.is_custom) {
    throw NotFoundError(cat(where.to_string(), ": register_op() added no op '", printable(type),
                            "' to this graph"));
  }
  return add_op(graph, *op, inputs, CustomOpAccess::attrs(options.attributes), options.name, where);
}

}  // namespace kiln
