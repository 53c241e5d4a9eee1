#include "ops/math/complex_loop.h"

#include <cmath>

namespace kiln {
namespace {

Complex128 load_complex(DType dtype, const void* elements, std::int64_t index, bool is_repeated) {
  if (is_repeated) index = 0;
  if (dtype == DType::kComplex128) return static_cast<const Complex128*>(elements)[index];
  return static_cast<const std::complex<float>*>(elements)[index];
}

void store_complex(DType dtype, void* elements, std::int64_t index, Complex128 value) {
  if (dtype == DType::kComplex128) {
    static_cast<Complex128*>(elements)[index] = value;
  } else {
    static_cast<std::complex<float>*>(elements)[index] = std::complex<float>(value);
  }
}

}  // namespace

void apply_complex(Complex128 (*function)(Complex128), DType dtype, void* out, const void* a,
                   const void* /*b*/, std::int64_t count, unsigned repeated) {
  for (std::int64_t i = 0; i < count; ++i) {
    store_complex(dtype, out, i, function(load_complex(dtype, a, i, (repeated & 1U) != 0)));
  }
}

void apply_complex(Complex128 (*function)(Complex128, Complex128), DType dtype, void* out,
                   const void* a, const void* b, std::int64_t count, unsigned repeated) {
  for (std::int64_t i = 0; i < count; ++i) {
    store_complex(dtype, out, i,
                  function(load_complex(dtype, a, i, (repeated & 1U) != 0),
                           load_complex(dtype, b, i, (repeated & 2U) != 0)));
  }
}

Complex128 complex_expm1(Complex128 z) {
  if (std::abs(z.real()) > 1) return std::exp(z) - 1.0;
  // cos(y) - 1 is -2 sin^2(y / 2), which does not cancel.
  const double half_sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half_sine * half_sine),
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex128 complex_log1p(Complex128 z) {
  if (std::norm(z) > 0.25) return std::log(1.0 + z);
  // |1 + z|^2 is 1 + 2x + |z|^2.
  return {std::log1p((2 * z.real()) + std::norm(z)) / 2, std::arg(1.0 + z)};
}

}  // namespace kiln
