/// \file
/// 3 x 3 convolutions by Winograd's F(4x4, 3x3), with a quarter of the multiplications.
///
/// The method transforms the inputs and the filter so that the convolution becomes a product of
/// single elements, and then transforms back. Its smallest form, F(2, 3), gets two outputs from the
/// inputs d0 to d3 and the taps g0 to g2 with 4 multiplications instead of 6:
///
///     m0 = (d0 - d2) * g0                       y0 = m0 + m1 + m2
///     m1 = (d1 + d2) * (g0 + g1 + g2) / 2       y1 = m1 - m2 - m3
///     m2 = (d2 - d1) * (g0 - g1 + g2) / 2
///     m3 = (d1 - d3) * g2
///
/// Each m is called a point. Here a patch of 6 x 6 inputs gives 4 x 4 outputs through 36 points,
/// instead of 144 multiplications. The sum over channels is taken before transforming back, so each
/// point is one matrix product, of [patches, in_channels] by [in_channels, out_channels].
#pragma once

#include <cstdint>
#include <span>

#include "ops/kernels/image_parts.h"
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

/// A prepared 3 x 3 convolution with strides of 1 and one group. It may be dilated.
///
/// A block of patches is transformed, multiplied by the filter at each of the 36 points, and
/// transformed back. With many patches, each worker takes whole blocks, which stay in its cache.
/// With few, reading the filter takes most of the time. Then there is one block, the workers go
/// through its three stages together, and each reads only a share of the filter.
class Winograd {
 public:
  Winograd(const ConvShape& shape, const Target& target);

  int64_t scratch_floats() const { return block_floats_ * (blocks_ > 1 ? target_.threads : 1); }

  int64_t in_channels() const { return shape_.in_channels; }

  void run(std::span<const ImageParts::Part> image, const float* packed,
           const ProductOutput& output, float* scratch, const Workers& workers) const;

 private:
  Product product(int64_t patches) const;
  void run_block(std::span<const ImageParts::Part> image, const float* packed,
                 const ProductOutput& output, Range patches, float* scratch,
                 const Workers& workers) const;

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
