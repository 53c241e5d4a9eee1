#include "runtime/tensor/strings.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

template <class Text>
Tensor tensor_of_strings(const Shape& shape, std::span<const Text> strings) {
  require(shape.is_fully_defined() && std::cmp_equal(shape.num_elements(), strings.size()),
          "a tensor of shape ", shape, " needs ", shape.num_elements(), " values, but got ",
          strings.size());
  Tensor tensor = TensorAccess::uninitialized(DType::kString, shape);
  std::ranges::copy(strings, static_cast<std::string_view*>(tensor.mutable_data()));
  own_characters(tensor);
  return tensor;
}

}  // namespace

void own_characters(Tensor& tensor, FunctionRef<BufferRef(std::size_t)> allocate) {
  Buffer* buffer = TensorAccess::buffer(tensor);
  if (tensor.dtype() != DType::kString || buffer->owns_characters()) return;
  const std::span strings(reinterpret_cast<std::string_view*>(buffer->data()),
                          tensor.num_elements());
  std::size_t total = 0;
  for (const std::string_view text : strings) {
    if (__builtin_add_overflow(total, text.size(), &total)) {
      throw ResourceExhaustedError("the strings are past the machine's memory limit");
    }
  }
  BufferRef characters = allocate(total);
  auto* next = reinterpret_cast<char*>(characters.get()->data());
  for (std::string_view& text : strings) {
    std::ranges::copy(text, next);
    text = {next, text.size()};
    next += text.size();
  }
  buffer->set_characters(std::move(characters));
}

std::size_t bytes_held(const Tensor& tensor) {
  // A look-up table fills its buffer, whatever its shape says.
  if (tensor.dtype() == DType::kResource) return TensorAccess::buffer(tensor)->capacity();
  const Buffer* characters =
      tensor.has_value() ? TensorAccess::buffer(tensor)->characters() : nullptr;
  return tensor.byte_size() + (characters != nullptr ? characters->capacity() : 0);
}

Tensor Tensor::from_strings(const Shape& shape, std::span<const std::string> strings) {
  return tensor_of_strings(shape, strings);
}

Tensor Tensor::from_strings(const Shape& shape, std::span<const std::string_view> strings) {
  return tensor_of_strings(shape, strings);
}

Tensor Tensor::filled_with_string(const Shape& shape, std::string_view text) {
  Tensor tensor = TensorAccess::uninitialized(DType::kString, shape);
  std::fill_n(static_cast<std::string_view*>(tensor.mutable_data()), tensor.num_elements(), text);
  own_characters(tensor);
  return tensor;
}

}  // namespace kiln
