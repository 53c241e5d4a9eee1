// Between a tensor list and one tensor that holds many of its elements.
#include <algorithm>
#include <cstring>

#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "kiln/ops/tensor_list.h"
#include "ops/autodiff/accumulate.h"
#include "ops/common/builder.h"
#include "ops/control/control_ops.h"
#include "ops/control/lists.h"
#include "runtime/exec/frame_context.h"

namespace kiln {
namespace {

constexpr std::string_view kElementShapes = "the shapes of the list's elements";

Shape row_shape(const Shape& shape) {
  require_min_rank(shape, 1, "the tensor");
  return sub_shape(shape, 1, shape.rank());
}

Shape with_open_first_size(const Shape& row) { return concat_shapes({kAny}, row); }

// Copies the next `shape` of elements out of a tensor.
Tensor take_piece(RunContext& run, DType dtype, const Shape& shape, const std::byte*& source) {
  Tensor piece = run.allocate_tensor(dtype, shape);
  std::memcpy(piece.mutable_data(), source, piece.byte_size());
  source += piece.byte_size();
  FrameContext::of(run).own_strings(piece);
  return piece;
}

// Copies an element, or `bytes` zeros for an unset one, into a tensor.
void put_piece(const Tensor& element, std::size_t bytes, std::byte*& target) {
  element.has_value() ? std::memcpy(target, element.data(), bytes) : std::memset(target, 0, bytes);
  target += bytes;
}

// Puts row i at indices[i], or without indices at i, making the list longer if need be.
void set_rows(RunContext& run, Tensor list, const Tensor& tensor, const Tensor* indices) {
  const Shape row = row_shape(tensor.shape());
  const std::int64_t count = tensor.shape()[0];
  if (indices != nullptr) {
    merge_shapes(indices->shape(), {count}, "the numbers of indices and of rows");
  }
  TensorList& items = writable_list(run, list);
  if (indices == nullptr) resize_list(run, items, count);
  const auto* source = static_cast<const std::byte*>(tensor.data());
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t place = indices != nullptr ? indices->values<std::int32_t>()[i] : i;
    if (place >= std::ssize(items)) resize_list(run, items, place + 1);
    set_element(run, items, checked_index(place, items.size()),
                take_piece(run, tensor.dtype(), row, source));
  }
  run.set_output(0, std::move(list));
}

template <int kShapeInput>
void infer_list_of_rows(InferContext& context) {
  context.add_output(list_info(
      context.dtype(0), merge_shapes(row_shape(context.shape(0)),
                                     element_shape_from(context, kShapeInput), kElementShapes)));
}

void run_from_tensor(RunContext& run) {
  const Tensor tensor = run.take_input(0);
  // With no rows, only the promise tells what they would have been like.
  const Shape told = element_shape_in(run.take_input(1));
  const Shape promised = tensor.num_elements() == 0 ? row_shape(tensor.shape()) : told;
  set_rows(run, new_list(run, tensor.dtype(), promised), tensor, nullptr);
}

void run_scatter(RunContext& run) {
  const Tensor tensor = run.take_input(0);
  const Tensor indices = run.take_input(1);
  Tensor list = new_list(run, tensor.dtype(), element_shape_in(run.take_input(2)));
  if (FrameContext::of(run).call()->input_count > 3) {
    resize_list(run, writable_list(run, list), std::max(0, run.take_input(3).item<std::int32_t>()));
  }
  set_rows(run, std::move(list), tensor, &indices);
}

void infer_scatter_into(InferContext& context) {
  const TensorInfo& list = list_input(context, 0, context.dtype(1));
  context.add_output(list_info(list.dtype, relax_shapes(list.shape, row_shape(context.shape(1)))));
}

void run_scatter_into(RunContext& run) {
  const Tensor indices = run.take_input(2);
  set_rows(run, run.take_input(0), run.take_input(1), &indices);
}

void infer_split(InferContext& context) {
  context.add_output(
      list_info(context.dtype(0), with_open_first_size(row_shape(context.shape(0)))));
}

void run_split(RunContext& run) {
  const Tensor tensor = run.take_input(0);
  const Shape row = row_shape(tensor.shape());
  Tensor list = new_list(run, tensor.dtype(), with_open_first_size(row));
  const auto* source = static_cast<const std::byte*>(tensor.data());
  std::int64_t left = tensor.shape()[0];
  for (const std::int64_t length : run.take_input(2).values<std::int64_t>()) {
    require(length >= 0 && length <= left, "the lengths do not add up to ", tensor.shape()[0]);
    left -= length;
    push_back(run, list, take_piece(run, tensor.dtype(), concat_shapes({length}, row), source));
  }
  require(left == 0, "the lengths do not add up to ", tensor.shape()[0]);
  run.set_output(0, std::move(list));
}

const TensorInfo& list_to_join(const OpContext& context) {
  const TensorInfo& list = list_input(context, 0, context.attrs().get_dtype("element_dtype"));
  if (!is_supported(list.dtype)) throw_unsupported_dtype(list.dtype, kStorable);
  return list;
}

void infer_stack(InferContext& context) {
  const std::int64_t count = std::max(kAny, context.attrs().get_int("num_elements"));
  context.add_output(list_to_join(context).dtype,
                     concat_shapes({count}, known_element_shape(context, 1)));
}

void infer_gather(InferContext& context) {
  context.add_output(list_to_join(context).dtype,
                     concat_shapes(with_rank(context.shape(1), 1, "the indices"),
                                   known_element_shape(context, 2)));
}

void stack_elements(RunContext& run, const TensorList& list, std::int64_t count, const Shape& told,
                    FunctionRef<std::size_t(std::int64_t)> place) {
  Shape row = told;
  for (std::int64_t i = 0; i < count; ++i) {
    if (list[place(i)].has_value()) row = merge_shapes(row, list[place(i)].shape(), kElementShapes);
  }
  if (!row.is_fully_defined()) row = shape_of_unset(list, row);
  Tensor stacked = run.allocate_tensor(list.dtype(), concat_shapes({count}, row));
  auto* target = static_cast<std::byte*>(stacked.mutable_data());
  for (std::int64_t i = 0; i < count; ++i) {
    put_piece(list[place(i)], byte_size(list.dtype(), row), target);
  }
  run.set_output(0, std::move(stacked));
}

void run_stack(RunContext& run) {
  const ListInput list(run, 0);
  stack_elements(run, *list.list, std::ssize(*list.list), element_shape_in(run.take_input(1)),
                 [](std::int64_t i) { return static_cast<std::size_t>(i); });
}

void run_gather(RunContext& run) {
  const ListInput list(run, 0);
  const Values<std::int32_t> indices = run.take_input(1).values<std::int32_t>();
  stack_elements(run, *list.list, std::ssize(indices), element_shape_in(run.take_input(2)),
                 [&](std::int64_t i) { return checked_index(indices[i], list->size()); });
}

// TensorListConcat has the elements' shape as an attribute, and its V2 as an input.
Shape told_concat_shape(const OpContext& context) {
  return context.input_count() > 1 ? element_shape_from(context, 1)
                                   : context.attrs().get_shape("element_shape");
}

void infer_concat(InferContext& context) {
  const TensorInfo& list = list_to_join(context);
  const Shape row =
      merge_shapes(row_shape(list.shape), row_shape(told_concat_shape(context)), kElementShapes);
  context.add_output(list.dtype, with_open_first_size(row));
  context.add_output(DType::kInt64, {kAny});
}

void concat_elements(RunContext& run, const TensorList& list, const Shape& told,
                     const Tensor& leading) {
  Shape row = merge_shapes(row_shape(told), row_shape(list.element_shape()), kElementShapes);
  Tensor lengths = run.allocate_tensor(DType::kInt64, {std::ssize(list)});
  const std::span<std::int64_t> length = lengths.mutable_values<std::int64_t>();
  std::int64_t total = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i].has_value()) {
      row = merge_shapes(row, row_shape(list[i].shape()), kElementShapes);
      length[i] = list[i].shape()[0];
    } else {
      const bool given = std::cmp_less(i, leading.num_elements());
      length[i] = given ? leading.values<std::int64_t>()[i] : shape_of_unset(list, told)[0];
      require(length[i] >= 0, "an element cannot have ", length[i], " rows");
    }
    total = add_dims(total, length[i]);
  }
  Tensor joined = run.allocate_tensor(list.dtype(), concat_shapes({total}, row));
  auto* target = static_cast<std::byte*>(joined.mutable_data());
  for (std::size_t i = 0; i < list.size(); ++i) {
    put_piece(list[i], length[i] * byte_size(list.dtype(), row), target);
  }
  run.set_output(0, std::move(joined));
  run.set_output(1, std::move(lengths));
}

Kernel prepare_concat(PrepareContext& context) {
  context.sets_own_outputs();
  return
      [told = told_concat_shape(context), has_inputs = context.input_count() > 1](RunContext& run) {
        concat_elements(run, *ListInput(run, 0).list,
                        has_inputs ? element_shape_in(run.take_input(1)) : told,
                        has_inputs ? run.take_input(2) : Tensor());
      };
}

Output row_shape_of(const Output& tensor) { return ops::slice(ops::shape(tensor), {1}, {-1}); }

Output gradient_of_rows(const Output& list_gradient, const Output& tensor, const Output& indices) {
  return add_tensor("TensorListGather", {list_gradient, indices, row_shape_of(tensor)},
                    {{"element_dtype", tensor.dtype()}});
}

void differentiate_from_tensor(GradientContext& context) {
  const Output& tensor = context.input(0);
  context.set(0, gradient_of_rows(context.grad(), tensor, ops::range(ops::shape(tensor)[0])));
}

void differentiate_scatter(GradientContext& context) {
  context.set(0, gradient_of_rows(context.grad(), context.input(0), context.input(1)));
}

void differentiate_scatter_into(GradientContext& context) {
  const Output gradient = context.grad();
  const Output rows = gradient_of_rows(gradient, context.input(1), context.input(2));
  context.set(1, rows);
  if (!context.needs(0)) return;
  const Output rest = ops::tensor_list_scatter(gradient, context.input(2), ops::zeros_like(rows));
  context.set(0, ops::tensor_list_resize(rest, forward_length(context.input(0))));
}

void differentiate_split(GradientContext& context) {
  const Output& tensor = context.input(0);
  const Output shape = ops::concat({Operand({-1}), row_shape_of(tensor)}, 0);
  context.set(0, add_tensor("TensorListConcatV2", {context.grad(), shape, context.input(2)},
                            {{"element_dtype", tensor.dtype()}}));
}

void differentiate_stack(GradientContext& context) {
  context.set(0, ops::tensor_list_from_tensor(context.grad()));
}

// Gives each row the sum of the rows that have the same index. No shape here depends on data.
Output summed_over_repeats(const Output& rows, const Output& indices) {
  if (indices.op().type() == "Range") return rows;
  const Output group = ops::unique(indices).idx;
  return ops::gather(ops::unsorted_segment_sum(rows, group, ops::size(indices)), group);
}

// Only the elements that were gathered are set, so the cost does not depend on the list's length.
void differentiate_gather(GradientContext& context) {
  const Output rows = summed_over_repeats(context.grad(), context.input(1));
  const Output none =
      ops::tensor_list(context.graph(), rows.dtype(), forward_length(context.input(0)));
  context.set(0, ops::tensor_list_scatter(none, context.input(1), rows));
}

void differentiate_concat(GradientContext& context) {
  context.set(0, ops::tensor_list_split(context.grad(), context.output(1)));
}

}  // namespace

void register_list_tensor_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, std::vector<Param> inputs, InferFn infer,
                       PrepareFn prepare, GradientRule gradient,
                       std::vector<const char*> attrs = {}, Attrs defaults = {}) {
    registry.add({.name = name,
                  .inputs = std::move(inputs),
                  .attrs = std::move(attrs),
                  .defaults = std::move(defaults),
                  .infer = infer,
                  .prepare = prepare,
                  .gradient = gradient});
  };
  const Param shape = whole(input("shape_type", kIndices));
  const Param lengths = whole(input(DType::kInt64));
  add("TensorListFromTensor", {kItemInput, shape}, infer_list_of_rows<1>,
      prepare_list_op<run_from_tensor>, differentiate_from_tensor);
  add("TensorListScatter", {kItemInput, kInt32Input, shape}, infer_list_of_rows<2>,
      prepare_list_op<run_scatter>, differentiate_scatter);
  add("TensorListScatterV2", {kItemInput, kInt32Input, shape, kInt32Input}, infer_list_of_rows<2>,
      prepare_list_op<run_scatter>, differentiate_scatter);
  add("TensorListScatterIntoExistingList", {kListInput, kItemInput, kInt32Input},
      infer_scatter_into, prepare_list_op<run_scatter_into>, differentiate_scatter_into);
  add("TensorListSplit", {kItemInput, shape, lengths}, infer_split, prepare_list_op<run_split>,
      differentiate_split);
  add("TensorListStack", {kListInput, kInt32Input}, infer_stack, prepare_list_op<run_stack>,
      differentiate_stack, {"element_dtype", "num_elements"}, {{"num_elements", -1}});
  add("TensorListGather", {kListInput, kInt32Input, kInt32Input}, infer_gather,
      prepare_list_op<run_gather>, differentiate_gather, {"element_dtype"});
  add("TensorListConcat", {kListInput}, infer_concat, prepare_concat, differentiate_concat,
      {"element_dtype", "element_shape"}, {{"element_shape", Shape::unknown()}});
  add("TensorListConcatV2", {kListInput, shape, lengths}, infer_concat, prepare_concat,
      differentiate_concat, {"element_dtype"});
}

namespace ops {

Output tensor_list_from_tensor(const Operand& tensor, const OpOptions& options, Location where) {
  const Shape shape = shape_of(tensor);
  const Shape row = sub_shape(shape, 1, shape.rank());
  return add_tensor("TensorListFromTensor", {tensor, element_shape_operand(row)}, {}, options.name,
                    where);
}

Output tensor_list_stack(const Output& list, const ListJoinOptions& options, Location where) {
  return add_tensor("TensorListStack", {list, element_shape_operand(options.element_shape)},
                    {{"element_dtype", element_dtype_of(list)}}, options.name, where);
}

Output tensor_list_gather(const Output& list, const Operand& indices,
                          const ListJoinOptions& options, Location where) {
  return add_tensor("TensorListGather",
                    {list, indices, element_shape_operand(options.element_shape)},
                    {{"element_dtype", element_dtype_of(list)}}, options.name, where);
}

Output tensor_list_concat(const Output& list, const ListJoinOptions& options, Location where) {
  // TensorFlow's kernel needs the attribute to repeat what the list knows.
  const Shape shape =
      options.element_shape.has_rank() ? options.element_shape : element_shape_of(list);
  return add_tensor("TensorListConcat", {list},
                    {{"element_dtype", element_dtype_of(list)}, {"element_shape", shape}},
                    options.name, where);
}

Output tensor_list_scatter(const Output& list, const Operand& indices, const Operand& tensor,
                           const OpOptions& options, Location where) {
  return add_tensor("TensorListScatterIntoExistingList", {list, tensor, indices}, {}, options.name,
                    where);
}

Output tensor_list_split(const Operand& tensor, const Operand& lengths, const OpOptions& options,
                         Location where) {
  return add_tensor("TensorListSplit", {tensor, -1, lengths}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
