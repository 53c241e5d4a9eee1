#include "runtime/op/tensor_info.h"

#include "runtime/tensor/shape_math.h"

namespace kiln {

bool has_static_shape(const TensorInfo& info) {
  return info.kind != TensorInfo::Kind::kList && info.shape.is_fully_defined();
}

std::size_t static_bytes(const TensorInfo& info) {
  return has_static_shape(info) ? byte_size(info.dtype, info.shape) : 0;
}

}  // namespace kiln
