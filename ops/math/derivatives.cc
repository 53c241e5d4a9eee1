// The ops that TensorFlow's gradients of elementwise functions are made of. Each multiplies a
// gradient g by a slope, which it finds from the function's input x or from its result y.
#include <cmath>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/math/elementwise.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

// Each op is linear in g, so its gradient with respect to g is the same op, applied to the incoming
// gradient. These two are for g as the first input, and as the second.
Output again_on_first(const Backward& b) {
  Attrs attrs;
  if (const AttrValue* alpha = b.attrs.find(kAlpha.name)) attrs.set(kAlpha.name, *alpha);
  return add_tensor(b.result.op().type(), {b.grad, b.y}, attrs);
}
Output again_on_second(const Backward& b) {
  return add_tensor(b.result.op().type(), {conjugate(b.x), b.grad});
}

// Gradients with respect to x or y, which follow from how the slope changes.
Output slope_is_constant(const Backward& b) { return ops::zeros_like(b.y); }
Output slope_is_linear_below_zero(const Backward& b) {
  return ops::where(b.y < 0, b.grad * b.x, 0);
}

// The inputs are g, and then x or y.
constexpr ElementwiseOp kOfActivations[] = {
    {.name = "ReluGrad",
     .loops = loops<kNumbers>([]<class T>(T g, T x) -> T { return g * static_cast<T>(x > 0); }),
     .fast = &Fast::relu_grad,
     .broadcasts = false,
     .partials = {again_on_first, slope_is_constant}},
    {.name = "Relu6Grad",
     .loops =
         loops<kNumbers>([]<class T>(T g, T x) -> T { return g * static_cast<T>(x > 0 && x < 6); }),
     .fast = &Fast::relu6_grad,
     .broadcasts = false,
     .partials = {again_on_first, slope_is_constant}},
    {.name = "LeakyReluGrad",
     .loops = loops<kFloats>([]<class T>(T g, T x, T alpha) -> T { return x > 0 ? g : g * alpha; }),
     .fast = &Fast::leaky_relu_grad,
     .broadcasts = false,
     .parameter = kAlpha,
     .partials = {again_on_first, slope_is_constant}},
    {.name = "EluGrad",
     .loops = loops<kFloats>([]<class T>(T g, T y) -> T { return y < 0 ? g * (y + 1) : g; }),
     .fast = &Fast::elu_grad,
     .broadcasts = false,
     .partials = {again_on_first, slope_is_linear_below_zero}},
    {.name = "SeluGrad",
     .loops = loops<kFloats>([]<class T>(T g, T y) -> T {
       return g * (y < 0 ? y + kernels::kSeluScaleAlpha : kernels::kSeluScale);
     }),
     .fast = &Fast::selu_grad,
     .broadcasts = false,
     .partials = {again_on_first, slope_is_linear_below_zero}},
    {.name = "SoftplusGrad",
     .loops = loops<kFloats>([]<class T>(T g, T x) -> T { return g / (1 + std::exp(-x)); }),
     .fast = &Fast::softplus_grad,
     .cycles = kTranscendental,
     .broadcasts = false,
     .partials = {again_on_first,
                  [](const Backward& b) { return b.grad * b.result * ops::sigmoid(-b.y); }}},
    {.name = "SoftsignGrad",
     .loops = loops<kFloats>(
         []<class T>(T g, T x) -> T { return g / ((std::abs(x) + 1) * (std::abs(x) + 1)); }),
     .fast = &Fast::softsign_grad,
     .cycles = kDivision,
     .broadcasts = false,
     .partials = {again_on_first,
                  [](const Backward& b) {
                    return -2 * b.grad * b.result * ops::sign(b.y) / (ops::abs(b.y) + 1);
                  }}},
};

// The inputs are y and g. Where a slope can be infinite, a g of zero still gives zero. As in
// TensorFlow, the last three conjugate a complex y themselves, and the first two do not.
constexpr ElementwiseOp kOfFunctions[] = {
    {.name = "SigmoidGrad",
     .loops = loops<kFloats>([]<class T>(T y, T g) -> T { return g * (y * (1 - y)); }),
     .fast = &Fast::sigmoid_grad,
     .complex = complex_loops([](Complex128 y, Complex128 g) { return g * (y * (1.0 - y)); }),
     .broadcasts = false,
     .partials = {[](const Backward& b) {
                    return b.grad * conjugate(b.y) * conjugate(1 - 2 * b.x);
                  },
                  again_on_second}},
    {.name = "TanhGrad",
     .loops = loops<kFloats>([]<class T>(T y, T g) -> T { return g * (1 - (y * y)); }),
     .fast = &Fast::tanh_grad,
     .complex = complex_loops([](Complex128 y, Complex128 g) { return g * (1.0 - (y * y)); }),
     .broadcasts = false,
     .partials = {[](const Backward& b) { return -2 * b.grad * conjugate(b.y) * conjugate(b.x); },
                  again_on_second}},
    {.name = "SqrtGrad",
     .loops = loops<kFloats>([]<class T>(T y, T g) -> T { return g == 0 ? 0 : g / (y + y); }),
     .fast = &Fast::sqrt_grad,
     .complex = complex_loops(
         [](Complex128 y, Complex128 g) { return g == 0.0 ? g : g / std::conj(y + y); }),
     .cycles = kDivision,
     .broadcasts = false,
     .partials = {[](const Backward& b) { return -conjugate(b.grad) * b.result / conjugate(b.x); },
                  again_on_second}},
    {.name = "RsqrtGrad",
     .loops =
         loops<kFloats>([]<class T>(T y, T g) -> T { return g == 0 ? 0 : g * y / -2 * (y * y); }),
     .fast = &Fast::rsqrt_grad,
     .complex = complex_loops(
         [](Complex128 y, Complex128 g) { return g == 0.0 ? g : -0.5 * g * std::conj(y * y * y); }),
     .broadcasts = false,
     .partials = {[](const Backward& b) {
                    return -1.5 * conjugate(b.grad) * b.y * ops::square(conjugate(b.x));
                  },
                  again_on_second}},
    {.name = "ReciprocalGrad",
     .alias = "InvGrad",
     .loops = loops<kFloats>([]<class T>(T y, T g) -> T { return g == 0 ? 0 : -g * (y * y); }),
     .fast = &Fast::reciprocal_grad,
     .complex = complex_loops(
         [](Complex128 y, Complex128 g) { return g == 0.0 ? g : -g * std::conj(y * y); }),
     .broadcasts = false,
     .partials = {[](const Backward& b) { return -2 * conjugate(b.grad) * b.y * conjugate(b.x); },
                  again_on_second}},
};

}  // namespace

void register_derivative_ops(OpRegistry& registry) {
  register_elementwise(registry, kOfActivations);
  register_elementwise(registry, kOfFunctions);
}

}  // namespace kiln
