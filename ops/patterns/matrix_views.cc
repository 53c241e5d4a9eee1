#include "ops/patterns/matrix_views.h"

#include <numeric>
#include <utility>

#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

using Order = std::vector<std::int64_t>;

Order plain_order(int rank, bool transposed) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (transposed) std::swap(order[rank - 2], order[rank - 1]);
  return order;
}

// Empty unless the op is a Transpose whose permutation is known.
Order permutation_of(Rewriter& rewriter, const Instr* instr) {
  if (instr == nullptr || !is_open_to_rewrites(*instr) || !instr->is("Transpose")) return {};
  const Tensor* given = rewriter.fixed_constant(instr->inputs[1]);
  Order order = given != nullptr ? to_ints(*given) : Order();
  for (std::int64_t& axis : order) axis = normalize_axis(axis, static_cast<int>(order.size()));
  return order;
}

bool has_same_matrices(const Shape& a, const Shape& b) {
  return a.rank() >= 2 && b.rank() >= 2 && a[-1] == b[-1] && a[-2] == b[-2];
}

// Whether the batches have the same sizes, leaving out those of 1.
bool has_same_batch(const Shape& a, const Shape& b) {
  const auto batch_of = [](const Shape& shape) {
    Order sizes(shape.begin(), shape.end() - 2);
    std::erase(sizes, 1);
    return sizes;
  };
  return batch_of(a) == batch_of(b);
}

}  // namespace

bool is_plain_product(const Instr& instr) {
  if (!is_open_to_rewrites(instr) ||
      !(instr.is("BatchMatMulV2") || instr.is("BatchMatMul") || instr.is("MatMul"))) {
    return false;
  }
  const Shape& result = instr.outputs[0]->shape();
  const auto fits = [&](const Value* factor) {
    return factor->dtype() == DType::kFloat32 && factor->shape().num_elements() != 0 &&
           has_same_batch(factor->shape(), result);
  };
  return fits(instr.inputs[0]) && fits(instr.inputs[1]);
}

Oriented factor_of(const Instr& product, int side) {
  constexpr const char* kFlags[2][2] = {{"adj_x", "adj_y"}, {"transpose_a", "transpose_b"}};
  return {product.inputs[side],
          product.attrs->get_bool(kFlags[product.is("MatMul") ? 1 : 0][side])};
}

bool keeps_matrices(const Instr& instr) {
  return is_open_to_rewrites(instr) && instr.is("Reshape") &&
         has_same_matrices(instr.inputs[0]->shape(), instr.outputs[0]->shape());
}

bool transposes_matrices(Rewriter& rewriter, const Instr& instr) {
  const Order order = permutation_of(rewriter, &instr);
  return order.size() >= 2 && order == plain_order(static_cast<int>(order.size()), true);
}

MatrixView source_of(Rewriter& rewriter, Oriented matrices) {
  Value* value = matrices.value;
  while (value->producer != nullptr && keeps_matrices(*value->producer)) {
    value = value->producer->inputs[0];
  }
  MatrixView view = {value, plain_order(value->shape().rank(), matrices.transposed)};
  const Order earlier = permutation_of(rewriter, value->producer);
  if (earlier.empty()) return view;
  view.tensor = value->producer->inputs[0];
  for (std::int64_t& axis : view.order) axis = earlier[axis];
  return view;
}

MatrixView destination_of(Rewriter& rewriter, Oriented matrices) {
  const Instr* next = rewriter.sole_consumer(matrices.value);
  while (next != nullptr && keeps_matrices(*next)) next = rewriter.sole_consumer(next->outputs[0]);
  const Order later = permutation_of(rewriter, next);
  if (later.empty()) {
    return {matrices.value, plain_order(matrices.value->shape().rank(), matrices.transposed)};
  }
  MatrixView view = {next->outputs[0], Order(later.size())};
  const Order order = plain_order(static_cast<int>(later.size()), matrices.transposed);
  for (std::size_t axis = 0; axis < later.size(); ++axis) {
    view.order[order[later[axis]]] = static_cast<std::int64_t>(axis);
  }
  return view;
}

}  // namespace kiln
