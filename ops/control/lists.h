// What the ops on tensor lists share. They take every input as a whole Tensor and make their own
// outputs, so they work on any shapes without being planned again.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/operand.h"
#include "runtime/op/op.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {

constexpr Param whole(Param param) { return param.used_as(Param::Use::kTensor); }
inline constexpr Param kListInput = whole(input(nullptr, kByteCopyable)).or_tensor_list();
inline constexpr Param kInt32Input = whole(input(DType::kInt32));
inline constexpr Param kItemInput = whole(input("element_dtype", kByteCopyable));

using ListKernel = void (*)(RunContext&);
template <ListKernel kRun>
Kernel prepare_list_op(PrepareContext& context) {
  context.sets_own_outputs();
  return kRun;
}

// For shape rules.
TensorInfo list_info(DType dtype, const Shape& element_shape);
// The input, which must be a list; of `dtype`, if that is given.
const TensorInfo& list_input(const OpContext& context, int index, DType dtype = DType::kInvalid);
// What is known of an input in which -1 means an unknown size, or by itself an unknown rank.
Shape element_shape_from(const OpContext& context, int index);
// The shape of the elements of the list at input 0, with what input `shape_index` adds.
Shape known_element_shape(const OpContext& context, int shape_index);

// For kernels.
Shape element_shape_in(const Tensor& tensor);
// Input `index`, a list that stays as it is.
struct ListInput {
  ListInput(RunContext& run, int index);
  const TensorList* operator->() const { return list; }

  Tensor owner;
  const TensorList* list;
};
Tensor new_list(RunContext& run, DType dtype, const Shape& element_shape);
// The list in `tensor`, which is replaced by a copy first if it is shared.
TensorList& writable_list(RunContext& run, Tensor& tensor);
// The blocks that these four make count against the session's memory limit.
void resize_list(RunContext& run, TensorList& list, std::size_t size);
void set_element(RunContext& run, TensorList& list, std::size_t index, Tensor item);
void push_back(RunContext& run, Tensor& list, Tensor item);
void add_list(RunContext& run, TensorList& sum, const TensorList& term);
// Throws unless 0 <= index < size.
std::size_t checked_index(std::int64_t index, std::size_t size);
std::size_t checked_size(const Tensor& size);
// The shape that an unset element has, given what the op was told.
Shape shape_of_unset(const TensorList& list, const Shape& told);

// For builders and gradients.
Operand element_shape_operand(const Shape& shape);
DType element_dtype_of(const Output& list);
Shape element_shape_of(const Output& list);
// The length of a list of the forward pass, for a gradient; see add_beside().
Output forward_length(const Output& list);

}  // namespace kiln
