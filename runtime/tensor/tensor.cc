// Making, copying, reshaping and comparing tensors.
#include "kiln/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

template <class T>
bool is_same_element(T a, T b) {
  if constexpr (ComplexNumber<T>) {
    return is_same_element(a.real(), b.real()) && is_same_element(a.imag(), b.imag());
  } else if constexpr (std::same_as<T, std::string_view>) {
    return a == b;
  } else {
    return plain_value(a) == plain_value(b) ||
           (std::isnan(plain_value(a)) && std::isnan(plain_value(b)));
  }
}

}  // namespace

Tensor TensorAccess::uninitialized(DType dtype, const Shape& shape) {
  require_dtype(dtype, kByteCopyable);
  return over(Buffer::allocate(byte_size(dtype, shape)), dtype, shape);
}

Tensor TensorAccess::copy(const Tensor& tensor) {
  Tensor result = uninitialized(tensor.dtype(), tensor.shape());
  copy_user_elements(tensor.dtype(), tensor.data(), tensor.num_elements(), buffer(result)->data());
  own_characters(result);
  return result;
}

Tensor TensorAccess::over(BufferRef buffer, DType dtype, const Shape& shape) {
  Tensor tensor;
  tensor.buffer_ = std::move(buffer);
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.elements_ = shape.num_elements();
  return tensor;
}

Tensor::Tensor(DType dtype, const Shape& shape)
    : Tensor(TensorAccess::uninitialized(dtype, shape)) {
  std::memset(mutable_data(), 0, byte_size());
  own_characters(*this);
}

const void* Tensor::data() const { return has_value() ? buffer_.get()->data() : nullptr; }

void* Tensor::mutable_data() & {
  if (!has_value()) return nullptr;
  if (!buffer_.get()->is_unique()) *this = TensorAccess::copy(*this);
  buffer_.get()->note_write();
  return buffer_.get()->data();
}

Tensor Tensor::reshaped(const Shape& shape) const {
  require(has_value(), "the tensor has no value");
  Shape result = shape;
  const auto* open = std::find(shape.begin(), shape.end(), kAny);
  if (open != shape.end()) {
    const int axis = static_cast<int>(open - shape.begin());
    result.set(axis, 1);
    const std::int64_t rest = result.num_elements();
    result.set(axis, rest > 0 ? elements_ / rest : kAny);
  }
  require(result.num_elements() == elements_, "cannot reshape a tensor of shape ", shape_, " to ",
          shape);
  return TensorAccess::over(buffer_, dtype_, result);
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype() != other.dtype()) return false;
  if (!has_value()) return true;
  if (shape_ != other.shape_) return false;
  if (!is_readable(*this) || !is_readable(other)) return readable(*this) == readable(other);
  if ((kAllIntegers | kQuantized | kBools).contains(dtype_)) {
    return std::memcmp(data(), other.data(), byte_size()) == 0;
  }
  const FloatMode mode;
  return dispatch < kFloats | kNarrowFloats | kComplexes |
         kStrings > (dtype_, [&]<class T>() {
           return std::ranges::equal(values<T>(), other.values<T>(), is_same_element<T>);
         });
}

void Tensor::expect(DType dtype) const {
  require(has_value(), "the tensor has no value");
  require(dtype == dtype_, "the tensor holds ", dtype_, ", not ", dtype);
}

void Tensor::expect_one_element() const {
  require(has_value(), "the tensor has no value");
  require(elements_ == 1, "item() needs exactly one element, but the shape is ", shape_);
}

}  // namespace kiln
