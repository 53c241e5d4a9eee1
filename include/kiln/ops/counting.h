/// \file
/// Sorting numbers into buckets, counting them, and comparing sets and sequences. None of these has
/// a gradient.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/ops/sparse.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// For each element, as int32, how many of the sorted `boundaries` are not greater than it.
Output bucketize(const Operand& input, const std::vector<float>& boundaries,
                 const OpOptions& options = {}, Location where = Location::here());

/// The options of searchsorted().
struct SearchSortedOptions {
  bool right = false;              ///< Places a value after its equals, not before them.
  DType out_type = DType::kInt32;  ///< int32 or int64.
  std::string name{};              ///< The result's name.
};

/// Where each of `values` would go in its row of `sorted_sequence`. The rows lie along the last
/// axis, and the other dimensions of the two must be equal.
Output searchsorted(const Operand& sorted_sequence, const Operand& values,
                    const SearchSortedOptions& options = {}, Location where = Location::here());

/// The options of histogram_fixed_width().
struct HistogramOptions {
  Operand nbins = 100;          ///< The number of bins.
  DType dtype = DType::kInt32;  ///< int32 or int64.
  std::string name{};           ///< The node's name.
};

/// Counts `values` in equal bins between the two numbers of `value_range`. A value outside the
/// range counts in the nearest bin; NaN is refused.
Output histogram_fixed_width(const Operand& values, const Operand& value_range,
                             const HistogramOptions& options = {},
                             Location where = Location::here());

/// The options of bincount().
struct BincountOptions {
  Operand weights = std::nullopt;    ///< What each element adds, in the shape of `arr`.
  Operand minlength = std::nullopt;  ///< The fewest bins.
  Operand maxlength = std::nullopt;  ///< The most bins. Larger elements are not counted.
  bool per_row = false;              ///< Counts each row of a matrix by itself.
  bool binary_output = false;        ///< Gives 1 for each number that appears at all.
  DType dtype = DType::kInt32;       ///< The result's dtype, if there are no weights.
  std::string name{};                ///< The result's name.
};

/// How often each number from 0 up to the largest appears in `arr`, which must have none negative.
Output bincount(const Operand& arr, const BincountOptions& options = {},
                Location where = Location::here());

/// The options of edit_distance().
struct EditDistanceOptions {
  bool normalize = true;  ///< Divides by the length of the true sequence.
  std::string name{};     ///< The node's name.
};

/// The Levenshtein distance, as float32, between each two sequences along the last axis. The
/// entries must be in order.
Output edit_distance(const SparseTensor& hypothesis, const SparseTensor& truth,
                     const EditDistanceOptions& options = {}, Location where = Location::here());

/// The options of the set_ functions.
struct SetOptions {
  bool validate_indices = true;  ///< Refuses entries that repeat or are not in order.
  std::string name{};            ///< The node's name.
};

/// The values that are in either set, sorted. A set is the integers or strings along the last axis.
/// The other dimensions, of which there must be at least one, are equal in `a` and `b`.
SparseTensor set_union(const SparseTensor& a, const SparseTensor& b, const SetOptions& options = {},
                       Location where = Location::here());
/// The values that are in both sets, on the terms of set_union().
SparseTensor set_intersection(const SparseTensor& a, const SparseTensor& b,
                              const SetOptions& options = {}, Location where = Location::here());
/// The values that are in `a` but not in `b`, on the terms of set_union().
SparseTensor set_difference(const SparseTensor& a, const SparseTensor& b,
                            const SetOptions& options = {}, Location where = Location::here());
/// The number of different values along the last axis, as int32.
Output set_size(const SparseTensor& a, const SetOptions& options = {},
                Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
