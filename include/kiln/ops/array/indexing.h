/// \file
/// Ops that pick or place elements by indices, masks or values. Indices are int32 or int64, and one
/// that is negative or out of range fails the run.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of gather().
struct GatherOptions {
  Operand axis = std::nullopt;  ///< The dimension to index. By default, the first after the batch.
  std::int64_t batch_dims = 0;  ///< Leading dimensions that `params` and `indices` share.
  std::string name{};           ///< The node's name.
};

/// Picks slices along an axis, which the dimensions of `indices` replace: by default,
/// `result[i, j] = params[indices[i, j]]`. Along axis 0, the gradient holds only the picked rows.
Output gather(const Operand& params, const Operand& indices, const GatherOptions& options = {},
              Location where = Location::here());

/// Picks slices by several coordinates: the last dimension of `indices` holds indices into the
/// first dimensions of `params`.
Output gather_nd(const Operand& params, const Operand& indices, const OpOptions& options = {},
                 Location where = Location::here());

/// The options of embedding_lookup().
struct EmbeddingLookupOptions {
  std::optional<double> max_norm{};  ///< Scales down each row whose L2 norm is larger.
  std::string name{};                ///< The result's name.
};

/// The rows `ids` of the table `params`. Training updates only the rows that were used.
Output embedding_lookup(const Operand& params, const Operand& ids,
                        const EmbeddingLookupOptions& options = {},
                        Location where = Location::here());

/// The inverse of gather_nd(): zeros of `shape`, with `updates` added at `indices`.
Output scatter_nd(const Operand& indices, const Operand& updates, const Operand& shape,
                  const OpOptions& options = {}, Location where = Location::here());

/// `tensor`, with the slices that gather_nd() would pick replaced by `updates`. If an index
/// repeats, its last update stays.
Output tensor_scatter_nd_update(const Operand& tensor, const Operand& indices,
                                const Operand& updates, const OpOptions& options = {},
                                Location where = Location::here());

/// `tensor`, with `updates` added to the slices that gather_nd() would pick.
Output tensor_scatter_nd_add(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options = {}, Location where = Location::here());

/// `tensor`, with `updates` subtracted from the slices that gather_nd() would pick.
Output tensor_scatter_nd_sub(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options = {}, Location where = Location::here());

/// Deals the slices of `data` out to `num_partitions` tensors, keeping their order: `data[i]` goes
/// to tensor `partitions[i]`, an int32.
std::vector<Output> dynamic_partition(const Operand& data, const Operand& partitions,
                                      std::int64_t num_partitions, const OpOptions& options = {},
                                      Location where = Location::here());

/// Interleaves slices: `result[indices[m][i]] = data[m][i]`, with int32 indices. If an index
/// repeats, its last slice stays; a row that no index names is zero.
Output dynamic_stitch(const OperandList& indices, const OperandList& data,
                      const OpOptions& options = {}, Location where = Location::here());

/// The coordinates of the elements that are true or not zero: an int64 matrix with a row for each.
Output where(const Operand& condition, const OpOptions& options = {},
             Location where = Location::here());

/// The options of boolean_mask().
struct BooleanMaskOptions {
  std::int64_t axis = 0;  ///< The first dimension that the mask covers.
  std::string name{};     ///< The result's name.
};

/// The slices of `tensor` at which `mask` is true. The mask, whose rank must be known, has the
/// shape of the dimensions that it covers, and they become one.
Output boolean_mask(const Operand& tensor, const Operand& mask,
                    const BooleanMaskOptions& options = {}, Location where = Location::here());

/// The options of sequence_mask().
struct SequenceMaskOptions {
  DType dtype = DType::kBool;  ///< The type of the elements.
  std::string name{};          ///< The result's name.
};

/// Replaces each of `lengths` with `maxlen` elements, of which the first so many are true. By
/// default, `maxlen` is the largest length.
Output sequence_mask(const Operand& lengths, const Operand& maxlen = std::nullopt,
                     const SequenceMaskOptions& options = {}, Location where = Location::here());

/// The options of unique(), unique_with_counts() and setdiff1d().
struct UniqueOptions {
  DType out_idx = DType::kInt32;  ///< The dtype of indices and counts: int32 or int64.
  std::string name{};             ///< The node's name.
};

/// What unique() gives.
struct UniqueResult {
  Output y;    ///< The distinct values, in the order of their first appearance.
  Output idx;  ///< For each input element, its index in `y`.
};

/// The distinct values of the vector `x`. Each NaN is distinct.
UniqueResult unique(const Operand& x, const UniqueOptions& options = {},
                    Location where = Location::here());

/// What unique_with_counts() gives.
struct UniqueWithCountsResult {
  Output y;      ///< The distinct values, in the order of their first appearance.
  Output idx;    ///< For each input element, its index in `y`.
  Output count;  ///< How often each of `y` appears.
};

/// unique(), and how often each value appears.
UniqueWithCountsResult unique_with_counts(const Operand& x, const UniqueOptions& options = {},
                                          Location where = Location::here());

/// What setdiff1d() gives.
struct SetDiffResult {
  Output out;  ///< The values, in their order and with their repeats.
  Output idx;  ///< Where each is in `x`.
};

/// The elements of the vector `x` that are not in the vector `y`.
SetDiffResult setdiff1d(const Operand& x, const Operand& y, const UniqueOptions& options = {},
                        Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
