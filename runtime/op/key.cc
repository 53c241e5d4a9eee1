#include "runtime/op/key.h"

#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {

void append_key(std::string& key, std::int64_t number) {
  // Seven bits a byte, so that most keys stay short.
  auto rest = static_cast<std::uint64_t>(number);
  for (; rest >= 0x80; rest >>= 7) key += static_cast<char>(rest | 0x80);
  key += static_cast<char>(rest);
}

void append_key(std::string& key, std::string_view text) {
  append_key(key, static_cast<std::int64_t>(text.size()));
  key += text;
}

void append_key(std::string& key, const Shape& shape) {
  append_key(key, shape.rank() + 1);
  for (const std::int64_t size : shape) append_key(key, size);
}

void append_key(std::string& key, const Tensor& tensor) {
  if (bytes_held(tensor) <= kSmallTensorBytes) return append_contents_key(key, tensor);
  key += 'l';
  append_key(key, static_cast<std::int64_t>(tensor.dtype()));
  append_key(key, tensor.shape());
  append_key(key, static_cast<std::int64_t>(TensorAccess::buffer(tensor)->version()));
}

void append_contents_key(std::string& key, const Tensor& tensor) {
  key += 's';
  append_key(key, static_cast<std::int64_t>(tensor.dtype()));
  append_key(key, tensor.shape());
  if (tensor.dtype() == DType::kString) {
    for (const std::string_view text : tensor.values<std::string_view>()) append_key(key, text);
  } else {
    key += std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
}

}  // namespace kiln
