#include "ops/control/lists.h"

#include <algorithm>

#include "ops/autodiff/accumulate.h"
#include "runtime/base/machine_memory.h"
#include "runtime/exec/frame_context.h"
#include "runtime/graph/handle_access.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

Tensor new_list_block(RunContext& run) {
  return TensorAccess::over(FrameContext::of(run).run_state().allocate_list(), DType::kVariant, {});
}

Tensor add_elements(RunContext& run, const Tensor& a, const Tensor& b) {
  merge_shapes(a.shape(), b.shape(), "the shapes of the elements to add");
  Tensor sum = run.allocate_tensor(a.dtype(), a.shape());
  dispatch<kFloats | kNarrowFloats | kComplexes>(a.dtype(), [&]<class T>() {
    std::ranges::transform(a.values<T>(), b.values<T>(), sum.mutable_values<T>().begin(),
                           [](T x, T y) { return T(plain_value(x) + plain_value(y)); });
  });
  return sum;
}

}  // namespace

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
  Tensor list = new_list_block(run);
  TensorAccess::buffer(list)->list()->reset(dtype, element_shape);
  return list;
}

TensorList& writable_list(RunContext& run, Tensor& tensor) {
  // A list with a source has only one reader; see accumulators.h.
  if (!TensorAccess::buffer(tensor)->is_unique() && list_in(tensor)->source() == nullptr) {
    Tensor copy = new_list_block(run);
    *TensorAccess::buffer(copy)->list() = *list_in(tensor);
    tensor = std::move(copy);
  }
  return *TensorAccess::buffer(tensor)->list();
}

void resize_list(RunContext& run, TensorList& list, std::size_t size) {
  // Unset elements take no memory, but the ops that visit each of them would seem to hang.
  const std::size_t limit = FrameContext::of(run).run_state().memory.limit();
  if (size > list.size() + 1 && size > std::min(limit, machine_memory() / 4) / sizeof(Tensor)) {
    throw ResourceExhaustedError(cat("a tensor list of ", size,
                                     " elements is past the session's memory limit of ",
                                     format_bytes(limit)));
  }
  list.resize(size, [&] { return new_list_block(run); });
}

void set_element(RunContext& run, TensorList& list, std::size_t index, Tensor item) {
  list.set(index, std::move(item), [&] { return new_list_block(run); });
}

void push_back(RunContext& run, Tensor& list, Tensor item) {
  TensorList& items = writable_list(run, list);
  resize_list(run, items, items.size() + 1);
  set_element(run, items, items.size() - 1, std::move(item));
}

void add_list(RunContext& run, TensorList& sum, const TensorList& term) {
  sum.add(
      term, [&](const Tensor& a, const Tensor& b) { return add_elements(run, a, b); },
      [&] { return new_list_block(run); });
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

Output forward_length(const Output& list) { return add_beside("TensorListLength", list); }

}  // namespace kiln
