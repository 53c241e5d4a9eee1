/// \file
/// Products of matrices and tensors. They take floats, complex numbers and signed integers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of matmul().
struct MatMulOptions {
  bool transpose_a = false;  ///< Swap the last two dimensions of `a` first, without a copy.
  bool transpose_b = false;  ///< Swap the last two dimensions of `b` first, without a copy.
  bool adjoint_a = false;    ///< Transpose `a`, and conjugate it if it is complex.
  bool adjoint_b = false;    ///< Transpose `b`, and conjugate it if it is complex.
  std::string name{};        ///< The node's name.
};

/// The product of the matrices in the last two dimensions: `[..., m, k]` times `[..., k, n]` is
/// `[..., m, n]`. The dimensions before those broadcast.
Output matmul(const Operand& a, const Operand& b, const MatMulOptions& options = {},
              Location where = Location::here());

/// Sums products over the last `axes` dimensions of `a` and the first `axes` of `b`. The result has
/// the other dimensions of `a`, then those of `b`. Both ranks must be known.
Output tensordot(const Operand& a, const Operand& b, int axes, const OpOptions& options = {},
                 Location where = Location::here());

/// Sums products over dimension `a_axes[i]` of `a` and `b_axes[i]` of `b`, for each `i`. A negative
/// axis counts from the end. The result has the other dimensions of `a`, then those of `b`.
Output tensordot(const Operand& a, const Operand& b, const std::vector<std::int64_t>& a_axes,
                 const std::vector<std::int64_t>& b_axes, const OpOptions& options = {},
                 Location where = Location::here());

/// A product in Einstein's notation: `einsum("bij,bjk->bik", {a, b})`.
///
/// Each letter names a dimension; those that the result lacks are summed over. A letter that
/// repeats within an input takes its diagonal, and "..." stands for dimensions that broadcast.
/// Without "->", the result has "..." and then the letters that occur once, in alphabetical order.
/// More than two inputs are multiplied from left to right.
Output einsum(std::string_view equation, const OperandList& inputs, const OpOptions& options = {},
              Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
