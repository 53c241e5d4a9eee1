/// \file
/// A tensor's shape, and the same elements under another shape or name. None of these moves data.
#pragma once

#include <string>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of shape(), shape_n() and size().
struct ShapeOptions {
  DType out_type = DType::kInt32;  ///< int32 or int64.
  std::string name{};              ///< The node's name.
};

/// The sizes of the dimensions, as a vector. Those that are known while the graph is built stay
/// known: `reshape(x, {shape(x)[0], 784})` has a width of 784.
Output shape(const Operand& input, const ShapeOptions& options = {},
             Location where = Location::here());

/// The shape of each of `inputs`, which have one dtype.
std::vector<Output> shape_n(const OperandList& inputs, const ShapeOptions& options = {},
                            Location where = Location::here());

/// The number of elements, as a scalar.
Output size(const Operand& input, const ShapeOptions& options = {},
            Location where = Location::here());

/// The options of size_along().
struct SizeAlongOptions {
  DType out_type = DType::kInt32;  ///< int32, int64 or a floating-point type.
  std::string name{};              ///< The result's name.
};

/// The size along `axis` as a scalar, even if only a run knows it. A negative axis counts from the
/// end. To divide by a batch's size: `sum / size_along(x, 0, {.out_type = sum.dtype()})`.
Output size_along(const Operand& input, int axis, const SizeAlongOptions& options = {},
                  Location where = Location::here());

/// The number of dimensions, as an int32 scalar.
Output rank(const Operand& input, const OpOptions& options = {}, Location where = Location::here());

/// The shape that tensors of the two shapes broadcast to.
Output broadcast_dynamic_shape(const Operand& shape_x, const Operand& shape_y,
                               const OpOptions& options = {}, Location where = Location::here());

/// The same elements under `shape`, in which one size may be -1, for whatever is left.
Output reshape(const Operand& tensor, const Operand& shape, const OpOptions& options = {},
               Location where = Location::here());

/// Inserts a dimension of size 1, which becomes `axis` of the result.
Output expand_dims(const Operand& input, const Operand& axis, const OpOptions& options = {},
                   Location where = Location::here());

/// Removes the dimensions `axis`, a constant number or list, whose sizes must be 1. By default,
/// removes all of size 1.
Output squeeze(const Operand& input, const Operand& axis = std::nullopt,
               const OpOptions& options = {}, Location where = Location::here());

/// `x`, with what `shape` adds to its static shape. A run in which `x` does not fit fails.
Output ensure_shape(const Operand& x, const Shape& shape, const OpOptions& options = {},
                    Location where = Location::here());

/// Each of `inputs`, of any dtypes, once all of them are computed.
std::vector<Output> identity_n(const OperandList& inputs, const OpOptions& options = {},
                               Location where = Location::here());

/// The value of `input` at this point in the run, even if it is a variable that is written later.
Output snapshot(const Operand& input, const OpOptions& options = {},
                Location where = Location::here());

/// `input`, which gradients() takes for a constant.
Output stop_gradient(const Operand& input, const OpOptions& options = {},
                     Location where = Location::here());

/// The options of prevent_gradient().
struct PreventGradientOptions {
  std::string message{};  ///< Why there is no gradient; the error repeats it.
  std::string name{};     ///< The node's name.
};

/// `input`, through which gradients() refuses to go.
Output prevent_gradient(const Operand& input, const PreventGradientOptions& options = {},
                        Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
