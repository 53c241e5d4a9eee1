/// \file
/// Ragged tensors, whose rows differ in length. Their values may be of any dtype, strings too.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/ops/sparse.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Rows of different lengths. `[[3, 1], [], [4]]` has the values `[3, 1, 4]` and the row splits
/// `[0, 2, 2, 3]`: row i is the items from `splits[i]` up to `splits[i + 1]`.
struct RaggedTensor {
  Output flat_values{};  ///< The items of the innermost rows, one after the other.
  /// An int32 or int64 vector for each ragged dimension, the outermost first. The items of each are
  /// the rows of the next.
  std::vector<Output> nested_row_splits{};
};

/// The options of ragged_to_tensor().
struct RaggedToTensorOptions {
  Operand default_value =
      std::nullopt;              ///< The padding, broadcast to an item. By default, 0 or "".
  Operand shape = std::nullopt;  ///< Rows are padded or cut to fit it; -1 fits the longest row.
  std::string name{};            ///< The node's name.
};

/// Pads the rows to one length.
Output ragged_to_tensor(const RaggedTensor& rt_input, const RaggedToTensorOptions& options = {},
                        Location where = Location::here());
/// A sparse tensor with an entry for each value, in order, and the smallest shape that holds them.
SparseTensor ragged_to_sparse(const RaggedTensor& rt_input, const OpOptions& options = {},
                              Location where = Location::here());

/// Picks rows, as gather() does. The rank of `indices` must be known. The gradient holds only the
/// picked values.
RaggedTensor ragged_gather(const RaggedTensor& params, const Operand& indices,
                           const OpOptions& options = {}, Location where = Location::here());

/// The options of ragged_range().
struct RaggedRangeOptions {
  DType row_splits_dtype = DType::kInt64;  ///< int32 or int64.
  std::string name{};                      ///< The node's name.
};

/// Row i is `range(starts[i], limits[i], deltas[i])`. Each input is a vector or a scalar.
RaggedTensor ragged_range(const Operand& starts, const Operand& limits, const Operand& deltas = 1,
                          const RaggedRangeOptions& options = {},
                          Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
