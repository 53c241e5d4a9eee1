#include "tests/ops/kernels/float_functions.h"

#include <algorithm>
#include <cmath>

namespace kiln::test {
namespace {

constexpr Wide kAlpha = 0.2F;  // LeakyRelu's default.
constexpr Wide kScale = 1.0507009873554804934193349852946L;
constexpr Wide kSeluAlpha = 1.6732632423543772848170429916717L;

Wide floored_remainder(Wide x, Wide y, Rounding rounded) {
  const Wide remainder = rounded(std::fmod(x, y));
  return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

#define FORMULA(...)                                                               \
  [](Wide x, [[maybe_unused]] Wide y, [[maybe_unused]] Rounding rounded) -> Wide { \
    return __VA_ARGS__;                                                            \
  }

// clang-format off: inside the macro, it takes products for pointers.
constexpr FloatFunction kFunctions[] = {
    {"Abs", 1, 0, FORMULA(std::abs(x))},
    {"Neg", 1, 0, FORMULA(-x)},
    {"Sign", 1, 0, FORMULA(std::isnan(x) ? x : (x > 0) - (x < 0))},
    {"Square", 1, 0.5, FORMULA(x * x)},
    {"Sqrt", 1, 0.5, FORMULA(std::sqrt(x))},
    {"Rsqrt", 1, 1.5, FORMULA(1 / std::sqrt(x))},
    {"Reciprocal", 1, 0.5, FORMULA(1 / x)},
    {"Floor", 1, 0, FORMULA(std::floor(x))},
    {"Ceil", 1, 0, FORMULA(std::ceil(x))},
    {"Rint", 1, 0, FORMULA(std::rint(x))},
    {"Round", 1, 0, FORMULA(std::rint(x))},
    {"IsNan", 1, 0, FORMULA(std::isnan(x))},
    {"IsInf", 1, 0, FORMULA(std::isinf(x))},
    {"IsFinite", 1, 0, FORMULA(std::isfinite(x))},
    {"Exp", 1, 1.5, FORMULA(std::exp(x))},
    {"Expm1", 1, 2.5, FORMULA(std::expm1(x))},
    {"Log", 1, 1.5, FORMULA(std::log(x))},
    {"Log1p", 1, 3, FORMULA(std::log1p(x))},
    {"Sin", 1, 2.5, FORMULA(std::sin(x))},
    {"Cos", 1, 2.5, FORMULA(std::cos(x))},
    {"Tan", 1, 3, FORMULA(std::tan(x))},
    {"Asin", 1, 3, FORMULA(std::asin(x))},
    {"Acos", 1, 3, FORMULA(std::acos(x))},
    {"Atan", 1, 3, FORMULA(std::atan(x))},
    {"Sinh", 1, 3, FORMULA(std::sinh(x))},
    {"Cosh", 1, 3, FORMULA(std::cosh(x))},
    {"Tanh", 1, 3, FORMULA(std::tanh(x))},
    {"Asinh", 1, 3, FORMULA(std::asinh(x))},
    {"Acosh", 1, 3, FORMULA(std::acosh(x))},
    {"Atanh", 1, 3, FORMULA(std::atanh(x))},
    {"Erf", 1, 3, FORMULA(std::erf(x))},
    {"Erfc", 1, 4, FORMULA(std::erfc(x))},
    {"Sigmoid", 1, 3, FORMULA(1 / (1 + std::exp(-x)))},
    {"Relu", 1, 0, FORMULA(x < 0 ? 0 : x)},
    {"Relu6", 1, 0, FORMULA(x < 0 ? 0 : std::min<Wide>(x, 6))},
    {"LeakyRelu", 1, 0.5, FORMULA(x > 0 ? x : x * kAlpha)},
    {"Elu", 1, 2, FORMULA(x < 0 ? std::expm1(x) : x)},
    {"Selu", 1, 3, FORMULA(kScale * (x < 0 ? kSeluAlpha * std::expm1(x) : x))},
    {"Softplus", 1, 4, FORMULA(x > 100 ? x : std::log1p(std::exp(x)))},
    {"Softsign", 1, 1.5, FORMULA(x / (std::abs(x) + 1))},
    {"AddV2", 2, 0.5, FORMULA(x + y)},
    {"Sub", 2, 0.5, FORMULA(x - y)},
    {"Mul", 2, 0.5, FORMULA(x * y)},
    {"MulNoNan", 2, 0.5, FORMULA(y == 0 ? 0 : x * y)},
    {"SquaredDifference", 2, 2.5, FORMULA(rounded(x - y) * rounded(x - y))},
    {"Maximum", 2, 0, FORMULA(std::isnan(y) ? y : std::max(x, y))},
    {"Minimum", 2, 0, FORMULA(std::isnan(y) ? y : std::min(x, y))},
    {"Pow", 2, 1, FORMULA(std::pow(x, y))},
    {"Atan2", 2, 3, FORMULA(std::atan2(x, y))},
    {"Xlogy", 2, 2, FORMULA(x == 0 ? x : x * std::log(y))},
    {"Xlog1py", 2, 2.5, FORMULA(x == 0 ? x : x * std::log1p(y))},
    {"Xdivy", 2, 0.5, FORMULA(x == 0 ? x : x / y)},
    {"RealDiv", 2, 0.5, FORMULA(x / y)},
    {"Div", 2, 0.5, FORMULA(x / y)},
    {"DivNoNan", 2, 0.5, FORMULA(y == 0 ? 0 : x / y)},
    {"FloorDiv", 2, 0.5, FORMULA(std::floor(rounded(x / y)))},
    {"TruncateDiv", 2, 0.5, FORMULA(std::trunc(rounded(x / y)))},
    {"FloorMod", 2, 0.5, FORMULA(floored_remainder(x, y, rounded))},
    {"TruncateMod", 2, 0, FORMULA(std::fmod(x, y))},
    {"Equal", 2, 0, FORMULA(x == y)},
    {"NotEqual", 2, 0, FORMULA(x != y)},
    {"Less", 2, 0, FORMULA(x < y)},
    {"LessEqual", 2, 0, FORMULA(x <= y)},
    {"Greater", 2, 0, FORMULA(x > y)},
    {"GreaterEqual", 2, 0, FORMULA(x >= y)},
    // x is the gradient, and y the activation's input or result.
    {"ReluGrad", 2, 0, FORMULA(x * (y > 0))},
    {"Relu6Grad", 2, 0, FORMULA(x * (y > 0 && y < 6))},
    {"LeakyReluGrad", 2, 0.5, FORMULA(y > 0 ? x : x * kAlpha)},
    {"EluGrad", 2, 1.5, FORMULA(y < 0 ? x * rounded(y + 1) : x)},
    {"SeluGrad", 2, 2.5, FORMULA(x * (y < 0 ? rounded(y + rounded(kScale * kSeluAlpha)) : rounded(kScale)))},
    {"SoftplusGrad", 2, 3, FORMULA(x / rounded(1 + std::exp(-y)))},
    {"SoftsignGrad", 2, 3.5, FORMULA(x / rounded(rounded(std::abs(y) + 1) * rounded(std::abs(y) + 1)))},
    // x is the function's result, and y the gradient.
    {"SigmoidGrad", 2, 2.5, FORMULA(y * rounded(x * rounded(1 - x)))},
    {"TanhGrad", 2, 1.5, FORMULA(y * rounded(1 - rounded(x * x)))},
    {"SqrtGrad", 2, 0.5, FORMULA(y == 0 ? 0 : y / rounded(2 * x))},
    {"RsqrtGrad", 2, 2.5, FORMULA(y == 0 ? 0 : rounded(rounded(y * x) / -2) * rounded(x * x))},
    {"ReciprocalGrad", 2, 1.5, FORMULA(y == 0 ? 0 : -y * rounded(x * x))},
};
// clang-format on

}  // namespace

std::span<const FloatFunction> float_functions() { return kFunctions; }

}  // namespace kiln::test
