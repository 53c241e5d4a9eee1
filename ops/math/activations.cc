// The activation functions that are ops of their own.
#include "kiln/ops/activations.h"

#include <cmath>

#include "ops/common/builder.h"
#include "ops/common/scalar_math.h"
#include "ops/math/elementwise.h"
#include "ops/patterns/patterns.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

constexpr ElementwiseOp kActivationOps[] = {
    {.name = "Relu",
     .loops = loops<kNumbers>([]<class T>(T x) -> T { return scalar::maximum<T>(x, 0); }),
     .fast = &Fast::relu,
     // The result is positive just where the input is. Reading it instead lets the input be freed.
     .partials = {[](const Backward& b) { return add_tensor("ReluGrad", {b.grad, b.result}); }},
     .recognize = recognize_activation},
    {.name = "Relu6",
     .loops = loops<kNumbers>(
         []<class T>(T x) -> T { return scalar::minimum<T>(scalar::maximum<T>(x, 0), 6); }),
     .fast = &Fast::relu6,
     .partials = {[](const Backward& b) { return add_tensor("Relu6Grad", {b.grad, b.result}); }},
     .recognize = recognize_activation},
    {.name = "LeakyRelu",
     .loops = loops<kFloats>([]<class T>(T x, T alpha) -> T { return x > 0 ? x : x * alpha; }),
     .fast = &Fast::leaky_relu,
     .parameter = kAlpha,
     .partials = {[](const Backward& b) {
       return add_tensor("LeakyReluGrad", {b.grad, b.x}, {{"alpha", b.attrs.get_float("alpha")}});
     }}},
    {.name = "Elu",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return x < 0 ? std::expm1(x) : x; }),
     .fast = &Fast::elu,
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return add_tensor("EluGrad", {b.grad, b.result}); }}},
    {.name = "Selu",
     .loops = loops<kFloats>([]<class T>(T x) -> T {
       return x < 0 ? kernels::kSeluScaleAlpha * std::expm1(x) : kernels::kSeluScale * x;
     }),
     .fast = &Fast::selu,
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return add_tensor("SeluGrad", {b.grad, b.result}); }}},
    {.name = "Softplus",
     .loops = loops<kFloats>([]<class T>(T x) -> T {
       return scalar::maximum<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
     }),
     .fast = &Fast::softplus,
     .cycles = 2 * kTranscendental,
     .partials = {[](const Backward& b) { return add_tensor("SoftplusGrad", {b.grad, b.x}); }}},
    {.name = "Softsign",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return x / (std::abs(x) + 1); }),
     .fast = &Fast::softsign,
     .cycles = kDivision,
     .partials = {[](const Backward& b) { return add_tensor("SoftsignGrad", {b.grad, b.x}); }}},
};

}  // namespace

void register_activation_ops(OpRegistry& registry) {
  register_elementwise(registry, kActivationOps);
}

namespace ops {

Output relu(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Relu", {&features}, options, where);
}

Output relu6(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Relu6", {&features}, options, where);
}

Output elu(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Elu", {&features}, options, where);
}

Output selu(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Selu", {&features}, options, where);
}

Output softplus(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Softplus", {&features}, options, where);
}

Output softsign(const Operand& features, const OpOptions& options, Location where) {
  return add_elementwise("Softsign", {&features}, options, where);
}

Output leaky_relu(const Operand& features, const LeakyReluOptions& options, Location where) {
  return add_tensor("LeakyRelu", {features}, {{"alpha", options.alpha}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
