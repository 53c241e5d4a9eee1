#include "ops/kernels/winograd_patches.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// A dilated convolution is `dilation` plain ones, interleaved, each with patches of its own.
int64_t patch_count(const ConvAxis& axis) {
  const int64_t span = kWinogradOutput * axis.dilation;
  return axis.out / span * axis.dilation + std::min(axis.out % span, axis.dilation);
}

int64_t first_output(const ConvAxis& axis, int64_t patch) {
  if (axis.dilation == 1) return patch * kWinogradOutput;
  return patch / axis.dilation * axis.dilation * kWinogradOutput + patch % axis.dilation;
}

int outputs_from(const ConvAxis& axis, int64_t first) {
  if (first + (kWinogradOutput - 1) * axis.dilation < axis.out) return kWinogradOutput;
  return static_cast<int>(divide_up(axis.out - first, axis.dilation));
}

}  // namespace

// The first output of a patch.
struct WinogradPatches::Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

WinogradPatches::WinogradPatches(const ConvShape& shape)
    : shape_(shape), down_(patch_count(shape.y)), across_(patch_count(shape.x)) {}

WinogradPatches::Corner WinogradPatches::corner(int64_t patch) const {
  const int64_t row = patch / across_;
  return {row / down_, first_output(shape_.y, row % down_),
          first_output(shape_.x, patch % across_)};
}

void WinogradPatches::transform_input(const WinogradKernels& kernels, const float* image,
                                      int64_t channels, int64_t patch, float* points,
                                      int64_t point_stride) const {
  const Corner at = corner(patch);
  for (int64_t channel = 0; channel < channels; channel += kMaxBlockDepth) {
    const float* pixels[kWinogradPoints];
    for (int row = 0; row < kWinogradInput; ++row) {
      const int64_t y = shape_.y.source(at.y, row);
      for (int column = 0; column < kWinogradInput; ++column) {
        const int64_t x = shape_.x.source(at.x, column);
        pixels[row * kWinogradInput + column] =
            shape_.y.inside(y) && shape_.x.inside(x)
                ? image + ((at.image * shape_.y.in + y) * shape_.x.in + x) * channels + channel
                : zero_pixel();
      }
    }
    kernels.transform_input(pixels, (shape_.x.dilation == 1 ? kWinogradOutput : 1) * channels,
                            std::min(kMaxBlockDepth, channels - channel), points + channel,
                            point_stride);
  }
}

WinogradPatch WinogradPatches::place(int64_t patch) const {
  const Corner at = corner(patch);
  const int64_t channels = shape_.out_channels;
  return {.origin = ((at.image * shape_.y.out + at.y) * shape_.x.out + at.x) * channels,
          .row_stride = std::min(shape_.y.dilation, shape_.y.out) * shape_.x.out * channels,
          .pixel_stride = std::min(shape_.x.dilation, shape_.x.out) * channels,
          .height = outputs_from(shape_.y, at.y),
          .width = outputs_from(shape_.x, at.x)};
}

}  // namespace kiln::kernels
