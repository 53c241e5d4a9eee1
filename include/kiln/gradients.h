/// \file
/// Reverse-mode differentiation.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln {

/// What gradients() gives for a tensor through which no gradient flows.
enum class Unconnected : std::uint8_t {
  kError,  ///< Throws InvalidArgumentError, naming the op if one that has no gradient is the cause.
  kNone,   ///< An empty Output, as TensorFlow gives None.
  kZero,   ///< Zeros in the tensor's shape.
};

/// The options of gradients().
struct GradientOptions {
  /// The gradient that each of `ys` starts with, in its dtype and shape. An empty list, or an empty
  /// Output in it, means ones.
  std::vector<Output> grad_ys{};
  /// Tensors to treat as constants: no gradient flows from them to what they were computed from.
  std::vector<Output> stop_gradients{};
  Unconnected unconnected = Unconnected::kError;  ///< See Unconnected.
  std::string name{};  ///< The scope of the new nodes. By default, "gradients".
};

/// Adds the gradient of the sum of all elements of `ys` with respect to each of `xs`, and returns
/// them in that order, dense. `xs` are tensors or variables of floats or complex numbers, built
/// here or imported. The results are ordinary tensors, which can be differentiated again.
///
/// Takes time in proportion to the graph that `ys` depend on. Throws UnimplementedError if an op on
/// the way is differentiable, but its gradient is not written.
std::vector<Output> gradients(const std::vector<Output>& ys, const OperandList& xs,
                              const GradientOptions& options = {},
                              Location where = Location::here());

/// The same for one tensor: `gradients(loss, {x})`, `gradients(loss, graph.trainable_variables())`.
std::vector<Output> gradients(const Output& y, const OperandList& xs,
                              const GradientOptions& options = {},
                              Location where = Location::here());

}  // namespace kiln

#pragma GCC visibility pop
