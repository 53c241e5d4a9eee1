/// \file
/// A convolution's input that does not exist as one tensor. Its channels lie in several parts, as
/// before a concatenation, and may still lack a batch norm, a gate or a ReLU. The convolution puts
/// a few pixels together at a time, in the first cache.
#pragma once

#include <cstdint>
#include <span>

#include "ops/kernels/patches.h"
#include "ops/kernels/product.h"

namespace kiln::kernels {

struct ImageParts {
  struct Part {
    const float* data;
    int64_t channels;
  };

  std::span<const Part> parts;
  /// A scale, a bias and a Relu or Relu6, over all the channels. The other members are unset.
  Epilogue prologue{};
  int64_t scale_stride = 0;  ///< Between images, if each has a scale of its own.
};

/// The left operand of a pointwise convolution with one group, for ProductShape::computes_left.
void sweep_parts(const ConvShape& shape, const ImageParts& image, Sweep& sweep);

}  // namespace kiln::kernels
