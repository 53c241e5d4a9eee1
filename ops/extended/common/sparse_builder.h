// For the builders of ops that take or give a sparse tensor.
#pragma once

#include <vector>

#include "kiln/ops/sparse.h"
#include "ops/common/builder.h"

namespace kiln {

// The first three outputs of the node.
inline ops::SparseTensor sparse_result(const Operation& node) {
  return {node.output(0), node.output(1), node.output(2)};
}

// The parts of `tensor`, and then `others`.
inline OperandList sparse_operands(const ops::SparseTensor& tensor,
                                   const OperandList& others = {}) {
  OperandList operands = {tensor.indices, tensor.values, tensor.dense_shape};
  for (const Operand& other : others) operands.push_back(other);
  return operands;
}
inline OperandList sparse_pair(const ops::SparseTensor& a, const ops::SparseTensor& b) {
  return sparse_operands(a, sparse_operands(b));
}

// The indices of all the tensors, then their values, then their shapes.
inline std::vector<Output> parts_by_kind(const std::vector<ops::SparseTensor>& tensors) {
  using ops::SparseTensor;
  std::vector<Output> parts;
  for (const auto part :
       {&SparseTensor::indices, &SparseTensor::values, &SparseTensor::dense_shape}) {
    for (const SparseTensor& tensor : tensors) parts.push_back(tensor.*part);
  }
  return parts;
}

// `given`, or else a zero or an empty string in the dtype of `values`.
inline Operand given_or_zero(const Operand& given, const Operand& values) {
  return given.has_value() ? given : Operand(Tensor(dtype_of(values), {}));
}

}  // namespace kiln
