/// \file
/// Elementwise functions of float32 over flat runs.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// out[i] = f(a[i], b[i], c[i]) for i below `count`; a function of fewer operands ignores the last.
/// If bit k of `repeated` is set, operand k is one element that stands for all. `out` may be an
/// operand that is not repeated, if their elements are equally large.
using Loop = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count,
                      unsigned repeated);

/// SELU's factors above and below zero.
inline constexpr double kSeluScale = 1.0507009873554804934193349852946;
inline constexpr double kSeluScaleAlpha = 1.7580993408473768599402175208123;

/// Each loop has the meaning and the operands of the op that it is named after. A result does not
/// depend on the element's position in the run.
struct ElementwiseKernels {
  Loop abs, neg, sign, square, sqrt, rsqrt, reciprocal, floor, ceil, rint;
  Loop exp, expm1, log, log1p, sin, cos, tanh, sigmoid, erf;
  Loop add, sub, mul, div, div_no_nan, mul_no_nan, maximum, minimum, squared_difference, pow;
  Loop relu, relu6, leaky_relu, elu, selu, softplus, softsign;
  Loop relu_grad, relu6_grad, leaky_relu_grad, elu_grad, selu_grad, softplus_grad, softsign_grad;
  Loop sigmoid_grad, tanh_grad, sqrt_grad, rsqrt_grad, reciprocal_grad;
  Loop equal, not_equal, less, less_equal, greater, greater_equal, select;
  /// Casts to float32. The one from uint8 serves bool too.
  Loop from_uint8, from_int32;
};
KILN_DECLARE_KERNELS(ElementwiseKernels)

}  // namespace kiln::kernels
