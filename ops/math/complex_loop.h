// Makes an elementwise op's loops for both complex dtypes from one lambda on complex128:
//   complex_loops([](Complex128 z) { return std::exp(z); })
// All such ops share the code that walks the operands, which keeps the build short.
#pragma once

#include <complex>
#include <cstdint>

#include "kiln/dtype.h"
#include "ops/kernels/loops/elementwise.h"

namespace kiln {

using Complex128 = std::complex<double>;

struct ComplexLoops {
  kernels::Loop complex64 = nullptr;
  kernels::Loop complex128 = nullptr;
};

// The arguments after `dtype` are those of a kernels::Loop.
void apply_complex(Complex128 (*function)(Complex128), DType dtype, void* out, const void* a,
                   const void* b, std::int64_t count, unsigned repeated);
void apply_complex(Complex128 (*function)(Complex128, Complex128), DType dtype, void* out,
                   const void* a, const void* b, std::int64_t count, unsigned repeated);

template <class F, DType kDType>
void complex_loop(void* out, const void* a, const void* b, const void* /*unused*/,
                  std::int64_t count, unsigned repeated) {
  apply_complex(+F{}, kDType, out, a, b, count, repeated);
}

template <class F>
constexpr ComplexLoops complex_loops(F /*function*/) {
  return {complex_loop<F, DType::kComplex64>, complex_loop<F, DType::kComplex128>};
}

// The standard library lacks these two. Both are accurate near zero.
Complex128 complex_expm1(Complex128 z);
Complex128 complex_log1p(Complex128 z);

}  // namespace kiln
