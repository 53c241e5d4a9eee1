// _AxisTransform: the Fourier transform along one axis, into which the planner expands every FFT
// op.
#pragma once

#include <cstdint>

#include "kiln/dtype.h"

namespace kiln {

class Rewriter;
struct Value;

// What a transform turns into what. A real one has real samples, and half of their frequencies.
struct TransformKind {
  bool real = false;
  bool inverse = false;

  // The elements that a transform of `length` reads, and those that it writes.
  std::int64_t input_size(std::int64_t length) const {
    return real && inverse ? (length / 2) + 1 : length;
  }
  std::int64_t output_size(std::int64_t length) const {
    return real && !inverse && length > 0 ? (length / 2) + 1 : length;
  }
  DType output_dtype(DType input) const;
};

// Transforms `input` along `axis`, which counts from the end, after cropping it to fit `length`.
// An axis without elements counts as zeros.
Value* add_axis_transform(Rewriter& rewriter, Value* input, TransformKind kind, int axis,
                          std::int64_t length);

}  // namespace kiln
