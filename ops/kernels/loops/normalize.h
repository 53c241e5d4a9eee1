/// \file
/// The loops of softmax, the cross-entropies and batch normalization.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/float_loops.h"
#include "ops/kernels/loops/isa.h"

namespace kiln::kernels {

/// A row's softmax is exp(logit - largest) / sum.
template <class T>
struct Normalizer {
  T largest;
  T sum;
};

/// A row-major matrix, from each row of which the vector `center` is subtracted.
template <class T>
struct Centered {
  const T* values;
  const T* center;
};

/// The loops for a float dtype. The first three work on one row, which is not empty.
template <class T>
struct NormalizeLoops {
  /// `result` may be `logits`.
  Normalizer<T> (*softmax)(const T* logits, T* result, int64_t count);
  /// `result` may be `logits`.
  void (*log_softmax)(const T* logits, T* result, int64_t count);
  /// Returns the loss, and writes softmax(logits) - labels.
  T (*cross_entropy)(const T* logits, const T* labels, T* gradient, int64_t count);
  /// Writes the sum of a * b down each column.
  void (*column_dots)(Centered<T> a, Centered<T> b, int64_t rows, int64_t columns, T* result);
};

struct NormalizeKernels {
  NormalizeLoops<float> float32;
  NormalizeLoops<double> float64;
};
KILN_DECLARE_KERNELS(NormalizeKernels)

}  // namespace kiln::kernels
