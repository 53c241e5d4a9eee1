#include "runtime/tensor/tensor_list.h"

#include "runtime/base/check.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

void TensorList::reset(DType dtype, const Shape& element_shape) {
  dtype_ = dtype;
  promised_shape_ = element_shape;
  any_set_ = false;
  items_.clear();
}

Tensor TensorList::pop_back() noexcept {
  Tensor last = std::move(items_.back());
  items_.pop_back();
  return last;
}

std::size_t TensorList::bytes_for(std::size_t capacity) {
  return capacity == 0 ? 0 : heap_bytes(sizeof(TensorList)) + heap_bytes(capacity * sizeof(Tensor));
}

void TensorList::resize(std::size_t size) {
  if (size > capacity()) throw InternalError("a tensor list grows past the room that it has");
  items_.resize(size);
}

void TensorList::assign(const TensorList& other) {
  resize(other.size());
  *this = other;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved, which the check overlooks.
void TensorList::set(std::size_t index, Tensor element) {
  if (element.has_value()) {
    require(element.dtype() == dtype_ && promised_shape_.is_compatible_with(element.shape()),
            "a list of ", dtype_, " ", promised_shape_, " cannot hold ", element.dtype(), " ",
            element.shape());
    if (!any_set_) {
      common_shape_ = element.shape();
    } else if (common_shape_ != element.shape()) {
      common_shape_ = relax_shapes(common_shape_, element.shape());
    }
    any_set_ = true;
    own_characters(element);
  }
  items_[index] = std::move(element);
}

const TensorList* list_in(const Tensor& tensor) {
  return tensor.dtype() == DType::kVariant ? TensorAccess::buffer(tensor)->list() : nullptr;
}

}  // namespace kiln
