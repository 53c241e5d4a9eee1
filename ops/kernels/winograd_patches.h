/// \file
/// How Winograd's method cuts a convolution's images into patches.
#pragma once

#include <cstdint>

#include "ops/kernels/loops/winograd_transforms.h"
#include "ops/kernels/patches.h"

namespace kiln::kernels {

/// The patches of a 3 x 3 convolution with strides of 1 and one group. It may be dilated.
class WinogradPatches {
 public:
  explicit WinogradPatches(const ConvShape& shape);

  int64_t count() const { return shape_.batch * down_ * across_; }

  /// Transforms the 6 x 6 pixels of `image` that a patch reads.
  void transform_input(const WinogradKernels& kernels, const float* image, int64_t patch,
                       float* points, int64_t point_stride) const;

  /// Where a patch's pixels lie in the output.
  WinogradPatch place(int64_t patch) const;

 private:
  struct Corner;

  Corner corner(int64_t patch) const;

  ConvShape shape_;
  int64_t down_;
  int64_t across_;
};

}  // namespace kiln::kernels
