// Shorthands for the cases of sparse and ragged tensors.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "kiln/ops/sparse.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {

// An int64 vector, and an int64 matrix with `rank` numbers in each row.
inline Input longs(std::initializer_list<std::int64_t> values) {
  return Tensor::of<std::int64_t>({std::ssize(values)}, values);
}
inline Input entries(std::int64_t rank, std::initializer_list<std::int64_t> values) {
  return Tensor::of<std::int64_t>({std::ssize(values) / rank, rank}, values);
}
inline Input long_scalar(std::int64_t value) { return Tensor::scalar(value); }

// The sparse tensor in three inputs, from `first` on.
inline ops::SparseTensor sparse_in(In x, int first = 0) {
  return {x[first], x[first + 1], x[first + 2]};
}
inline Results parts_of(const ops::SparseTensor& tensor) {
  return {tensor.indices, tensor.values, tensor.dense_shape};
}

// Builds one node from all the inputs, and gives all its outputs.
inline Builder node_of(const std::string& type, const Attrs& attrs = {},
                       Location where = Location::here()) {
  return [=](In x) { return add_op(type, x.all(), attrs, {}, where); };
}

}  // namespace kiln::test
