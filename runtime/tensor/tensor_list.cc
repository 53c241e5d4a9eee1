#include "runtime/tensor/tensor_list.h"

#include "runtime/base/check.h"
#include "runtime/base/machine_memory.h"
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
  // A pooled list may be reused for another list in the next run. With this much room, that never
  // allocates for a short one.
  constexpr std::size_t kLeastCapacity = 8;
  items_.reserve(kLeastCapacity);
}

Tensor TensorList::pop_back() noexcept {
  Tensor last = std::move(items_.back());
  items_.pop_back();
  return last;
}

void TensorList::resize(std::size_t size) {
  if (size > machine_memory() / (4 * sizeof(Tensor))) {
    throw ResourceExhaustedError(
        cat("a tensor list of ", size, " elements is past the machine's memory limit"));
  }
  items_.resize(size);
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
