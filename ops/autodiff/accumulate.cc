#include "ops/autodiff/accumulate.h"

#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/region.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/tensor/dtype_traits.h"

namespace kiln {
namespace {

const TensorInfo& info_of(const Output& tensor) {
  return HandleAccess::resolve(tensor).edge.info();
}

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
  DType dtype = DType::kInvalid;
  for (const SparseRows& part : parts) dtype = promote(dtype, part.indices.dtype());
  std::vector<Output> values;
  std::vector<Output> indices;
  for (const SparseRows& part : parts) {
    values.push_back(part.values);
    indices.push_back(part.indices.dtype() != dtype
                          ? add_tensor("Cast", {part.indices}, {{"DstT", dtype}})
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

struct GradientTerms {
  explicit GradientTerms(const std::vector<Gradient>& parts) {
    std::vector<SparseRows> sparse;
    for (const Gradient& part : parts) {
      if (part.dense) dense.push_back(part.dense);
      if (part.rows.values) sparse.push_back(part.rows);
    }
    if (!sparse.empty()) rows = join(sparse);
  }

  Output dense_sum(const Output& tensor) const {
    if (dense.size() <= 1) return dense.empty() ? Output() : dense[0];
    return add_tensor(info_of(tensor).is_list() ? "_ListAddN" : "AddN", dense);
  }

  std::vector<Output> dense;
  SparseRows rows;
};

}  // namespace

Output zero_gradient(const Output& tensor) {
  return info_of(tensor).is_list() ? add_beside("_ListZerosLike", tensor) : filled_like(tensor, 0);
}

Output unit_gradient(const Output& tensor) { return filled_like(tensor, 1); }

Output densify(const Gradient& gradient, const Output& tensor) {
  if (gradient.dense) return gradient.dense;
  return gradient.rows.values ? scatter(gradient.rows, tensor) : zero_gradient(tensor);
}

Gradient sum_gradients(const std::vector<Gradient>& parts, const Output& tensor) {
  GradientTerms terms(parts);
  if (terms.dense.empty()) return {{}, terms.rows};
  if (terms.rows.values) terms.dense.push_back(scatter(terms.rows, tensor));
  return {terms.dense_sum(tensor), {}};
}

Gradient sum_by_kind(const std::vector<Gradient>& parts, const Output& tensor) {
  const GradientTerms terms(parts);
  return {terms.dense_sum(tensor), terms.rows};
}

Output add_beside(std::string_view type, const Output& tensor) {
  const Resolved resolved = HandleAccess::resolve(tensor);
  const Region* home = resolved.edge.node->region;
  if (can_see(resolved.store->scopes().current().region, home)) return add_tensor(type, {tensor});
  const ScopeGuard there =
      open_scope(tensor.graph(), {.clears_controls = true, .region = const_cast<Region*>(home)});
  return add_tensor(type, {tensor});
}

}  // namespace kiln
