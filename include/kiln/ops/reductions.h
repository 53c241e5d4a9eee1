/// \file
/// Sums, extremes and their like: over axes, running along an axis, and by segment.
///
/// The `axis` of a reduce_ function is one axis or a list of them; by default it is all of them. A
/// negative axis counts from the end. Results do not depend on the number of threads.
#pragma once

#include <optional>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of the reduce_ functions.
struct ReduceOptions {
  bool keepdims = false;  ///< Keeps each reduced axis, with size 1.
  std::string name{};     ///< The result's name.
};

/// The sum; 0 of no elements. Floats are summed in blocks, so that a long sum stays accurate.
Output reduce_sum(const Operand& x, const Operand& axis = std::nullopt,
                  const ReduceOptions& options = {}, Location where = Location::here());
/// The mean. That of integers is rounded towards zero; that of no floats is NaN.
Output reduce_mean(const Operand& x, const Operand& axis = std::nullopt,
                   const ReduceOptions& options = {}, Location where = Location::here());
/// The product; 1 of no elements.
Output reduce_prod(const Operand& x, const Operand& axis = std::nullopt,
                   const ReduceOptions& options = {}, Location where = Location::here());
/// The largest element, or NaN if there is one. Of no elements, -inf or the lowest integer.
Output reduce_max(const Operand& x, const Operand& axis = std::nullopt,
                  const ReduceOptions& options = {}, Location where = Location::here());
/// The smallest element, or NaN if there is one. Of no elements, inf or the highest integer.
Output reduce_min(const Operand& x, const Operand& axis = std::nullopt,
                  const ReduceOptions& options = {}, Location where = Location::here());
/// Whether all elements of a bool tensor are true.
Output reduce_all(const Operand& x, const Operand& axis = std::nullopt,
                  const ReduceOptions& options = {}, Location where = Location::here());
/// Whether any element of a bool tensor is true.
Output reduce_any(const Operand& x, const Operand& axis = std::nullopt,
                  const ReduceOptions& options = {}, Location where = Location::here());
/// log(reduce_sum(exp(x))), without overflow or underflow on the way.
Output reduce_logsumexp(const Operand& x, const Operand& axis = std::nullopt,
                        const ReduceOptions& options = {}, Location where = Location::here());

/// The options of count_nonzero().
struct CountNonzeroOptions {
  bool keepdims = false;        ///< Keeps each reduced axis, with size 1.
  DType dtype = DType::kInt64;  ///< The result's dtype.
  std::string name{};           ///< The result's name.
};

/// The number of elements that are not 0 or false.
Output count_nonzero(const Operand& x, const Operand& axis = std::nullopt,
                     const CountNonzeroOptions& options = {}, Location where = Location::here());

/// Half the sum of the squares of all elements.
Output l2_loss(const Operand& t, const OpOptions& options = {}, Location where = Location::here());

/// The options of argmax() and argmin().
struct ArgOptions {
  DType output_type = DType::kInt64;  ///< int32 or int64.
  std::string name{};                 ///< The node's name.
};

/// The index of the first largest element along `axis`, which must not be empty. NaN is
/// ignored.
Output argmax(const Operand& x, const Operand& axis = 0, const ArgOptions& options = {},
              Location where = Location::here());
/// The index of the first smallest element along `axis`, on the terms of argmax().
Output argmin(const Operand& x, const Operand& axis = 0, const ArgOptions& options = {},
              Location where = Location::here());

/// The options of cumsum() and cumprod().
struct ScanOptions {
  bool exclusive = false;  ///< Leaves each element out of its own result.
  bool reverse = false;    ///< Runs from the last element to the first.
  std::string name{};      ///< The node's name.
};

/// The running sum along `axis`.
Output cumsum(const Operand& x, const Operand& axis = 0, const ScanOptions& options = {},
              Location where = Location::here());
/// The running product along `axis`. As in TensorFlow, its gradient is 0 where `x` is.
Output cumprod(const Operand& x, const Operand& axis = 0, const ScanOptions& options = {},
               Location where = Location::here());

/// Row i is the sum of the rows of `data` whose id is i, or 0 if there are none. `segment_ids` is a
/// sorted vector with one id a row, none negative. The last id decides the number of rows.
Output segment_sum(const Operand& data, const Operand& segment_ids, const OpOptions& options = {},
                   Location where = Location::here());
/// As segment_sum(), with the mean. An empty segment gives 0.
Output segment_mean(const Operand& data, const Operand& segment_ids, const OpOptions& options = {},
                    Location where = Location::here());
/// As segment_sum(), with the product. An empty segment gives 1.
Output segment_prod(const Operand& data, const Operand& segment_ids, const OpOptions& options = {},
                    Location where = Location::here());
/// As segment_sum(), with the maximum. An empty segment gives 0.
Output segment_max(const Operand& data, const Operand& segment_ids, const OpOptions& options = {},
                   Location where = Location::here());
/// As segment_sum(), with the minimum. An empty segment gives 0.
Output segment_min(const Operand& data, const Operand& segment_ids, const OpOptions& options = {},
                   Location where = Location::here());

/// Row i of `num_segments` is the sum of the slices of `data` whose id is i, or 0 if there are
/// none. The shape of `data` begins with that of `segment_ids`. A slice with a negative id is
/// dropped.
Output unsorted_segment_sum(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options = {},
                            Location where = Location::here());
/// As unsorted_segment_sum(), with the mean of floats. An empty segment gives 0.
Output unsorted_segment_mean(const Operand& data, const Operand& segment_ids,
                             const Operand& num_segments, const OpOptions& options = {},
                             Location where = Location::here());
/// As unsorted_segment_sum(), with the product. An empty segment gives 1.
Output unsorted_segment_prod(const Operand& data, const Operand& segment_ids,
                             const Operand& num_segments, const OpOptions& options = {},
                             Location where = Location::here());
/// As unsorted_segment_sum(), with the maximum. An empty segment gives the lowest finite number.
Output unsorted_segment_max(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options = {},
                            Location where = Location::here());
/// As unsorted_segment_sum(), with the minimum. An empty segment gives the highest finite number.
Output unsorted_segment_min(const Operand& data, const Operand& segment_ids,
                            const Operand& num_segments, const OpOptions& options = {},
                            Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
