// The library's access to the private parts of a Tensor.
#pragma once

#include "kiln/tensor.h"

namespace kiln {

struct TensorAccess {
  // For a caller that writes every element; of strings, it then calls own_characters().
  static Tensor uninitialized(DType dtype, const Shape& shape);
  // Shares no memory with `tensor`.
  static Tensor copy(const Tensor& tensor);
  // `buffer` must be large enough for the shape.
  static Tensor over(BufferRef buffer, DType dtype, const Shape& shape);
  static Buffer* buffer(const Tensor& tensor) { return tensor.buffer_.get(); }
  static BufferRef release_buffer(Tensor& tensor) { return std::move(tensor.buffer_); }
};

}  // namespace kiln
