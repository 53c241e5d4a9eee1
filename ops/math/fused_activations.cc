// The activations that graphs spell in several ops, each as one op that only plans hold. They are
// made by ops/patterns/activations.cc, for float32 alone; the tests compare with float64.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/math/elementwise.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

constexpr LoopAttribute kBeta = {"beta", 1};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double normal_below(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

double normal_density(double x) {
  return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}

// These two are as in ops/kernels/loops/packet_activations.h.
double tanh_gelu_logit(double x, double cubic = 1) {
  return 2 * kernels::kGeluScale * (x + (cubic * kernels::kGeluCubic * x * x * x));
}

double gated_slope(double logit, double scaled_slope) {
  return logistic(logit) * (1 + (logistic(-logit) * scaled_slope));
}

constexpr ElementwiseOp kFusedActivations[] = {
    {.name = "_Gelu",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return x * normal_below(x); }),
     .fast = &Fast::gelu,
     .cycles = kTranscendental},
    {.name = "_GeluGrad",
     .loops = loops<kFloats>(
         []<class T>(T g, T x) -> T { return g * (normal_below(x) + (x * normal_density(x))); }),
     .fast = &Fast::gelu_grad,
     .cycles = 2 * kTranscendental},
    {.name = "_TanhGelu",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return x * logistic(tanh_gelu_logit(x)); }),
     .fast = &Fast::tanh_gelu,
     .cycles = kTranscendental},
    {.name = "_TanhGeluGrad",
     .loops = loops<kFloats>([]<class T>(T g, T x) -> T {
       return g * gated_slope(tanh_gelu_logit(x), tanh_gelu_logit(x, 3));
     }),
     .fast = &Fast::tanh_gelu_grad,
     .cycles = kTranscendental},
    {.name = "_Swish",
     .loops = loops<kFloats>([]<class T>(T x, T beta) -> T { return x * logistic(beta * x); }),
     .fast = &Fast::swish,
     .cycles = kTranscendental,
     .parameter = kBeta},
    {.name = "_SwishGrad",
     .loops = loops<kFloats>(
         []<class T>(T g, T x, T beta) -> T { return g * gated_slope(beta * x, beta * x); }),
     .fast = &Fast::swish_grad,
     .cycles = kTranscendental,
     .parameter = kBeta},
    {.name = "_HardSwish",
     .loops =
         loops<kFloats>([]<class T>(T x) -> T { return x * (std::clamp<T>(x + 3, 0, 6) / 6); }),
     .fast = &Fast::hard_swish,
     .cycles = 2 * kArithmetic},
    // LeakyRelu with a tensor of slopes.
    {.name = "_Prelu",
     .loops = loops<kFloats>([]<class T>(T x, T slope) -> T { return x > 0 ? x : x * slope; }),
     .fast = &Fast::leaky_relu},
};

}  // namespace

void register_fused_activation_ops(OpRegistry& registry) {
  register_elementwise(registry, kFusedActivations);
}

}  // namespace kiln
