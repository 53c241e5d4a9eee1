#include "ops/autodiff/accumulate.h"

#include <algorithm>

#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"

namespace kiln {
namespace {

bool is_list(const Output& tensor) { return tensor.dtype() == DType::kVariant; }

Output filled_like(const Output& tensor, double value) {
  return add_tensor("Fill",
                    {shape_tensor(tensor), Tensor::scalar(value).converted(tensor.dtype())});
}

Output concat_rows(OperandList parts) {
  parts.push_back(0);
  return add_tensor("ConcatV2", parts);
}

SparseRows join(const std::vector<SparseRows>& parts) {
  if (parts.size() == 1) return parts[0];
  const bool wide = std::ranges::any_of(
      parts, [](const SparseRows& part) { return part.indices.dtype() == DType::kInt64; });
  std::vector<Output> values;
  std::vector<Output> indices;
  for (const SparseRows& part : parts) {
    values.push_back(part.values);
    indices.push_back(wide && part.indices.dtype() != DType::kInt64
                          ? add_tensor("Cast", {part.indices}, {{"DstT", DType::kInt64}})
                          : part.indices);
  }
  return {concat_rows(values), concat_rows(indices), parts[0].dense_shape};
}

Output scatter(const SparseRows& rows, const Output& tensor) {
  const std::int64_t known = tensor.shape()[0];
  const Operand count =
      known != kAny ? Operand(known) : add_tensor("GatherV2", {rows.dense_shape, 0, 0});
  return add_tensor("UnsortedSegmentSum", {rows.values, rows.indices, count});
}

}  // namespace

Output zero_gradient(const Output& tensor) {
  return is_list(tensor) ? add_tensor("_ListZerosLike", {tensor}) : filled_like(tensor, 0);
}

Output unit_gradient(const Output& tensor) { return filled_like(tensor, 1); }

Output densify(const Gradient& gradient, const Output& tensor) {
  if (gradient.dense) return gradient.dense;
  return gradient.rows.values ? scatter(gradient.rows, tensor) : zero_gradient(tensor);
}

Gradient sum_gradients(const std::vector<Gradient>& parts, const Output& tensor) {
  std::vector<Output> dense;
  std::vector<SparseRows> sparse;
  for (const Gradient& part : parts) {
    if (part.dense) dense.push_back(part.dense);
    if (part.rows.values) sparse.push_back(part.rows);
  }
  if (dense.empty()) return {{}, sparse.empty() ? SparseRows() : join(sparse)};
  if (!sparse.empty()) dense.push_back(scatter(join(sparse), tensor));
  return {dense.size() == 1 ? dense[0] : add_tensor(is_list(tensor) ? "_ListAddN" : "AddN", dense),
          {}};
}

}  // namespace kiln
