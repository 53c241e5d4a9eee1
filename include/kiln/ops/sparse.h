/// \file
/// Sparse tensors: rearranging them, arithmetic, embeddings and feature crosses.
///
/// The functions have the names of TensorFlow 1's, such as `tf.sparse_reshape`. Those that only
/// move values take any dtype, strings too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// A tensor that is zero except for some entries. The entries are *in order* if their coordinates
/// increase as in a dense row-major tensor; sparse_reorder() makes them so.
struct SparseTensor {
  Output indices{};      ///< int64 `[entries, rank]`: the coordinates of each entry.
  Output values{};       ///< `[entries]`: the value of each entry.
  Output dense_shape{};  ///< int64 `[rank]`: the shape of the whole.
};

/// The options of sparse_to_dense() and sparse_tensor_to_dense().
struct SparseToDenseOptions {
  Operand default_value = std::nullopt;  ///< For the other elements. By default, 0 or "".
  bool validate_indices = true;          ///< Refuses entries that repeat or are not in order.
  std::string name{};                    ///< The node's name.
};

/// A tensor of `output_shape` with `sparse_values` at `sparse_indices`. For a vector, the indices
/// may be a vector or a scalar. One scalar may stand for all the values.
Output sparse_to_dense(const Operand& sparse_indices, const Operand& output_shape,
                       const Operand& sparse_values, const SparseToDenseOptions& options = {},
                       Location where = Location::here());
/// The dense tensor that `sp_input` stands for.
Output sparse_tensor_to_dense(const SparseTensor& sp_input,
                              const SparseToDenseOptions& options = {},
                              Location where = Location::here());
/// The elements of `tensor` that are not 0, false or "", in order.
SparseTensor sparse_from_dense(const Operand& tensor, const OpOptions& options = {},
                               Location where = Location::here());

/// The same entries, in order.
SparseTensor sparse_reorder(const SparseTensor& sp_input, const OpOptions& options = {},
                            Location where = Location::here());
/// As reshape(). One size in `shape` may be -1.
SparseTensor sparse_reshape(const SparseTensor& sp_input, const Operand& shape,
                            const OpOptions& options = {}, Location where = Location::here());
/// As transpose(): by default, reverses the dimensions. The result is in order.
SparseTensor sparse_transpose(const SparseTensor& sp_input, const Operand& perm = std::nullopt,
                              const OpOptions& options = {}, Location where = Location::here());
/// The entries for which the bool vector `to_retain` is true.
SparseTensor sparse_retain(const SparseTensor& sp_input, const Operand& to_retain,
                           const OpOptions& options = {}, Location where = Location::here());

/// The result of sparse_fill_empty_rows().
struct SparseFillEmptyRowsResult {
  SparseTensor filled{};         ///< The input, sorted by row, with the new entries.
  Output empty_row_indicator{};  ///< bool `[rows]`: whether each row was empty.
};

/// Gives each row that has no entry one of `default_value`, in column 0.
SparseFillEmptyRowsResult sparse_fill_empty_rows(const SparseTensor& sp_input,
                                                 const Operand& default_value,
                                                 const OpOptions& options = {},
                                                 Location where = Location::here());

/// As concat(). The result is in order. As in TensorFlow, it has no gradient.
SparseTensor sparse_concat(const std::vector<SparseTensor>& sp_inputs, std::int64_t axis,
                           const OpOptions& options = {}, Location where = Location::here());
/// The box of `size` that begins at `start`, cut off where the tensor ends.
SparseTensor sparse_slice(const SparseTensor& sp_input, const Operand& start, const Operand& size,
                          const OpOptions& options = {}, Location where = Location::here());
/// Cuts `axis` into `num_split` parts. If they cannot be equal, the first ones are longer by 1. As
/// in TensorFlow, it has no gradient.
std::vector<SparseTensor> sparse_split(const SparseTensor& sp_input, std::int64_t num_split,
                                       const Operand& axis, const OpOptions& options = {},
                                       Location where = Location::here());

/// The options of sparse_add().
struct SparseAddOptions {
  double threshold = 0;  ///< Drops a sum of two entries whose magnitude is less than this.
  std::string name{};    ///< The node's name.
};

/// The sum of two tensors of one shape, whose entries must be in order.
SparseTensor sparse_add(const SparseTensor& a, const SparseTensor& b,
                        const SparseAddOptions& options = {}, Location where = Location::here());
/// The larger of each two elements, on the terms of sparse_add(). A missing entry counts as 0.
SparseTensor sparse_maximum(const SparseTensor& a, const SparseTensor& b,
                            const OpOptions& options = {}, Location where = Location::here());
/// The smaller of each two elements, on the terms of sparse_add(). A missing entry counts as 0.
SparseTensor sparse_minimum(const SparseTensor& a, const SparseTensor& b,
                            const OpOptions& options = {}, Location where = Location::here());
/// The dense sum of a sparse and a dense tensor of one shape.
Output sparse_tensor_dense_add(const SparseTensor& a, const Operand& b,
                               const OpOptions& options = {}, Location where = Location::here());
/// Multiplies each entry by its element of the dense `b`, which is broadcast to the shape of `a`.
SparseTensor sparse_multiply(const SparseTensor& a, const Operand& b, const OpOptions& options = {},
                             Location where = Location::here());
/// Divides each entry by its element of the dense `b`, which is broadcast to the shape of `a`.
SparseTensor sparse_divide(const SparseTensor& a, const Operand& b, const OpOptions& options = {},
                           Location where = Location::here());

/// The options of sparse_tensor_dense_matmul().
struct SparseMatMulOptions {
  bool adjoint_a = false;  ///< Transposes `a` first, and conjugates it if it is complex.
  bool adjoint_b = false;  ///< Likewise for `b`.
  std::string name{};      ///< The node's name.
};

/// The dense product of a sparse matrix and a dense one.
Output sparse_tensor_dense_matmul(const SparseTensor& a, const Operand& b,
                                  const SparseMatMulOptions& options = {},
                                  Location where = Location::here());

/// The options of sparse_reduce_sum() and sparse_reduce_max().
struct SparseReduceOptions {
  bool keepdims = false;  ///< Keeps each reduced axis, with size 1.
  std::string name{};     ///< The node's name.
};

/// As reduce_sum(). The result is dense.
Output sparse_reduce_sum(const SparseTensor& sp_input, const Operand& axis = std::nullopt,
                         const SparseReduceOptions& options = {},
                         Location where = Location::here());
/// The largest of the entries, not counting the zeros between them; 0 where there is no entry. The
/// result is dense. As in TensorFlow, it has no gradient.
Output sparse_reduce_max(const SparseTensor& sp_input, const Operand& axis = std::nullopt,
                         const SparseReduceOptions& options = {},
                         Location where = Location::here());
/// The softmax of the entries along the last axis, not counting the zeros between them. The rank
/// must be at least 2, and the entries in order.
SparseTensor sparse_softmax(const SparseTensor& sp_input, const OpOptions& options = {},
                            Location where = Location::here());

/// The options of the sparse_segment_ functions.
struct SparseSegmentOptions {
  Operand num_segments = std::nullopt;  ///< The result's rows. By default, the last id plus 1.
  bool sparse_gradient = false;         ///< Makes the gradient hold only the rows that were used.
  std::string name{};                   ///< The node's name.
};

/// `segment_sum(gather(data, indices), segment_ids)`, without a copy of the gathered rows.
Output sparse_segment_sum(const Operand& data, const Operand& indices, const Operand& segment_ids,
                          const SparseSegmentOptions& options = {},
                          Location where = Location::here());
/// As sparse_segment_sum(), divided by the number of rows in each segment.
Output sparse_segment_mean(const Operand& data, const Operand& indices, const Operand& segment_ids,
                           const SparseSegmentOptions& options = {},
                           Location where = Location::here());
/// As sparse_segment_sum(), divided by the square root of the number of rows in each segment.
Output sparse_segment_sqrt_n(const Operand& data, const Operand& indices,
                             const Operand& segment_ids, const SparseSegmentOptions& options = {},
                             Location where = Location::here());

/// How embedding_lookup_sparse() makes one embedding from several.
enum class Combiner : std::uint8_t {
  kSum,    ///< The weighted sum.
  kMean,   ///< That, divided by the sum of the weights.
  kSqrtN,  ///< That, divided by the square root of the sum of the weights' squares.
};

/// The options of embedding_lookup_sparse().
struct EmbeddingLookupSparseOptions {
  Operand weights = std::nullopt;       ///< A vector with a weight for each id. By default, ones.
  Combiner combiner = Combiner::kMean;  ///< How a row's embeddings are combined.
  std::string name{};                   ///< The result's name.
};

/// For each row of the matrix `sp_ids`, whose entries must be sorted by row, combines the rows of
/// `params` that its values name. A row without ids gives zeros, even at the end, where TensorFlow
/// leaves it out. Training updates only the rows of `params` that were used.
Output embedding_lookup_sparse(const Operand& params, const SparseTensor& sp_ids,
                               const EmbeddingLookupSparseOptions& options = {},
                               Location where = Location::here());

/// The options of sparse_cross().
struct SparseCrossOptions {
  std::vector<Output> dense_inputs{};  ///< Dense matrices of features, crossed after the others.
  std::string separator = "_X_";       ///< What stands between the features.
  std::string name{};                  ///< The node's name.
};

/// For each row, every way to take one feature from that row of each input, joined into a string.
/// The inputs are matrices of strings or int64, with their entries sorted by row.
SparseTensor sparse_cross(const std::vector<SparseTensor>& inputs,
                          const SparseCrossOptions& options = {},
                          Location where = Location::here());

/// The options of sparse_cross_hashed().
struct SparseCrossHashedOptions {
  std::vector<Output> dense_inputs{};    ///< Dense matrices of features, crossed after the others.
  std::int64_t num_buckets = 0;          ///< The hashes are less than this, unless it is 0.
  std::int64_t hash_key = 0xDECAFCAFFE;  ///< Where each hash starts.
  std::string name{};                    ///< The node's name.
};

/// As sparse_cross(), with TensorFlow's int64 hash of the features in place of each string.
SparseTensor sparse_cross_hashed(const std::vector<SparseTensor>& inputs,
                                 const SparseCrossHashedOptions& options = {},
                                 Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
