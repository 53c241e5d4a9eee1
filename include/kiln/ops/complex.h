/// \file
/// Making complex tensors, and taking them apart.
///
/// Arithmetic, powers, the exponential, trigonometric and hyperbolic functions, sums, products and
/// matmul() take complex64 and complex128 too, and abs() gives their magnitudes. The gradient of a
/// real loss `L` with respect to `x + iy` is `dL/dx + i dL/dy`, as in TensorFlow.
#pragma once

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// `real + i * imag`, broadcast. float32 gives complex64, and float64 gives complex128.
Output complex(const Operand& real, const Operand& imag, const OpOptions& options = {},
               Location where = Location::here());
/// The real parts. A real tensor stays as it is.
Output real(const Operand& input, const OpOptions& options = {}, Location where = Location::here());
/// The imaginary parts; zeros for a real tensor.
Output imag(const Operand& input, const OpOptions& options = {}, Location where = Location::here());
/// The angles from the positive real axis, in [-pi, pi]. It also takes real floats.
Output angle(const Operand& input, const OpOptions& options = {},
             Location where = Location::here());
/// The conjugates. A real tensor stays as it is.
Output conj(const Operand& x, const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
