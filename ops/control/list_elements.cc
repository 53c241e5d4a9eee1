// Making tensor lists, and the ops on one element at a time.
#include <algorithm>
#include <cstring>

#include "kiln/ops/array.h"
#include "kiln/ops/tensor_list.h"
#include "ops/autodiff/accumulate.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"
#include "ops/control/lists.h"
#include "ops/control/loop_recorder.h"

namespace kiln {
namespace {

// Marks a gradient's read of an element, which has the shape that the op is told. What the list
// knows is only what the elements that are set have in common, and this one may be unset.
constexpr const char* kHasItemShape = "_kiln_has_item_shape";

DType element_dtype(const OpContext& context) { return context.attrs().get_dtype("element_dtype"); }

// An int32 or int64 tensor from the pool.
template <class T>
Tensor ints(RunContext& run, const Shape& shape, std::span<const std::int64_t> values) {
  Tensor tensor = run.allocate_tensor(kDTypeOf<T>, shape);
  std::ranges::transform(values, tensor.mutable_values<T>().begin(),
                         [](std::int64_t value) { return static_cast<T>(value); });
  return tensor;
}

Tensor element_at(RunContext& run, const TensorList& list, std::size_t index, int shape_input) {
  if (list[index].has_value()) return list[index];
  Tensor zeros = run.allocate_tensor(
      list.dtype(), shape_of_unset(list, element_shape_in(run.take_input(shape_input))));
  std::memset(zeros.mutable_data(), 0, zeros.byte_size());
  return zeros;
}

void infer_new_list(InferContext& context) {
  context.add_output(list_info(element_dtype(context), element_shape_from(context, 0)));
}

// EmptyTensorList's second input bounds the size for compilers that need a bound, and is ignored.
template <bool kSized>
Kernel prepare_new_list(PrepareContext& context) {
  context.sets_own_outputs();
  return [dtype = element_dtype(context)](RunContext& run) {
    Tensor list = new_list(run, dtype, element_shape_in(run.take_input(0)));
    if (kSized) resize_list(run, writable_list(run, list), checked_size(run.take_input(1)));
    run.set_output(0, std::move(list));
  };
}

void infer_length(InferContext& context) {
  list_input(context, 0);
  context.add_output(DType::kInt32, {});
}

void run_length(RunContext& run) {
  const auto size = static_cast<std::int64_t>(ListInput(run, 0)->size());
  run.set_output(0, ints<std::int32_t>(run, {}, {&size, 1}));
}

void infer_element_shape(InferContext& context) {
  list_input(context, 0);
  context.add_output(context.attrs().get_dtype("shape_type"), Shape::unknown());
}

Kernel prepare_element_shape(PrepareContext& context) {
  context.sets_own_outputs();
  return dispatch<kIndices>(context.output_dtype(0), []<class T>() -> Kernel {
    return [](RunContext& run) {
      const Shape shape = ListInput(run, 0)->promised_shape();
      run.set_output(0, shape.has_rank() ? ints<T>(run, {shape.rank()}, shape.dims())
                                         : ints<T>(run, {}, {&kAny, 1}));
    };
  });
}

TensorInfo element_info(const OpContext& context, int shape_input) {
  const DType dtype = list_input(context, 0, element_dtype(context)).dtype;
  if (dtype != DType::kVariant) {
    return {.dtype = dtype,
            .shape = context.attrs().has(kHasItemShape)
                         ? element_shape_from(context, shape_input)
                         : known_element_shape(context, shape_input)};
  }
  // A list of lists does not know what is in them.
  return list_info(context.attrs().get_dtype("_element_dtype"),
                   context.attrs().get_shape("_element_shape"));
}

void run_get_item(RunContext& run) {
  const ListInput list(run, 0);
  const std::size_t index = checked_index(run.take_input(1).item<std::int32_t>(), list->size());
  LoopRecorder::prepare_to_read(run, *list.list, static_cast<std::int64_t>(index));
  run.set_output(0, element_at(run, *list.list, index, 2));
}

// The list's shape may only be what its elements so far have in common, so a new one can widen it.
void infer_list_with_item(InferContext& context) {
  const int item = context.input_count() - 1;
  const bool nested = context.input(item).is_list();
  const TensorInfo& list = list_input(context, 0, nested ? DType::kVariant : context.dtype(item));
  context.add_output(
      list_info(list.dtype, nested ? list.shape : relax_shapes(list.shape, context.shape(item))));
}

Kernel prepare_set_item(PrepareContext& context) {
  context.sets_own_outputs();
  const char* attr = "resize_if_index_out_of_bounds";
  return [grows = context.attrs().has(attr) && context.attrs().get_bool(attr)](RunContext& run) {
    Tensor owner = run.take_input(0);
    TensorList& list = writable_list(run, owner);
    const std::int64_t index = run.take_input(1).item<std::int32_t>();
    if (grows && index >= std::ssize(list)) resize_list(run, list, index + 1);
    set_element(run, list, checked_index(index, list.size()), run.take_input(2));
    run.set_output(0, std::move(owner));
  };
}

void run_push_back(RunContext& run) {
  Tensor list = run.take_input(0);
  push_back(run, list, run.take_input(1));
  run.set_output(0, std::move(list));
}

void infer_same_list(InferContext& context) { context.add_output(list_input(context, 0)); }

void infer_pop_back(InferContext& context) {
  infer_same_list(context);
  context.add_output(element_info(context, 1));
}

void run_pop_back(RunContext& run) {
  Tensor owner = run.take_input(0);
  TensorList& list = writable_list(run, owner);
  require(list.size() > 0, "cannot pop from an empty list");
  LoopRecorder::prepare_to_read(run, list, std::ssize(list) - 1);
  run.set_output(1, element_at(run, list, list.size() - 1, 1));
  resize_list(run, list, list.size() - 1);
  run.set_output(0, std::move(owner));
}

void run_resize(RunContext& run) {
  Tensor list = run.take_input(0);
  resize_list(run, writable_list(run, list), checked_size(run.take_input(1)));
  run.set_output(0, std::move(list));
}

void run_zeros_like(RunContext& run) {
  const ListInput like(run, 0);
  Tensor zeros = new_list(run, like->dtype(), like->element_shape());
  resize_list(run, writable_list(run, zeros), like->size());
  run.set_output(0, std::move(zeros));
}

void infer_sum(InferContext& context) {
  TensorInfo sum = list_input(context, 0);
  for (int i = 1; i < context.input_count(); ++i)
    sum = relax(sum, list_input(context, i, sum.dtype));
  context.add_output(sum);
}

Kernel prepare_sum(PrepareContext& context) {
  context.sets_own_outputs();
  return [count = context.input_count()](RunContext& run) {
    Tensor owner = run.take_input(0);
    TensorList& sum = writable_list(run, owner);
    for (int input = 1; input < count; ++input) add_list(run, sum, *ListInput(run, input).list);
    run.set_output(0, std::move(owner));
  };
}

// An unset element of a list's gradient is zeros in the shape of the item that it belongs to.
Attrs like_item(const Output& item) {
  return {{"element_dtype", item.dtype()}, {kHasItemShape, true}};
}

void differentiate_get_item(GradientContext& context) {
  const Output gradient = context.grad();
  const Output none =
      ops::tensor_list(context.graph(), gradient.dtype(), forward_length(context.input(0)));
  context.set(0, ops::tensor_list_set_item(none, context.input(1), gradient));
}

void differentiate_set_item(GradientContext& context) {
  const Output gradient = context.grad();
  const Output& index = context.input(1);
  const Output& item = context.input(2);
  const Output own =
      add_tensor("TensorListGetItem", {gradient, index, ops::shape(item)}, like_item(item));
  context.set(2, own);
  if (!context.needs(0)) return;
  Output rest = ops::tensor_list_set_item(gradient, index, ops::zeros_like(own));
  const char* grows = "resize_if_index_out_of_bounds";
  if (context.attrs().has(grows) && context.attrs().get_bool(grows)) {
    rest = ops::tensor_list_resize(rest, forward_length(context.input(0)));
  }
  context.set(0, rest);
}

void differentiate_push_back(GradientContext& context) {
  const Output& item = context.input(1);
  const Operation popped = add_op("TensorListPopBack", {context.grad(), ops::shape(item)},
                                  like_item(item), {}, Location::here());
  context.set(0, popped.output(0));
  context.set(1, popped.output(1));
}

void differentiate_pop_back(GradientContext& context) {
  context.set(0, ops::tensor_list_push_back(context.grad(0), context.grad(1)));
}

void differentiate_resize(GradientContext& context) {
  context.set(0, ops::tensor_list_resize(context.grad(), forward_length(context.input(0))));
}

void differentiate_sum(GradientContext& context) {
  for (int i = 0; i < context.input_count(); ++i) context.set(i, context.grad());
}

// Numbers take the dtype of the list's elements.
Output add_with_item(const char* type, const Output& list, OperandList inputs, const Operand& item,
                     const ops::OpOptions& options, Location where) {
  OperandList all = inputs;
  all.push_back(item);
  const Composite composite(type, all, where);
  inputs.push_back(composite.tensor(item, element_dtype_of(list)));
  return add_tensor(type, inputs, {}, options.name);
}

}  // namespace

void register_list_element_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, std::vector<Param> inputs, InferFn infer,
                       PrepareFn prepare, GradientRule gradient,
                       std::vector<const char*> attrs = {}) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .attrs = std::move(attrs),
                  .traits = {.internal = name[0] == '_'},
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = gradient});
  };
  const Param shape = whole(input("shape_type", kIndices));
  add("EmptyTensorList", {shape, kInt32Input}, infer_new_list, prepare_new_list<false>, kNoGradient,
      {"element_dtype"});
  add("TensorListReserve", {shape, kInt32Input}, infer_new_list, prepare_new_list<true>,
      kNoGradient, {"element_dtype"});
  add("TensorListLength", {kListInput}, infer_length, prepare_list_op<run_length>, kNoGradient);
  add("TensorListElementShape", {kListInput}, infer_element_shape, prepare_element_shape,
      kNoGradient, {"shape_type"});
  add("TensorListGetItem", {kListInput, kInt32Input, kInt32Input},
      [](InferContext& context) { context.add_output(element_info(context, 2)); },
      prepare_list_op<run_get_item>, differentiate_get_item, {"element_dtype"});
  add("TensorListSetItem", {kListInput, kInt32Input, kItemInput.or_tensor_list()},
      infer_list_with_item, prepare_set_item, differentiate_set_item,
      {"resize_if_index_out_of_bounds"});
  add("TensorListPushBack", {kListInput, kItemInput.or_tensor_list()}, infer_list_with_item,
      prepare_list_op<run_push_back>, differentiate_push_back);
  add("TensorListPopBack", {kListInput, kInt32Input}, infer_pop_back, prepare_list_op<run_pop_back>,
      differentiate_pop_back, {"element_dtype"});
  add("TensorListResize", {kListInput, kInt32Input}, infer_same_list, prepare_list_op<run_resize>,
      differentiate_resize);
  add("_ListZerosLike", {kListInput}, infer_same_list, prepare_list_op<run_zeros_like>,
      kNoGradient);
  add("_ListAddN", {whole(input_list("T", "N", kNumbersAndBool)).or_tensor_list()}, infer_sum,
      prepare_sum, differentiate_sum);
}

namespace ops {

Output tensor_list(const Graph& graph, DType dtype, const Operand& size, const Shape& element_shape,
                   const OpOptions& options, Location where) {
  return add_tensor(graph, "TensorListReserve", {element_shape_operand(element_shape), size},
                    {{"element_dtype", dtype}}, options.name, where);
}

Output tensor_list_length(const Output& list, const OpOptions& options, Location where) {
  return add_tensor("TensorListLength", {list}, {}, options.name, where);
}

Output tensor_list_get_item(const Output& list, const Operand& index, const OpOptions& options,
                            Location where) {
  return add_tensor("TensorListGetItem", {list, index, -1},
                    {{"element_dtype", element_dtype_of(list)}}, options.name, where);
}

Output tensor_list_set_item(const Output& list, const Operand& index, const Operand& item,
                            const OpOptions& options, Location where) {
  return add_with_item("TensorListSetItem", list, {list, index}, item, options, where);
}

Output tensor_list_push_back(const Output& list, const Operand& item, const OpOptions& options,
                             Location where) {
  return add_with_item("TensorListPushBack", list, {list}, item, options, where);
}

PopResult tensor_list_pop_back(const Output& list, const OpOptions& options, Location where) {
  const Operation popped = add_op("TensorListPopBack", {list, -1},
                                  {{"element_dtype", element_dtype_of(list)}}, options.name, where);
  return {popped.output(0), popped.output(1)};
}

Output tensor_list_resize(const Output& list, const Operand& size, const OpOptions& options,
                          Location where) {
  return add_tensor("TensorListResize", {list, size}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
