// Where values come from, and the ops that only order others: Const, Placeholder, Identity, NoOp.
#include "kiln/ops/state.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/operand_access.h"
#include "ops/state/state_ops.h"
#include "runtime/graph/handle_access.h"

namespace kiln {
namespace {

void infer_constant(InferContext& context) {
  const Tensor& value = context.attrs().get_tensor("value");
  require(value.has_value(), "the constant has no value");
  if (context.attrs().has("dtype")) {
    const DType dtype = context.attrs().get_dtype("dtype");
    require(dtype == value.dtype(), "its dtype is ", dtype, ", but its value is ", value.dtype());
  }
  context.add_constant_output(value);
}

void infer_placeholder(InferContext& context) {
  const DType dtype = context.attrs().get_dtype("dtype");
  require_dtype(dtype, kByteCopyable);
  context.add_output(dtype, context.attrs().get_shape("shape"));
}

void infer_placeholder_with_default(InferContext& context) {
  const Shape& shape = context.attrs().get_shape("shape");
  require(shape.is_compatible_with(context.shape(0)), "the default has shape ", context.shape(0),
          ", which does not fit ", shape);
  context.add_output(context.dtype(0), shape);
}

void infer_identity(InferContext& context) {
  TensorInfo info = context.input(0);
  if (info.kind == TensorInfo::Kind::kReferenceVariable) info.kind = TensorInfo::Kind::kValue;
  context.add_output(info);
}

}  // namespace

void register_source_ops(OpRegistry& registry) {
  registry.add({.name = "Const",
                .attrs = {"dtype", "value"},
                .infer = infer_constant,
                .gradient = kNoGradient});
  for (const char* name : {"Placeholder", "PlaceholderV2"}) {
    registry.add({.name = name,
                  .attrs = {"dtype", "shape"},
                  .defaults = {{"shape", Shape::unknown()}},
                  .traits = {.feedable = true},
                  .infer = infer_placeholder,
                  .gradient = kNoGradient});
  }
  registry.add({.name = "PlaceholderWithDefault",
                .inputs = {input("dtype", kByteCopyable)},
                .attrs = {"shape"},
                .traits = {.feedable = true, .forwards_inputs = true},
                .infer = infer_placeholder_with_default,
                .gradient = kPassGradientThrough});
  registry.add(
      {.name = "Identity",
       .inputs = {input("T", kByteCopyable | DTypeSet::of({DType::kResource})).or_tensor_list()},
       .traits = {.forwards_inputs = true},
       .infer = infer_identity,
       .gradient = kPassGradientThrough});
  registry.add({.name = "NoOp", .infer = [](InferContext&) {}, .gradient = kNoGradient});
}

namespace ops {

Output constant(const Graph& graph, const Operand& value, const ConstantOptions& options,
                Location where) {
  const Composite composite(graph, "Const", {value}, where);
  Tensor tensor;
  check_call("Const", where, [&] {
    require(!OperandAccess::join(nullptr, value), "the value cannot be a tensor of a graph");
    const DType dtype = options.dtype != DType::kInvalid ? options.dtype : dtype_of(value);
    tensor = OperandAccess::value(value, dtype).value_or(Tensor()).converted(dtype);
  });
  return add_tensor(graph, "Const", {}, {{"dtype", tensor.dtype()}, {"value", tensor}},
                    options.name);
}

Output placeholder(const Graph& graph, DType dtype, const Shape& shape, const OpOptions& options,
                   Location where) {
  return add_tensor(graph, "Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, options.name,
                    where);
}

Output placeholder_with_default(const Operand& input, const Shape& shape, const OpOptions& options,
                                Location where) {
  return add_tensor("PlaceholderWithDefault", {input}, {{"shape", shape}}, options.name, where);
}

Output identity(const Operand& input, const OpOptions& options, Location where) {
  return add_tensor("Identity", {input}, {}, options.name, where);
}

Operation no_op(const Graph& graph, const OpOptions& options, Location where) {
  return add_op(graph, "NoOp", {}, {}, options.name, where);
}

Operation group(const std::vector<Operation>& operations, const OpOptions& options,
                Location where) {
  require(!operations.empty(), "group at ", where.to_string(),
          ": there is nothing to group; use no_op(graph)");
  std::shared_ptr<GraphStore> store;
  NodeSpec spec{.name = options.name.empty() ? std::string_view("group_deps") : options.name};
  for (const Operation& operation : operations) {
    const Resolved resolved = HandleAccess::resolve(operation);
    store = join_stores(std::move(store), resolved);
    spec.controls.push_back(resolved.edge.node);
  }
  Change change(HandleAccess::graph(store), where, "add a group");
  spec.op = &store->ops().get("NoOp");
  return HandleAccess::operation(change.store().shared_from_this(),
                                 change.add_node(std::move(spec)));
}

}  // namespace ops
}  // namespace kiln
