// What ops on complex tensors share.
//
// Gradients follow TensorFlow's convention. That of a real loss L with respect to z = x + iy is
// dL/dx + i dL/dy, so a function f passes back `grad * conjugate(f'(z))`.
#pragma once

#include "kiln/dtype.h"
#include "kiln/handles.h"
#include "ops/common/builder.h"

namespace kiln {

// The dtype of a complex number's parts. Any other dtype stays as it is.
constexpr DType real_dtype(DType dtype) {
  if (dtype == DType::kComplex64) return DType::kFloat32;
  return dtype == DType::kComplex128 ? DType::kFloat64 : dtype;
}

// The complex dtype of the same precision as a real or complex one.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// For gradient functions. Adds nothing for a real tensor.
inline Output conjugate(const Output& x) {
  return is_complex(x.dtype()) ? add_tensor("Conj", {x}) : x;
}

}  // namespace kiln
