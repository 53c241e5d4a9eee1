#include "ops/extended/special/functions.h"

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace kiln::special {
namespace {

using std::numbers::pi;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Sums `next_term(n)` over n = 0, 1, 2, ... until a term no longer counts, or is NaN. An asymptotic
// series must be cut off at its smallest term, with `most_terms`.
template <class NextTerm>
auto sum_series(NextTerm next_term, int most_terms = 200) {
  auto sum = next_term(0);
  for (int n = 1; n < most_terms; ++n) {
    const auto term = next_term(n);
    sum += term;
    if (!(std::abs(term) > 1e-17 * std::abs(sum))) break;
  }
  return sum;
}

// The sum of z^n / (n! (2n + 1)), which is the integral of exp(z t^2) from 0 to 1.
template <class T>
T gaussian_series(T z) {
  return sum_series([z, power = T(1)](int n) mutable {
    if (n > 0) power *= z / static_cast<double>(n);
    return power / ((2.0 * n) + 1);
  });
}

// C(x) + i S(x), for x >= 0.
std::complex<double> fresnel(double x) {
  // Where TensorFlow, like the Cephes library, stops following the oscillation.
  if (x > 36974) return {0.5, 0.5};
  if (!(x > 2)) return x * gaussian_series(std::complex<double>(0, pi / 2 * x * x));
  // It is (1 + i) / 2 * erf(z), and erfc has a continued fraction.
  const std::complex<double> z = std::sqrt(pi) / 2 * std::complex<double>(x, -x);
  std::complex<double> fraction = z;
  for (int n = 80; n > 0; --n) fraction = z + (n / 2.0 / fraction);
  const std::complex<double> erfc =
      std::polar(std::numbers::inv_sqrtpi, pi / 2 * std::fmod(x * x, 4)) / fraction;
  return std::complex<double>(0.5, 0.5) * (1.0 - erfc);
}

// For |x| <= 1/2.
double dilogarithm(double x) {
  return sum_series([x, power = 1.0](int n) mutable { return (power *= x) / ((n + 1) * (n + 1)); });
}

double zeta_of_positive(double x, double q) {
  // Eigen gives NaN if the terms underflow.
  return std::pow(q, -x) == 0 ? 0 : Eigen::numext::zeta(x, q);
}

}  // namespace

double zeta(double x, double q) {
  if (!(x > 1)) return x == 1 ? kInfinity : kNan;
  if (!(q <= 0)) return zeta_of_positive(x, q);
  if (x != std::floor(x)) return kNan;
  const bool is_even = std::fmod(x, 2) == 0;
  if (q == std::floor(q)) return is_even ? kInfinity : kNan;
  // Eigen would add the terms of negative base one by one, however many there are. Mirrored, they
  // are the difference of two other sums.
  const double fraction = q - std::floor(q);
  const double mirrored = zeta_of_positive(x, std::ceil(q) - q) - zeta_of_positive(x, 1 - q);
  return zeta_of_positive(x, fraction) + (is_even ? mirrored : -mirrored);
}

double polygamma(double order, double x) {
  if (order < 0 || order != std::floor(order)) return kNan;
  if (order == 0) return Eigen::numext::digamma(x);
  const double factorial = std::exp(Eigen::numext::lgamma(order + 1));
  return std::pow(-1, order + 1) * factorial * zeta(order + 1, x);
}

double ndtri(double p) { return p >= 0 && p <= 1 ? Eigen::numext::ndtri(p) : kNan; }

double dawson(double x) {
  if (!(std::abs(x) > 6.5)) return x * std::exp(-x * x) * gaussian_series(x * x);
  const auto asymptotic = [x, term = 0.5 / x](int n) mutable {
    return n == 0 ? term : term *= (n - 0.5) / (x * x);
  };
  return sum_series(asymptotic, 42);
}

double exponential_integral(double x) {
  if (x > 45) {
    const auto asymptotic = [x, term = 1.0](int n) mutable {
      return n == 0 ? term : term *= n / x;
    };
    return std::exp(x) / x * sum_series(asymptotic, 45);
  }
  const auto term = [x, power = 1.0](int n) mutable { return (power *= x / (n + 1)) / (n + 1); };
  return std::numbers::egamma + std::log(x) + sum_series(term);
}

double fresnel_cos(double x) { return std::copysign(fresnel(std::abs(x)).real(), x); }

double fresnel_sin(double x) { return std::copysign(fresnel(std::abs(x)).imag(), x); }

// It is the dilogarithm of 1 - x, whose identities bring the argument near 0.
double spence(double x) {
  if (!(x >= 0) || std::isinf(x)) return kNan;
  if (x == 0) return pi * pi / 6;
  if (x < 0.5) return (pi * pi / 6) - (std::log(x) * std::log1p(-x)) - dilogarithm(x);
  if (x <= 1.5) return dilogarithm(1 - x);
  return -spence(1 / x) - (std::log(x) * std::log(x) / 2);
}

}  // namespace kiln::special
