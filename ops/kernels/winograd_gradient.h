/// \file
/// The gradient of a 3 x 3 filter by Winograd's method, which winograd.h explains.
#pragma once

#include <cstdint>

#include "ops/kernels/product.h"
#include "ops/kernels/winograd_patches.h"

namespace kiln::kernels {

/// The gradient of the filter, prepared for any shape that Winograd takes.
///
/// At each of the 36 points, a product sums transformed inputs times transformed output gradients
/// over a block of patches. The sums of all blocks are transformed back once. Workers divide the
/// patches if each can keep sums of its own in its cache, and otherwise work on each block
/// together.
class WinogradFilterGradient {
 public:
  WinogradFilterGradient(const ConvShape& shape, const Target& target);

  int64_t scratch_floats() const { return parts_ * part_floats_; }

  void run(const float* image, const float* out_gradient, float* gradient, float* scratch,
           const Workers& workers) const;

 private:
  Product product(int64_t patches) const;
  void sum_blocks(const float* image, const float* out_gradient, Range blocks, float* scratch,
                  const Workers& workers) const;

  ConvShape shape_;
  Target target_;
  const WinogradKernels* kernels_;
  WinogradPatches patches_;
  int64_t parts_;
  int64_t blocks_;
  int64_t in_stride_;  // Between points.
  int64_t out_stride_;
  int64_t sum_stride_;
  int64_t part_floats_;
};

}  // namespace kiln::kernels
