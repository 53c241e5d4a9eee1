/// \file
/// Updating part of a variable in place.
///
/// Each function gives the variable's new value. Updates apply in order, so an index may repeat. A
/// run refuses an index that is out of range, and leaves the variable as it was.
#pragma once

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Sets row `indices[i]` of the variable to `updates[i]`. `updates` has the shape of `indices`
/// followed by that of a row, or is a scalar.
Output scatter_update(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but adds to the rows.
Output scatter_add(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but subtracts from the rows.
Output scatter_sub(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but multiplies the rows.
Output scatter_mul(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but divides the rows. Integers round towards zero, and refuse a zero.
Output scatter_div(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but keeps the smaller of each pair of elements.
Output scatter_min(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_update(), but keeps the larger of each pair of elements.
Output scatter_max(const Variable& variable, const Operand& indices, const Operand& updates,
                   const OpOptions& options = {}, Location where = Location::here());

/// Sets the elements or slices that the last axis of `indices` addresses. `updates` has the other
/// axes of `indices`, followed by the shape of a slice.
Output scatter_nd_update(const Variable& variable, const Operand& indices, const Operand& updates,
                         const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_nd_update(), but adds.
Output scatter_nd_add(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options = {}, Location where = Location::here());

/// Like scatter_nd_update(), but subtracts.
Output scatter_nd_sub(const Variable& variable, const Operand& indices, const Operand& updates,
                      const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
