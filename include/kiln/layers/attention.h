/// \file
/// The attention layer of a transformer. kiln/layers.h says how layers are named and shared.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/initializers.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::layers {

/// The options of multi_head_attention().
struct MultiHeadAttentionOptions {
  Output key{};  ///< What the queries are compared with, one for each value. By default, `value`.
  std::optional<std::int64_t> value_dim{};  ///< The size of a head's values. By default, `key_dim`.
  std::optional<std::int64_t> output_dim{};  ///< The result's last size. By default, the query's.
  /// Bools that are true where a query may see a value: `[queries, values]`, `[batch, queries,
  /// values]` or `[batch, heads, queries, values]`. Any size may be 1. A query that may see nothing
  /// takes nothing from the values. Such a query, and a value that no query may see, are ignored
  /// whatever they hold. All others must be finite, even where they are hidden from some queries.
  Output attention_mask{};
  bool use_causal_mask = false;  ///< Hides the values after position `i` from query `i`.
  double dropout = 0;            ///< The share of the attention weights to drop in training.
  Operand training = false;  ///< Whether to drop: a bool, or a bool scalar that each run decides.
  std::optional<std::int64_t> seed{};  ///< The dropout's seed. See kiln/ops/random.h.
  bool use_bias = true;                ///< Whether each projection has a "bias".
  /// By default, glorot_uniform(). It is asked for each kernel as a matrix of inputs by outputs.
  Initializer kernel_initializer{};
  Initializer bias_initializer{};  ///< By default, zeros.
  bool trainable = true;           ///< Whether optimizers update the weights by default.
  std::string name{};              ///< The layer's name.
};

/// Scaled dot-product attention of `query`, which is `[batch, queries, features]`, over `value`,
/// which is `[batch, values, features]`. For self-attention, pass one tensor as both. The result is
/// `[batch, queries, output_dim]`. The variables are those of Keras's `MultiHeadAttention`:
///
/// | scope | "kernel" | "bias" |
/// | --- | --- | --- |
/// | "query", "key" | `[features, num_heads, key_dim]` | `[num_heads, key_dim]` |
/// | "value" | `[features, num_heads, value_dim]` | `[num_heads, value_dim]` |
/// | "attention_output" | `[num_heads, value_dim, output_dim]` | `[output_dim]` |
Output multi_head_attention(const Output& query, const Output& value, std::int64_t num_heads,
                            std::int64_t key_dim, const MultiHeadAttentionOptions& options = {},
                            Location where = Location::here());

}  // namespace kiln::layers

#pragma GCC visibility pop
