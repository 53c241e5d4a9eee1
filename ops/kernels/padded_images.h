/// \file
/// A copy of a convolution's images with their padding written out. With few channels, pointing at
/// the taps of a window that sticks out takes as long as multiplying them; see patches.h. On a
/// small image, most tiles have such a window. In the copy, none has.
#pragma once

#include <cstdint>

#include "ops/kernels/patches.h"

namespace kiln::kernels {

class PaddedImages {
 public:
  /// Whether the copy should save more time than it takes.
  static bool pays(const ConvShape& shape, const Target& target);

  explicit PaddedImages(const ConvShape& shape);

  /// The same convolution, of the copy.
  const ConvShape& shape() const { return padded_; }
  int64_t floats() const { return padded_.offset(padded_.batch, 0, 0); }
  void copy(const float* images, float* to, const Workers& workers) const;

 private:
  ConvShape given_;
  ConvShape padded_;
};

}  // namespace kiln::kernels
