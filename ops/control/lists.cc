#include "ops/control/lists.h"

#include <algorithm>

#include "runtime/exec/frame_context.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

TensorInfo list_info(DType dtype, const Shape& element_shape) {
  if (!is_supported(dtype) && dtype != DType::kVariant) throw_unsupported_dtype(dtype, kStorable);
  return {.dtype = dtype, .kind = TensorInfo::Kind::kList, .shape = element_shape};
}

const TensorInfo& list_input(const OpContext& context, int index, DType dtype) {
  const TensorInfo& info = context.input(index);
  require(info.is_list(), "input ", index, " must be a tensor list");
  require(dtype == DType::kInvalid || dtype == info.dtype, "the list holds ", info.dtype, ", not ",
          dtype);
  return info;
}

Shape element_shape_from(const OpContext& context, int index) {
  const auto sizes = context.shape(index).rank() == 1 ? context.partial_ints(index) : std::nullopt;
  if (!sizes) return Shape::unknown();
  Shape shape;
  for (const auto& size : *sizes) shape.push_back(size.value_or(kAny));
  return shape;
}

Shape known_element_shape(const OpContext& context, int shape_index) {
  return merge_shapes(context.shape(0), element_shape_from(context, shape_index),
                      "the shapes of the list's elements");
}

Shape element_shape_in(const Tensor& tensor) {
  if (tensor.shape().rank() == 0) return Shape::unknown();
  return dispatch<kIndices>(tensor.dtype(), [&]<class T>() {
    Shape shape;
    for (const T size : tensor.values<T>()) shape.push_back(size);
    return shape;
  });
}

ListInput::ListInput(RunContext& run, int index)
    : owner(run.take_input(index)), list(list_in(owner)) {}

Tensor new_list(RunContext& run, DType dtype, const Shape& element_shape) {
  // A pooled list may be reused for another list in the next run. With this much room, that never
  // allocates for a short one.
  constexpr std::size_t kLeastCapacity = 8;
  RunState& state = FrameContext::of(run).run_state();
  BufferRef buffer = state.allocate_list();
  TensorList& list = buffer.get()->make_list();
  list.reset(dtype, element_shape);
  state.reserve(list, kLeastCapacity);
  return TensorAccess::over(std::move(buffer), DType::kVariant, {});
}

TensorList& writable_list(RunContext& run, Tensor& tensor) {
  if (!TensorAccess::buffer(tensor)->is_unique()) {
    Tensor copy = new_list(run, DType::kInvalid, {});
    TensorList& items = *TensorAccess::buffer(copy)->list();
    FrameContext::of(run).run_state().reserve(items, list_in(tensor)->size());
    items.assign(*list_in(tensor));
    tensor = std::move(copy);
  }
  return *TensorAccess::buffer(tensor)->list();
}

void resize_list(RunContext& run, TensorList& list, std::size_t size) {
  if (size > list.capacity()) {
    // Growing by half keeps a list that gains one element at a time linear.
    FrameContext::of(run).run_state().reserve(list, std::max(size, list.capacity() / 2 * 3));
  }
  list.resize(size);
}

void push_back(RunContext& run, Tensor& list, Tensor item) {
  TensorList& items = writable_list(run, list);
  resize_list(run, items, items.size() + 1);
  items.set(items.size() - 1, std::move(item));
}

std::size_t checked_index(std::int64_t index, std::size_t size) {
  require(index >= 0 && static_cast<std::size_t>(index) < size, "index ", index,
          " is out of range for a list of ", size, " elements");
  return static_cast<std::size_t>(index);
}

std::size_t checked_size(const Tensor& size) {
  const auto count = size.item<std::int32_t>();
  require(count >= 0, "a list cannot have ", count, " elements");
  return static_cast<std::size_t>(count);
}

Shape shape_of_unset(const TensorList& list, const Shape& told) {
  Shape shape = merge_shapes(list.promised_shape(), told, "the shapes of the list's elements");
  if (!shape.is_fully_defined()) {
    shape = merge_shapes(shape, list.element_shape(), "the shapes of the list's elements");
  }
  require(shape.is_fully_defined() && list.dtype() != DType::kVariant,
          "an element that was never set has no known shape: all that is known is ", shape);
  return shape;
}

Operand element_shape_operand(const Shape& shape) { return shape.has_rank() ? Operand(shape) : -1; }

DType element_dtype_of(const Output& list) { return HandleAccess::resolve(list).edge.info().dtype; }

Shape element_shape_of(const Output& list) { return HandleAccess::resolve(list).edge.info().shape; }

}  // namespace kiln
