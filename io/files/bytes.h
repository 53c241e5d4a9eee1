// Converting tensors and little-endian numbers to and from the bytes of a file.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "io/files/file.h"
#include "kiln/tensor.h"
#include "runtime/tensor/dtype_set.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::io {

static_assert(std::endian::native == std::endian::little,
              "Kiln's files hold little-endian numbers as they are in memory");

// The elements as a file holds them. Throws for a dtype whose elements are more than their bytes.
inline std::string_view bytes_of(const Tensor& tensor) {
  if (tensor.has_value()) require_dtype(tensor.dtype(), kPlainBytes);
  return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
}

// A tensor whose elements the caller will fill with a file's bytes. Throws for the same dtypes.
inline Tensor tensor_for_bytes(DType dtype, const Shape& shape) {
  require_dtype(dtype, kPlainBytes);
  return TensorAccess::uninitialized(dtype, shape);
}

// A file may hold any byte for true, and a C++ bool may not.
inline void normalize_bools(Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  auto* bytes = static_cast<unsigned char*>(tensor.mutable_data());
  for (std::size_t i = 0; i < tensor.byte_size(); ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
}

// These throw DataLossError past the end of `bytes`.
inline std::string_view bytes_at(std::string_view bytes, std::size_t offset, std::size_t count) {
  require_intact(offset <= bytes.size() && count <= bytes.size() - offset, "it ends too soon");
  return bytes.substr(offset, count);
}

template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T number;
  const std::string_view field = bytes_at(bytes, offset, sizeof(T));
  std::memcpy(&number, field.data(), field.size());
  return number;
}

template <class T>
void append_number(std::string& bytes, std::uint64_t number) {
  for (std::size_t i = 0; i < sizeof(T); ++i) bytes += static_cast<char>(number >> (8 * i));
}

}  // namespace kiln::io
