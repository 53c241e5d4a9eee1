/// \file
/// Convolutions by Winograd's method, with as little as a quarter of the multiplications.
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
///
/// That is F(4x4, 3x3). Its filter is four times as large as the original, and on a small image it
/// takes longer to read than to multiply. Transforming along one axis alone halves it. That also
/// suits filters such as 1 x 7. winograd_patches.h has the sizes, and says how they fit any filter.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/kernels/image_parts.h"
#include "ops/kernels/patches.h"
#include "ops/kernels/product.h"
#include "ops/kernels/winograd_patches.h"

namespace kiln::kernels {

/// Whether F(4x4, 3x3) applies to `shape` and should beat the direct method. `repacks` says that
/// the filter is transformed anew for each run.
bool winograd_pays(const ConvShape& shape, bool repacks);

/// The size that should be fastest for a filter that is transformed only once; or none, if the
/// direct method should be.
std::optional<WinogradSize> best_winograd_size(const ConvShape& shape);

/// A prepared convolution with strides of 1 and one group. It may be dilated.
///
/// A block of patches is transformed, multiplied by the filter at each of the points, and
/// transformed back. With many patches, each worker takes whole blocks, which stay in its cache.
/// With few, reading the filter takes most of the time. Then there is one block, the workers go
/// through its three stages together, and each reads only a share of the filter.
class Winograd {
 public:
  Winograd(const ConvShape& shape, WinogradSize size, const Target& target);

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
  WinogradSize size_;
  Target target_;
  const WinogradKernels* kernels_;
  WinogradPatches patches_;
  int64_t depth_;    // Of each point's product.
  int64_t columns_;  // Likewise: whole vectors.
  int64_t blocks_;
  int64_t in_stride_;  // Between points.
  int64_t out_stride_;
  int64_t block_floats_;
};

}  // namespace kiln::kernels
