/// \file
/// Limiting all gradients together. To limit one, see ops::clip_by_value and ops::clip_by_norm.
#pragma once

#include <vector>

#include "kiln/operand.h"
#include "kiln/train/optimizer.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The L2 norm of the elements of all of `t_list`, which has at least one tensor. It has the dtype
/// of the first.
Output global_norm(const OperandList& t_list, const OpOptions& options = {},
                   Location where = Location::here());

/// The results of ops::clip_by_global_norm().
struct ClippedTensors {
  std::vector<Output> tensors;  ///< The scaled tensors.
  Output global_norm;           ///< Their norm before scaling.
};

/// Scales all of `t_list` by one factor, so that their global_norm() is at most `clip_norm`. If
/// that norm is not finite, every element becomes NaN.
ClippedTensors clip_by_global_norm(const OperandList& t_list, const Operand& clip_norm,
                                   const OpOptions& options = {},
                                   Location where = Location::here());

}  // namespace kiln::ops

namespace kiln::train {

/// The results of train::clip_by_global_norm().
struct ClippedGradients {
  std::vector<VariableGradient> gradients;  ///< For Optimizer::apply_gradients().
  Output global_norm;                       ///< Their norm before scaling.
};

/// ops::clip_by_global_norm() for the results of Optimizer::compute_gradients(). Sparse gradients
/// stay sparse and, as in TensorFlow, a row that is named twice counts as two rows.
ClippedGradients clip_by_global_norm(const std::vector<VariableGradient>& gradients,
                                     const Operand& clip_norm, const ops::OpOptions& options = {},
                                     Location where = Location::here());

}  // namespace kiln::train

#pragma GCC visibility pop
