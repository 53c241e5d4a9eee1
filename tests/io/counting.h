// A tensor whose elements count upwards.
#pragma once

#include <numeric>

#include "kiln/tensor.h"

namespace kiln::test {

template <class T>
Tensor counting(const Shape& shape, T first = 0) {
  Tensor tensor(kDTypeOf<T>, shape);
  const auto values = tensor.mutable_values<T>();
  std::iota(values.begin(), values.end(), first);
  return tensor;
}

}  // namespace kiln::test
