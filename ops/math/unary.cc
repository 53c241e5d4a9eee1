// Functions of one number.
#include <cmath>
#include <numbers>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/complex.h"
#include "ops/common/scalar_math.h"
#include "ops/math/elementwise.h"
#include "ops/patterns/patterns.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

using Fast = kernels::ElementwiseKernels;

// The slope of erf at zero.
constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

void simplify_negation(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (const Instr* inner = instr.inputs[0]->made_by("Neg")) {
    replace_result(rewriter, instr, inner->inputs[0]);
  }
}

constexpr ElementwiseOp kAlgebraic[] = {
    {.name = "Abs",
     .loops =
         loops<kSigned>([]<class T>(T x) -> T { return std::signbit(x) ? scalar::negate(x) : x; }),
     .fast = &Fast::abs,
     .partials = {[](const Backward& b) { return b.grad * ops::sign(b.x); }},
     .recognize = recognize_activation},
    {.name = "Neg",
     .loops = loops < kSigned | kComplexes > ([]<class T>(T x) -> T { return scalar::negate(x); }),
     .fast = &Fast::neg,
     .partials = {[](const Backward& b) { return -b.grad; }},
     .simplify = simplify_negation},
    {.name = "Sign",
     .loops = loops<kSigned>(
         []<class T>(T x) -> T { return scalar::is_nan(x) ? x : (x > 0) - (x < 0); }),
     .fast = &Fast::sign,
     .complex =
         complex_loops([](Complex128 z) { return z == 0.0 ? Complex128() : z / std::abs(z); }),
     .partials = {[](const Backward& b) { return ops::zeros_like(b.x); }}},
    {.name = "Square",
     .loops =
         loops < kNumbers | kComplexes > ([]<class T>(T x) -> T { return scalar::multiply(x, x); }),
     .fast = &Fast::square,
     .partials = {[](const Backward& b) { return b.grad * (conjugate(b.x) * 2); }}},
    {.name = "Sqrt",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::sqrt(x); }),
     .fast = &Fast::sqrt,
     .complex = complex_loops([](Complex128 z) { return std::sqrt(z); }),
     .cycles = kDivision,
     .partials = {[](const Backward& b) { return add_tensor("SqrtGrad", {b.result, b.grad}); }},
     .recognize = recognize_layer_norm},
    {.name = "Rsqrt",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return 1 / std::sqrt(x); }),
     .fast = &Fast::rsqrt,
     .complex = complex_loops([](Complex128 z) { return 1.0 / std::sqrt(z); }),
     .cycles = kDivision,
     .partials = {[](const Backward& b) { return add_tensor("RsqrtGrad", {b.result, b.grad}); }},
     .recognize = recognize_layer_norm},
    {.name = "Reciprocal",
     .alias = "Inv",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return 1 / x; }),
     .fast = &Fast::reciprocal,
     .complex = complex_loops([](Complex128 z) { return 1.0 / z; }),
     .cycles = kDivision,
     .partials = {[](const Backward& b) {
       return add_tensor("ReciprocalGrad", {b.result, b.grad});
     }}},
    {.name = "Floor",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::floor(x); }),
     .fast = &Fast::floor},
    {.name = "Ceil",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::ceil(x); }),
     .fast = &Fast::ceil},
    {.name = "Rint",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::rint(x); }),
     .fast = &Fast::rint},
    {.name = "Round",
     .loops = loops<kSigned>([]<class T>(T x) -> T {
       if constexpr (std::is_floating_point_v<T>) return std::rint(x);
       return x;
     }),
     .fast = &Fast::rint},
    {.name = "IsNan",
     .loops = loops<kFloats>([]<class T>(T x) -> bool { return std::isnan(x); }),
     .fast = &Fast::is_nan},
    {.name = "IsInf",
     .loops = loops<kFloats>([]<class T>(T x) -> bool { return std::isinf(x); }),
     .fast = &Fast::is_inf},
    {.name = "IsFinite",
     .loops = loops<kFloats>([]<class T>(T x) -> bool { return std::isfinite(x); }),
     .fast = &Fast::is_finite},
};

constexpr ElementwiseOp kTranscendentals[] = {
    {.name = "Exp",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::exp(x); }),
     .fast = &Fast::exp,
     .complex = complex_loops([](Complex128 z) { return std::exp(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(b.result); }},
     .recognize = recognize_activation},
    {.name = "Expm1",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::expm1(x); }),
     .fast = &Fast::expm1,
     .complex = complex_loops([](Complex128 z) { return complex_expm1(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::exp(b.x)); }}},
    {.name = "Log",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::log(scalar::flushed(x)); }),
     .fast = &Fast::log,
     .complex = complex_loops([](Complex128 z) { return std::log(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::reciprocal(b.x)); }}},
    {.name = "Log1p",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::log1p(x); }),
     .fast = &Fast::log1p,
     .complex = complex_loops([](Complex128 z) { return complex_log1p(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::reciprocal(1 + b.x)); }}},
    {.name = "Sin",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::sin(x); }),
     .fast = &Fast::sin,
     .complex = complex_loops([](Complex128 z) { return std::sin(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::cos(b.x)); }}},
    {.name = "Cos",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::cos(x); }),
     .fast = &Fast::cos,
     .complex = complex_loops([](Complex128 z) { return std::cos(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return -b.grad * conjugate(ops::sin(b.x)); }}},
    {.name = "Tan",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::tan(x); }),
     .fast = &Fast::tan,
     .complex = complex_loops([](Complex128 z) { return std::tan(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return b.grad / conjugate(ops::square(ops::cos(b.x)));
     }}},
    {.name = "Asin",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::asin(x); }),
     .fast = &Fast::asin,
     .complex = complex_loops([](Complex128 z) { return std::asin(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return b.grad * conjugate(ops::rsqrt(1 - ops::square(b.x)));
     }}},
    {.name = "Acos",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::acos(x); }),
     .fast = &Fast::acos,
     .complex = complex_loops([](Complex128 z) { return std::acos(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return -b.grad * conjugate(ops::rsqrt(1 - ops::square(b.x)));
     }}},
    {.name = "Atan",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::atan(x); }),
     .fast = &Fast::atan,
     .complex = complex_loops([](Complex128 z) { return std::atan(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad / conjugate(1 + ops::square(b.x)); }}},
    {.name = "Sinh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::sinh(x); }),
     .fast = &Fast::sinh,
     .complex = complex_loops([](Complex128 z) { return std::sinh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::cosh(b.x)); }}},
    {.name = "Cosh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::cosh(x); }),
     .fast = &Fast::cosh,
     .complex = complex_loops([](Complex128 z) { return std::cosh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad * conjugate(ops::sinh(b.x)); }}},
    {.name = "Tanh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::tanh(x); }),
     .fast = &Fast::tanh,
     .complex = complex_loops([](Complex128 z) { return std::tanh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return add_tensor("TanhGrad", {conjugate(b.result), b.grad});
     }},
     .recognize = recognize_activation},
    {.name = "Asinh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::asinh(x); }),
     .fast = &Fast::asinh,
     .complex = complex_loops([](Complex128 z) { return std::asinh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad / conjugate(ops::cosh(b.result)); }}},
    {.name = "Acosh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::acosh(x); }),
     .fast = &Fast::acosh,
     .complex = complex_loops([](Complex128 z) { return std::acosh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad / conjugate(ops::sinh(b.result)); }}},
    {.name = "Atanh",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::atanh(x); }),
     .fast = &Fast::atanh,
     .complex = complex_loops([](Complex128 z) { return std::atanh(z); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) { return b.grad / conjugate(1 - ops::square(b.x)); }}},
    {.name = "Erf",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::erf(x); }),
     .fast = &Fast::erf,
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return b.grad * kErfSlope * ops::exp(-ops::square(b.x));
     }},
     .recognize = recognize_activation},
    {.name = "Erfc",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return std::erfc(x); }),
     .fast = &Fast::erfc,
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return b.grad * -kErfSlope * ops::exp(-ops::square(b.x));
     }},
     .recognize = recognize_activation},
    {.name = "Sigmoid",
     .loops = loops<kFloats>([]<class T>(T x) -> T { return 1 / (1 + std::exp(-x)); }),
     .fast = &Fast::sigmoid,
     .complex = complex_loops([](Complex128 z) { return 1.0 / (1.0 + std::exp(-z)); }),
     .cycles = kTranscendental,
     .partials = {[](const Backward& b) {
       return add_tensor("SigmoidGrad", {conjugate(b.result), b.grad});
     }},
     .recognize = recognize_activation},
};

}  // namespace

void register_unary_ops(OpRegistry& registry) {
  register_elementwise(registry, kAlgebraic);
  register_elementwise(registry, kTranscendentals);
}

namespace ops {

Output negative(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Neg", {&x}, options, where);
}

Output abs(const Operand& x, const OpOptions& options, Location where) {
  const Composite composite("Abs", {x}, where);
  if (!is_complex(dtype_of(x))) return add_elementwise("Abs", {&x}, options, where);
  return add_tensor("ComplexAbs", {x}, {{"Tout", real_dtype(dtype_of(x))}},
                    name_or(options.name, "Abs"));
}

Output sign(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Sign", {&x}, options, where);
}

Output square(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Square", {&x}, options, where);
}

Output sqrt(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Sqrt", {&x}, options, where);
}

Output rsqrt(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Rsqrt", {&x}, options, where);
}

Output reciprocal(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Reciprocal", {&x}, options, where);
}

Output floor(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Floor", {&x}, options, where);
}

Output ceil(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Ceil", {&x}, options, where);
}

Output rint(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Rint", {&x}, options, where);
}

Output round(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Round", {&x}, options, where);
}

Output is_nan(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("IsNan", {&x}, options, where);
}

Output is_inf(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("IsInf", {&x}, options, where);
}

Output is_finite(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("IsFinite", {&x}, options, where);
}

Output exp(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Exp", {&x}, options, where);
}

Output expm1(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Expm1", {&x}, options, where);
}

Output log(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Log", {&x}, options, where);
}

Output log1p(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Log1p", {&x}, options, where);
}

Output sin(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Sin", {&x}, options, where);
}

Output cos(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Cos", {&x}, options, where);
}

Output tan(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Tan", {&x}, options, where);
}

Output asin(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Asin", {&x}, options, where);
}

Output acos(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Acos", {&x}, options, where);
}

Output atan(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Atan", {&x}, options, where);
}

Output sinh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Sinh", {&x}, options, where);
}

Output cosh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Cosh", {&x}, options, where);
}

Output tanh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Tanh", {&x}, options, where);
}

Output asinh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Asinh", {&x}, options, where);
}

Output acosh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Acosh", {&x}, options, where);
}

Output atanh(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Atanh", {&x}, options, where);
}

Output erf(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Erf", {&x}, options, where);
}

Output erfc(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Erfc", {&x}, options, where);
}

Output sigmoid(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Sigmoid", {&x}, options, where);
}

}  // namespace ops
}  // namespace kiln
