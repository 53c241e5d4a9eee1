/// \file
/// The rarer ways to move, pick and replace a tensor's elements.
#pragma once

#include <string>

#include "kiln/operand.h"
#include "kiln/ops/array/slicing.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Moves the elements `shift` places along `axis`; those that leave at one end come in at the
/// other. `shift` and `axis` are both scalars, or vectors of one length.
///
///     roll({0, 1, 2, 3, 4}, 2, 0)  // {3, 4, 0, 1, 2}
Output roll(const Operand& input, const Operand& shift, const Operand& axis,
            const OpOptions& options = {}, Location where = Location::here());

/// The options of nth_element().
struct NthElementOptions {
  bool reverse = false;  ///< Whether to count from the largest value.
  std::string name{};    ///< The node's name.
};

/// The value that would be at position `n`, an int32 scalar, if the last axis were sorted. NaN
/// counts as larger than any number.
Output nth_element(const Operand& input, const Operand& n, const NthElementOptions& options = {},
                   Location where = Location::here());

/// Like tensor_scatter_nd_add(), but keeps the largest of the old value and its updates.
Output tensor_scatter_nd_max(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options = {}, Location where = Location::here());

/// Like tensor_scatter_nd_add(), but keeps the smallest of the old value and its updates.
Output tensor_scatter_nd_min(const Operand& tensor, const Operand& indices, const Operand& updates,
                             const OpOptions& options = {}, Location where = Location::here());

/// `input`, with `value` in place of what strided_slice() would take from it. `value` is broadcast
/// to the slice's shape.
Output tensor_strided_slice_update(const Operand& input, const Operand& begin, const Operand& end,
                                   const Operand& strides, const Operand& value,
                                   const StridedSliceOptions& options = {},
                                   Location where = Location::here());

/// Writes `value` into that slice of `variable`, and gives the variable's new value.
Output strided_slice_assign(const Variable& variable, const Operand& begin, const Operand& end,
                            const Operand& strides, const Operand& value,
                            const StridedSliceOptions& options = {},
                            Location where = Location::here());

/// The coordinates, in a tensor of the shape `dims`, of elements that are numbered in row-major
/// order. `indices` is a scalar or a vector, and the result has a row for each dimension.
///
///     unravel_index({2, 5, 7}, {3, 3})  // {{0, 1, 2}, {2, 2, 1}}
Output unravel_index(const Operand& indices, const Operand& dims, const OpOptions& options = {},
                     Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
