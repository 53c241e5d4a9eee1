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

/// GELU's approximation is x * (1 + tanh(kGeluScale * (x + kGeluCubic * x^3))) / 2.
inline constexpr double kGeluScale = 0.7978845608028654;
inline constexpr double kGeluCubic = 0.044715;

/// Each loop has the meaning and the operands of the op that it is named after. A result does not
/// depend on the element's position in the run.
struct ElementwiseKernels {
  Loop abs, neg, sign, square, sqrt, rsqrt, reciprocal, floor, ceil, rint;
  Loop exp, expm1, log, log1p, sin, cos, tanh, sigmoid, erf, erfc;
  Loop tan, asin, acos, atan, atan2, sinh, cosh, asinh, acosh, atanh;
  Loop add, sub, mul, div, div_no_nan, mul_no_nan, maximum, minimum, squared_difference, pow;
  Loop xlogy, xlog1py, xdivy, floor_div, truncate_div, floor_mod, truncate_mod;
  Loop relu, relu6, leaky_relu, elu, selu, softplus, softsign;
  Loop gelu, tanh_gelu, swish, hard_swish, gelu_grad, tanh_gelu_grad, swish_grad;
  Loop relu_grad, relu6_grad, leaky_relu_grad, elu_grad, selu_grad, softplus_grad, softsign_grad;
  Loop sigmoid_grad, tanh_grad, sqrt_grad, rsqrt_grad, reciprocal_grad;
  Loop equal, not_equal, less, less_equal, greater, greater_equal, select;
  Loop is_nan, is_inf, is_finite;
  /// Casts to float32. The one from uint8 serves bool too.
  Loop from_uint8, from_int32;
};
KILN_DECLARE_KERNELS(ElementwiseKernels)

}  // namespace kiln::kernels
