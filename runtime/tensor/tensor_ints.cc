#include "runtime/tensor/tensor_ints.h"

namespace kiln {

std::vector<std::int64_t> to_ints(const Tensor& tensor) {
  const Values<std::int64_t> values = tensor.converted(DType::kInt64).values<std::int64_t>();
  return {values.begin(), values.end()};
}

}  // namespace kiln
