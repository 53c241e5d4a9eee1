// Tensor lists, as the TensorList ops and the tapes of loops pass them around.
#pragma once

#include <cstddef>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

// The value of a tensor list during a run. It travels as a Tensor of dtype kVariant whose buffer
// owns it, so it is shared, and copied on write, like any other.
class TensorList {
 public:
  // Empties the list. Every element must be compatible with `element_shape`, the promised shape.
  void reset(DType dtype, const Shape& element_shape);
  // Removes the last element, and gives the caller its reference.
  Tensor pop_back() noexcept;

  DType dtype() const { return dtype_; }
  // What is known of all elements: as much as those that were set have in common.
  const Shape& element_shape() const { return any_set_ ? common_shape_ : promised_shape_; }
  const Shape& promised_shape() const { return promised_shape_; }
  std::size_t size() const { return items_.size(); }
  // Without a value if it was never set, which stands for zeros.
  const Tensor& operator[](std::size_t index) const { return items_[index]; }

  // What a list takes with room for `capacity` elements, and what this one does; without the
  // elements' own buffers.
  static std::size_t bytes_for(std::size_t capacity);
  std::size_t bytes() const { return bytes_for(capacity()); }
  std::size_t capacity() const { return items_.capacity(); }
  // The only call that allocates, so that a run can charge for the memory first.
  void reserve(std::size_t capacity) { items_.reserve(capacity); }

  // These two need the capacity.
  void resize(std::size_t size);
  void assign(const TensorList& other);
  // Throws InvalidArgumentError if the element has another dtype or does not fit the promised
  // shape.
  void set(std::size_t index, Tensor element);

 private:
  DType dtype_ = DType::kInvalid;
  Shape promised_shape_;
  Shape common_shape_;
  bool any_set_ = false;
  std::vector<Tensor> items_;
};

// The list that the tensor carries, or null.
const TensorList* list_in(const Tensor& tensor);

}  // namespace kiln
