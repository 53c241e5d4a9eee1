#include "ops/extended/common/element_math.h"

#include <cmath>
#include <complex>
#include <type_traits>

#include "ops/common/scalar_math.h"
#include "runtime/base/check.h"
#include "runtime/tensor/dispatch.h"

namespace kiln {
namespace {

template <class T>
struct TypedElementMath {
  static constexpr bool kIsComplex = !std::is_arithmetic_v<T>;
  static constexpr T kZero = T(0);
  static constexpr T kOne = T(1);

  static T& at(std::byte* x) { return *reinterpret_cast<T*>(x); }
  static const T& at(const std::byte* x) { return *reinterpret_cast<const T*>(x); }

  template <T (*kCombine)(T, T)>
  static void update(std::byte* x, const std::byte* y) {
    at(x) = kCombine(at(x), at(y));
  }

  static T quotient(T x, T y) {
    if constexpr (std::is_integral_v<T>) {
      require(y != 0, "Integer division by zero");
      if (std::is_signed_v<T> && y == static_cast<T>(-1)) return scalar::negate(x);
    }
    return static_cast<T>(x / y);
  }

  static void conjugate([[maybe_unused]] std::byte* x) {
    if constexpr (kIsComplex) at(x) = std::conj(at(x));
  }
  static double real_part(const std::byte* x) { return std::real(at(x)); }
  static double magnitude(const std::byte* x) {
    if constexpr (kIsComplex) {
      return std::abs(at(x));
    } else {
      return std::abs(real_part(x));
    }
  }

  static void add_scaled(T* __restrict totals, T factor, const T* __restrict row,
                         std::int64_t count) {
    std::int64_t i = 0;
    if constexpr (std::is_floating_point_v<T>) {
      // At -O2, compilers vectorize only a loop whose length they know.
      constexpr int kBlock = 8;
      for (; i + kBlock <= count; i += kBlock) {
        for (int lane = 0; lane < kBlock; ++lane) totals[i + lane] += factor * row[i + lane];
      }
    }
    for (; i < count; ++i) totals[i] = scalar::add(totals[i], scalar::multiply(factor, row[i]));
  }
  static void add_scaled_row(std::byte* totals, const std::byte* factor, const std::byte* row,
                             std::int64_t count) {
    add_scaled(reinterpret_cast<T*>(totals), at(factor), reinterpret_cast<const T*>(row), count);
  }

  static ElementMath table() {
    ElementMath math = {.size = sizeof(T),
                        .zero = reinterpret_cast<const std::byte*>(&kZero),
                        .one = reinterpret_cast<const std::byte*>(&kOne),
                        .add = update<scalar::add<T>>,
                        .multiply = update<scalar::multiply<T>>,
                        .divide = update<quotient>,
                        .conjugate = conjugate,
                        .magnitude = magnitude,
                        .real_part = real_part,
                        .add_scaled_row = add_scaled_row};
    if constexpr (!kIsComplex) {
      math.maximum = update<scalar::maximum<T>>;
      math.minimum = update<scalar::minimum<T>>;
    }
    return math;
  }
};

}  // namespace

const ElementMath& ElementMath::of(DType dtype) {
  return dispatch<kRealAndComplex>(dtype, []<class T>() -> const ElementMath& {
    static const ElementMath math = TypedElementMath<T>::table();
    return math;
  });
}

}  // namespace kiln
