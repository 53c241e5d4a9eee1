#include <algorithm>

#include "ops/patterns/matrix_views.h"
#include "ops/patterns/patterns.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {

void recognize_summed_products(Rewriter& rewriter, Instr& product) {
  rewriter.follows_sizes();
  const Shape& shape = product.outputs[0]->shape();
  if (shape.rank() == 2 || !is_plain_product(product) || !factor_of(product, 0).transposed ||
      factor_of(product, 1).transposed) {
    return;
  }
  const Instr* sum = rewriter.sole_consumer(product.outputs[0]);
  const Tensor* axes =
      sum != nullptr && sum->is("Sum") ? rewriter.fixed_constant(sum->inputs[1]) : nullptr;
  const auto is_of_batch = [&](std::int64_t axis) {
    return normalize_axis(axis, shape.rank()) < shape.rank() - 2;
  };
  if (axes == nullptr || !std::ranges::all_of(to_ints(*axes), is_of_batch) ||
      sum->outputs[0]->shape().num_elements() != rewriter.product({shape[-2], shape[-1]})) {
    return;
  }
  const auto stacked = [&](Value* matrices) {
    const Shape& own = matrices->shape();
    const std::int64_t rows = rewriter.product(sub_shape(own, 0, own.rank() - 1));
    return rewriter.add("Reshape", {matrices, rewriter.sizes({rows, own[-1]})});
  };
  Value* whole = rewriter.add("MatMul", {stacked(product.inputs[0]), stacked(product.inputs[1])},
                              {{"transpose_a", true}});
  Value* result = sum->outputs[0];
  rewriter.replace(result,
                   rewriter.add("Reshape", {whole, rewriter.sizes(result->shape().dims())}));
}

}  // namespace kiln
