#include "runtime/tensor/user_memory.h"

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/dtype_set.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

void require_plain(DType dtype) {
  require(dtype != DType::kString, "strings cannot be made from bytes: use Tensor::of");
  require_dtype(dtype, kPlainBytes);
}

void require_exact_bytes(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  require_plain(dtype);
  if (byte_size(dtype, shape) == bytes.size()) return;
  const FloatMode mode;
  fail("a tensor of shape ", shape, " needs ", shape.num_elements(), " values, but got ",
       static_cast<double>(bytes.size()) / static_cast<double>(size_of(dtype)));
}

bool can_be_read(DType dtype, std::span<const std::byte> bytes) {
  if (dtype == DType::kBool) {
    return std::ranges::all_of(bytes, [](std::byte byte) { return byte <= std::byte{1}; });
  }
  const std::size_t alignment = size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  return bytes.empty() || std::bit_cast<std::uintptr_t>(bytes.data()) % alignment == 0;
}

std::span<const std::byte> elements_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data()), tensor.byte_size()};
}

}  // namespace

void copy_user_elements(DType dtype, const void* from, std::size_t count, void* to) {
  const std::span bytes(static_cast<const std::byte*>(from), count * size_of(dtype));
  if (dtype != DType::kBool) {
    // With GCC 12, std::ranges::copy would go byte by byte.
    std::copy_n(bytes.data(), bytes.size(), static_cast<std::byte*>(to));
    return;
  }
  // Reading a bool whose byte is neither 0 nor 1 is undefined behaviour.
  std::ranges::transform(bytes, static_cast<bool*>(to),
                         [](std::byte byte) { return byte != std::byte{0}; });
}

bool is_borrowed(const Tensor& tensor) {
  return tensor.has_value() && TensorAccess::buffer(tensor)->is_borrowed();
}

bool is_readable(const Tensor& tensor) {
  return !is_borrowed(tensor) || can_be_read(tensor.dtype(), elements_of(tensor));
}

Tensor readable(const Tensor& tensor) {
  return is_readable(tensor) ? tensor : without_borrowing(tensor);
}

Tensor without_borrowing(const Tensor& tensor) {
  return is_borrowed(tensor) ? TensorAccess::copy(tensor) : tensor;
}

Tensor Tensor::from_bytes(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  require_exact_bytes(dtype, shape, bytes);
  Tensor tensor = TensorAccess::uninitialized(dtype, shape);
  copy_user_elements(dtype, bytes.data(), tensor.num_elements(), tensor.mutable_data());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  require_exact_bytes(dtype, shape, bytes);
  return TensorAccess::over(Buffer::borrow(bytes.data(), bytes.size()), dtype, shape);
}

Tensor Tensor::adopt(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                     std::function<void()> deleter) {
  BufferRef buffer;
  try {
    buffer = Buffer::adopt(bytes.data(), bytes.size(), deleter);
  } catch (const std::bad_alloc&) {
    if (deleter) deleter();
    throw;
  }
  require_exact_bytes(dtype, shape, bytes);
  if (!can_be_read(dtype, bytes)) return from_bytes(dtype, shape, bytes);
  return TensorAccess::over(std::move(buffer), dtype, shape);
}

Tensor Tensor::from_rows(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                         std::size_t stride_bytes) {
  require_plain(dtype);
  require(shape.rank() > 0, "rows need a shape with a first dimension, not ", shape);
  const std::size_t total = kiln::byte_size(dtype, shape);
  if (total == 0) return {dtype, shape};
  const auto rows = static_cast<std::size_t>(shape[0]);
  const std::size_t row_bytes = total / rows;
  require(stride_bytes >= row_bytes, "a row of a ", dtype, " tensor of shape ", shape, " takes ",
          row_bytes, " bytes, but the stride is only ", stride_bytes, " bytes");
  require(bytes.size() >= row_bytes && (bytes.size() - row_bytes) / stride_bytes >= rows - 1, rows,
          " rows of ", row_bytes, " bytes that begin ", stride_bytes, " apart do not fit in the ",
          bytes.size(), " bytes that were given");
  Tensor tensor = TensorAccess::uninitialized(dtype, shape);
  auto* target = static_cast<std::byte*>(tensor.mutable_data());
  for (std::size_t row = 0; row < rows; ++row) {
    copy_user_elements(dtype, bytes.data() + (row * stride_bytes), row_bytes / size_of(dtype),
                       target + (row * row_bytes));
  }
  return tensor;
}

}  // namespace kiln
