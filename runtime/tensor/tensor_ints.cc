#include "runtime/tensor/tensor_ints.h"

#include <algorithm>
#include <utility>

#include "runtime/tensor/tensor_access.h"

namespace kiln {

std::vector<std::int64_t> to_ints(const Tensor& tensor) {
  const Values<std::int64_t> values = tensor.converted(DType::kInt64).values<std::int64_t>();
  return {values.begin(), values.end()};
}

Tensor narrowest_ints(std::span<const std::int64_t> values) {
  if (!std::ranges::all_of(values, [](std::int64_t x) { return std::in_range<std::int32_t>(x); })) {
    return Tensor::of<std::int64_t>({std::ssize(values)}, values);
  }
  Tensor narrow = TensorAccess::uninitialized(DType::kInt32, {std::ssize(values)});
  std::ranges::transform(values, static_cast<std::int32_t*>(narrow.mutable_data()),
                         [](std::int64_t x) { return static_cast<std::int32_t>(x); });
  return narrow;
}

}  // namespace kiln
