/// \file
/// How Winograd's method cuts a convolution's images into patches of 4 x 4 outputs.
///
/// Along an axis of 10 outputs the patches are 0-3, 4-7 and 8-9. With a dilation of 2, the even and
/// the odd outputs are separate convolutions, so the patches are {0, 2, 4, 6}, {1, 3, 5, 7}, {8}
/// and {9}.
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

  /// Transforms the 6 x 6 pixels of `image` that a patch reads. They have `channels` floats each.
  void transform_input(const WinogradKernels& kernels, const float* image, int64_t channels,
                       int64_t patch, float* points, int64_t point_stride) const;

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
