// Multi-head attention. Between the projections, tensors are [batch, heads, positions, size].
#include "kiln/layers/attention.h"

#include <cmath>

#include "kiln/layers.h"
#include "kiln/operators.h"
#include "kiln/ops/activations.h"
#include "kiln/ops/array.h"
#include "kiln/ops/linalg.h"
#include "kiln/ops/math.h"
#include "kiln/ops/nn.h"
#include "kiln/ops/reductions.h"
#include "ops/train/layer.h"

namespace kiln::layers {
namespace {

// The layer's four dense projections. Their variables have an axis for the heads, but each is one
// product of matrices.
class Projections {
 public:
  Projections(const Layer& layer, std::int64_t heads, const MultiHeadAttentionOptions& options)
      : layer_(layer), heads_(heads), options_(options) {}

  Output into_heads(const char* name, const Output& x, std::int64_t size) const {
    const Output rows = project(name, x, {x.shape()[2]}, {heads_, size});
    return ops::transpose(
        ops::reshape(rows, {size_of_axis(x, 0), size_of_axis(x, 1), heads_, size}), {0, 2, 1, 3});
  }

  Output from_heads(const char* name, const Output& x, std::int64_t size) const {
    const Output rows =
        project(name, ops::transpose(x, {0, 2, 1, 3}), {heads_, x.shape()[3]}, {size});
    return ops::reshape(rows, {size_of_axis(x, 0), size_of_axis(x, 2), size});
  }

 private:
  // Maps the last axes of `x`, which are `from`, to `to`. The result has a row for each position.
  Output project(const char* name, const Output& x, const Shape& from, const Shape& to) const {
    const Shape matrix = {from.num_elements(), to.num_elements()};
    // An initializer would take the first axis of three for a window, and miscount the fans.
    const Initializer as_matrix = [&](const Graph& graph, const Shape& shape, DType dtype) {
      const Initializer draw = or_else(options_.kernel_initializer, initializers::glorot_uniform());
      return ops::reshape(draw(graph, matrix, dtype), shape);
    };
    const auto variable = [&](const char* part, const Shape& shape, const Initializer& initial) {
      return layer_.variable(
          cat(name, "/", part), shape,
          {.dtype = x.dtype(), .initializer = initial, .trainable = options_.trainable});
    };
    const Output kernel = variable("kernel", concat_shapes(from, to), as_matrix);
    const Output rows = ops::reshape(x, {-1, matrix[0]});
    Output product = ops::matmul(rows, ops::reshape(kernel, matrix));
    if (!options_.use_bias) return product;
    const Output bias =
        variable("bias", to, or_else(options_.bias_initializer, initializers::zeros()));
    return ops::bias_add(product, ops::reshape(bias, {matrix[1]}));
  }

  const Layer& layer_;
  std::int64_t heads_;
  const MultiHeadAttentionOptions& options_;
};

void check_sequences(const Layer& layer, const Output& query, const Output& key,
                     const Output& value) {
  for (const Output& x : {query, key, value}) {
    layer.check(x.shape().rank() == 3, "takes [batch, positions, features], not ", x.shape());
    layer.check(layer.channels(x, 2) > 0, "needs at least one feature, not ", x.shape());
    layer.check(x.dtype() == query.dtype(), "takes one dtype, not ", query.dtype(), " and ",
                x.dtype());
  }
  layer.check(key.shape().is_compatible_with({value.shape()[0], value.shape()[1], kAny}),
              "needs a key for each value, but their shapes are ", key.shape(), " and ",
              value.shape());
  layer.check(
      value.shape()[0] == 1 || value.shape().is_compatible_with({query.shape()[0], kAny, kAny}),
      "has batches of different sizes: the query is ", query.shape(), " and the value ",
      value.shape());
}

// The user's mask, with the four axes of the scores.
Output aligned_mask(const Layer& layer, const Output& mask, const Shape& scores) {
  const int rank = mask.shape().rank();
  layer.check(mask.dtype() == DType::kBool && rank >= 2 && rank <= 4,
              "takes a mask of bools with 2 to 4 axes, not ", mask.dtype(), " ", mask.shape());
  Output aligned = rank == 2 ? ops::expand_dims(mask, 0) : mask;
  if (rank < 4) aligned = ops::expand_dims(aligned, 1);
  const Shape shape = aligned.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t size = shape[axis];
    layer.check(size == 1 || size == kAny || scores[axis] == kAny || size == scores[axis],
                "has a mask of ", mask.shape(),
                ", which does not fit [batch, heads, queries, values] = ", scores);
  }
  return aligned;
}

// True where a query may see a value. Empty if each sees all.
Output visibility(const Layer& layer, const Output& query, const Output& value, std::int64_t heads,
                  const MultiHeadAttentionOptions& options) {
  Output mask;
  if (options.attention_mask) {
    mask = aligned_mask(layer, options.attention_mask,
                        {query.shape()[0], heads, query.shape()[1], value.shape()[1]});
  }
  if (!options.use_causal_mask) return mask;
  const Output queries = ops::expand_dims(ops::range(layer.graph(), size_of_axis(query, 1)), 1);
  const Output causal = queries >= ops::range(layer.graph(), size_of_axis(value, 1));
  return mask ? ops::logical_and(mask, causal) : causal;
}

// `x` with zeros at the positions for which `mask` is false all along `axes`. A NaN there would
// otherwise reach the results or the gradients, as zero times NaN.
Output without_padding(const Output& x, const Output& mask, const Operand& axes) {
  return ops::where(ops::expand_dims(ops::reduce_any(mask, axes), 2), x, 0);
}

// The softmax of the scores over the values that each query may see.
Output attention_weights(const Output& scores, const Output& mask, bool may_hide_row) {
  if (!mask) return ops::softmax(scores);
  // Finite, since a row of minus infinity has a softmax of NaN.
  const double hidden = scores.dtype() == DType::kFloat16 ? -6e4 : -1e30;
  const Output weights = ops::softmax(ops::where(mask, scores, hidden));
  // The weights of a row that is all hidden would be uniform.
  return may_hide_row ? ops::where(mask, weights, 0) : weights;
}

}  // namespace

Output multi_head_attention(const Output& query, const Output& value, std::int64_t num_heads,
                            std::int64_t key_dim, const MultiHeadAttentionOptions& options,
                            Location where) {
  const Output& key = options.key ? options.key : value;
  OperandList inputs = {query, key, value, options.training};
  if (options.attention_mask) inputs.push_back(options.attention_mask);
  const Layer layer("multi_head_attention", {"query/kernel"}, inputs, options.name, where);
  check_sequences(layer, query, key, value);
  const std::int64_t value_dim = options.value_dim.value_or(key_dim);
  const std::int64_t output_dim = options.output_dim.value_or(query.shape()[2]);
  layer.check(num_heads > 0 && key_dim > 0 && value_dim > 0 && output_dim > 0,
              "needs positive sizes, but num_heads is ", num_heads, ", key_dim ", key_dim,
              ", value_dim ", value_dim, " and output_dim ", output_dim);

  const Output mask = visibility(layer, query, value, num_heads, options);
  const bool has_padding = static_cast<bool>(options.attention_mask);
  const Output own_query = has_padding ? without_padding(query, mask, {1, 3}) : query;
  const Output own_value = has_padding ? without_padding(value, mask, {1, 2}) : value;
  Output own_key = options.key ? key : own_value;
  if (options.key && has_padding) own_key = without_padding(key, mask, {1, 2});

  const Projections projections(layer, num_heads, options);
  const Output queries = projections.into_heads("query", own_query, key_dim);
  const Output keys = projections.into_heads("key", own_key, key_dim);
  const Output values = projections.into_heads("value", own_value, value_dim);
  const double scale = 1 / std::sqrt(static_cast<double>(key_dim));
  const Output scores = ops::matmul(queries * scale, keys, {.transpose_b = true});
  Output weights = attention_weights(scores, mask, has_padding);
  if (options.dropout != 0) {
    weights = dropout(weights, options.dropout,
                      {.training = options.training, .seed = options.seed}, where);
  }
  return layer.finish(
      projections.from_heads("attention_output", ops::matmul(weights, values), output_dim));
}

}  // namespace kiln::layers
