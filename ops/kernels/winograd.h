/// \file
/// 3 x 3 convolutions by Winograd's F(4x4, 3x3), with a quarter of the multiplications.
#pragma once

#include <cstdint>

#include "ops/kernels/patches.h"
#include "ops/kernels/product.h"
#include "ops/kernels/winograd_patches.h"

namespace kiln::kernels {

/// Whether the method applies to `shape` and should beat the direct one. `repacks` says that the
/// filter is transformed anew for each run.
bool winograd_pays(const ConvShape& shape, bool repacks);

/// The floats of a transformed filter.
int64_t winograd_filter_floats(Isa isa, int64_t in_channels, int64_t out_channels);

/// Transforms and packs a `[3, 3, in, out]` filter; or, if `backward`, the `[3, 3, out, in]` filter
/// of the convolution whose input's gradient this one computes.
void pack_winograd_filter(Isa isa, const float* filter, int64_t in_channels, int64_t out_channels,
                          bool backward, float* packed, const Workers& workers);

/// A plan for a 3 x 3 convolution with strides of 1 and one group. It may be dilated.
///
/// A block of patches is transformed, multiplied by the filter at each of the 36 points, and
/// transformed back. With many patches, each worker takes whole blocks, which stay in its cache.
/// With few, the filter outweighs them, so the workers share each step and divide the filter.
class Winograd {
 public:
  Winograd(const ConvShape& shape, const Target& target);

  int64_t scratch_floats() const { return block_floats_ * (blocks_ > 1 ? target_.threads : 1); }

  void run(const float* image, const float* packed, const ProductOutput& output, float* scratch,
           const Workers& workers) const;

 private:
  Product product(int64_t patches) const;
  void run_block(const float* image, const float* packed, const ProductOutput& output,
                 Range patches, float* scratch, const Workers& workers) const;

  ConvShape shape_;
  Target target_;
  const WinogradKernels* kernels_;
  WinogradPatches patches_;
  int64_t blocks_;
  int64_t in_stride_;  // Between points.
  int64_t out_stride_;
  int64_t block_floats_;
};

}  // namespace kiln::kernels
