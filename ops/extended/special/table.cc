// The elementwise special functions, as rows of a table; see ops/math/elementwise.h. They all
// compute in double, so that each is compiled once.
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>
#include <utility>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/special.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/special/functions.h"
#include "ops/math/elementwise.h"

namespace kiln {
namespace {

namespace numext = Eigen::numext;

constexpr float kPolynomial = 60;  // Cycles for an element.
constexpr float kSeries = 300;

template <auto kFunction>
constexpr ElementwiseOp unary_row(const char* name, float cycles, Partial partial) {
  return {.name = name,
          .loops = loops<kFloats>([]<class T>(T x) -> T { return static_cast<T>(kFunction(x)); }),
          .cycles = cycles,
          .partials = {partial}};
}

template <auto kFunction>
constexpr ElementwiseOp binary_row(const char* name, Partial first, Partial second) {
  return {.name = name,
          .loops = loops<kFloats>(
              []<class T>(T x, T y) -> T { return static_cast<T>(kFunction(x, y)); }),
          .cycles = kSeries,
          .partials = {first, second}};
}

double inverse_erf(double x) { return special::ndtri((x + 1) / 2) / std::numbers::sqrt2; }

Output igamma_by_a(const Backward& b) { return b.grad * add_tensor("IgammaGradA", {b.x, b.y}); }

Output igamma_by_x(const Backward& b) {
  return b.grad * ops::exp(ops::xlogy(b.x - 1, b.y) - b.y - ops::lgamma(b.x));
}

// For the Bessel functions of order 1, whose formulas divide by x.
Output half_at_zero(const Backward& b, const Output& slope) {
  return b.grad * ops::where(ops::equal(b.x, 0), 0.5, slope);
}

constexpr ElementwiseOp kGammaFunctions[] = {
    unary_row<numext::lgamma<double>>("Lgamma", kPolynomial,
                                      [](const Backward& b) { return b.grad * ops::digamma(b.x); }),
    unary_row<numext::digamma<double>>(
        "Digamma", kPolynomial, [](const Backward& b) { return b.grad * ops::polygamma(1, b.x); }),
    binary_row<special::polygamma>(
        "Polygamma", nullptr,
        [](const Backward& b) { return b.grad * ops::polygamma(b.x + 1, b.y); }),
    binary_row<special::zeta>(
        "Zeta", nullptr, [](const Backward& b) { return b.grad * -b.x * ops::zeta(b.x + 1, b.y); }),
    binary_row<numext::igamma<double>>("Igamma", igamma_by_a, igamma_by_x),
    binary_row<numext::igammac<double>>(
        "Igammac", [](const Backward& b) { return -igamma_by_a(b); },
        [](const Backward& b) { return -igamma_by_x(b); }),
    binary_row<numext::igamma_der_a<double>>("IgammaGradA", nullptr, nullptr),
};

constexpr ElementwiseOp kBesselFunctions[] = {
    unary_row<numext::bessel_i0<double>>(
        "BesselI0", kPolynomial, [](const Backward& b) { return b.grad * ops::bessel_i1(b.x); }),
    unary_row<numext::bessel_i0e<double>>("BesselI0e", kPolynomial,
                                          [](const Backward& b) {
                                            return b.grad * (ops::bessel_i1e(b.x) -
                                                             ops::sign(b.x) * b.result);
                                          }),
    unary_row<numext::bessel_i1<double>>(
        "BesselI1", kPolynomial,
        [](const Backward& b) { return half_at_zero(b, ops::bessel_i0(b.x) - b.result / b.x); }),
    unary_row<numext::bessel_i1e<double>>(
        "BesselI1e", kPolynomial,
        [](const Backward& b) {
          return half_at_zero(b, ops::bessel_i0e(b.x) - b.result * (ops::sign(b.x) + 1 / b.x));
        }),
    unary_row<numext::bessel_j0<double>>(
        "BesselJ0", kPolynomial, [](const Backward& b) { return b.grad * -ops::bessel_j1(b.x); }),
    unary_row<numext::bessel_j1<double>>(
        "BesselJ1", kPolynomial,
        [](const Backward& b) { return half_at_zero(b, ops::bessel_j0(b.x) - b.result / b.x); }),
    unary_row<numext::bessel_k0<double>>(
        "BesselK0", kPolynomial, [](const Backward& b) { return b.grad * -ops::bessel_k1(b.x); }),
    unary_row<numext::bessel_k0e<double>>(
        "BesselK0e", kPolynomial,
        [](const Backward& b) { return b.grad * (b.result - ops::bessel_k1e(b.x)); }),
    unary_row<numext::bessel_k1<double>>(
        "BesselK1", kPolynomial,
        [](const Backward& b) { return b.grad * (-ops::bessel_k0(b.x) - b.result / b.x); }),
    unary_row<numext::bessel_k1e<double>>("BesselK1e", kPolynomial,
                                          [](const Backward& b) {
                                            return b.grad * (b.result * (1 - 1 / b.x) -
                                                             ops::bessel_k0e(b.x));
                                          }),
    unary_row<numext::bessel_y0<double>>(
        "BesselY0", kPolynomial, [](const Backward& b) { return b.grad * -ops::bessel_y1(b.x); }),
    unary_row<numext::bessel_y1<double>>(
        "BesselY1", kPolynomial,
        [](const Backward& b) { return b.grad * (ops::bessel_y0(b.x) - b.result / b.x); }),
};

constexpr ElementwiseOp kIntegralFunctions[] = {
    unary_row<inverse_erf>("Erfinv", kPolynomial,
                           [](const Backward& b) {
                             return b.grad * (0.5 / std::numbers::inv_sqrtpi) *
                                    ops::exp(ops::square(b.result));
                           }),
    unary_row<special::ndtri>("Ndtri", kPolynomial,
                              [](const Backward& b) {
                                return b.grad * std::sqrt(2 * std::numbers::pi) *
                                       ops::exp(ops::square(b.result) * 0.5);
                              }),
    unary_row<special::dawson>("Dawsn", kSeries,
                               [](const Backward& b) { return b.grad * (1 - 2 * b.x * b.result); }),
    unary_row<special::exponential_integral>(
        "Expint", kSeries, [](const Backward& b) { return b.grad * ops::exp(b.x) / b.x; }),
    unary_row<special::fresnel_cos>("FresnelCos", kSeries,
                                    [](const Backward& b) {
                                      return b.grad *
                                             ops::cos(std::numbers::pi / 2 * ops::square(b.x));
                                    }),
    unary_row<special::fresnel_sin>("FresnelSin", kSeries,
                                    [](const Backward& b) {
                                      return b.grad *
                                             ops::sin(std::numbers::pi / 2 * ops::square(b.x));
                                    }),
    unary_row<special::spence>("Spence", kSeries,
                               [](const Backward& b) {
                                 return b.grad * ops::where(ops::equal(b.x, 1), -1,
                                                            ops::log(b.x) / (1 - b.x));
                               }),
};

constexpr ElementwiseOp kNextAfter = {
    .name = "NextAfter",
    .loops = loops<kFloats>([]<class T>(T x, T y) -> T { return std::nextafter(x, y); }),
    .cycles = kDivision,
    .partials = {[](const Backward& b) { return b.grad; },
                 [](const Backward& b) { return ops::zeros_like(b.grad); }}};

constexpr ElementwiseOp kBetainc = {.name = "Betainc",
                                    .loops = loops<kFloats>([]<class T>(T a, T b, T x) -> T {
                                      return static_cast<T>(numext::betainc<double>(a, b, x));
                                    }),
                                    .cycles = kSeries};

// Only scalars broadcast.
void infer_betainc(InferContext& context) {
  Shape shape = Shape::unknown();
  int scalars = 0;
  for (int i = 0; i < context.input_count(); ++i) {
    if (context.shape(i).rank() == 0) {
      ++scalars;
    } else {
      shape =
          merge_shapes(shape, context.shape(i), "the shapes of the inputs that are not scalars");
    }
  }
  context.add_output(context.dtype(0), scalars == context.input_count() ? Shape() : shape);
}

void differentiate_betainc(GradientContext& context) {
  if (!context.needs(2)) return;
  const Output a = context.input(0);
  const Output b = context.input(1);
  const Output x = context.input(2);
  const Output log_beta = ops::lgamma(a) + ops::lgamma(b) - ops::lgamma(a + b);
  const Output density = ops::exp(ops::xlog1py(b - 1, -x) + ops::xlogy(a - 1, x) - log_beta);
  context.set(2, unbroadcast(context.grad() * density, x));
}

}  // namespace

void register_special_function_ops(OpRegistry& registry) {
  register_elementwise(registry, kGammaFunctions);
  register_elementwise(registry, kBesselFunctions);
  register_elementwise(registry, kIntegralFunctions);

  registry.add(define_elementwise(kNextAfter));

  OpDef betainc = define_elementwise(kBetainc);
  betainc.infer = infer_betainc;
  betainc.gradient = differentiate_betainc;
  registry.add(std::move(betainc));
}

}  // namespace kiln
