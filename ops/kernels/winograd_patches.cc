#include "ops/kernels/winograd_patches.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// A dilated convolution is `dilation` plain ones, interleaved, each with patches of its own.
int64_t patch_count(const ConvAxis& axis, int outputs) {
  const int64_t span = outputs * axis.dilation;
  return axis.out / span * axis.dilation + std::min(axis.out % span, axis.dilation);
}

int64_t first_output(const ConvAxis& axis, int outputs, int64_t patch) {
  if (axis.dilation == 1) return patch * outputs;
  return patch / axis.dilation * axis.dilation * outputs + patch % axis.dilation;
}

int outputs_from(const ConvAxis& axis, int outputs, int64_t first) {
  if (first + (outputs - 1) * axis.dilation < axis.out) return outputs;
  return static_cast<int>(divide_up(axis.out - first, axis.dilation));
}

void finish_patch(const ProductOutput& output, const WinogradPatch& patch, int64_t channels) {
  const int run = patch.pixel_stride == channels ? patch.width : 1;
  for (int y = 0; y < patch.height; ++y) {
    for (int x = 0; x < patch.width; x += run) {
      const int64_t pixel =
          (patch.origin + y * patch.row_stride + x * patch.pixel_stride) / channels;
      output.finish(channels, {pixel, pixel + run}, {0, channels});
    }
  }
}

}  // namespace

// The first pixel of a patch.
struct WinogradPatches::Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

WinogradPatches::WinogradPatches(const ConvShape& shape, WinogradSize size)
    : shape_(shape),
      size_(size),
      down_(patch_count(shape.y, size.y.outputs)),
      across_(patch_count(shape.x, size.x.outputs)) {}

WinogradPatches::Corner WinogradPatches::corner(int64_t patch) const {
  const int64_t row = patch / across_;
  return {row / down_, first_output(shape_.y, size_.y.outputs, row % down_),
          first_output(shape_.x, size_.x.outputs, patch % across_)};
}

void WinogradPatches::point_at_pixels(const float* image, int64_t channels, const Corner& first,
                                      const float** pixels) const {
  const ConvAxis down = shape_.y;  // Copies cannot alias the pointers, and so stay in registers.
  const ConvAxis across = shape_.x;
  const int rows = size_.y.points();
  const int columns = size_.x.points();
  const float* const zeros = zero_pixel();
  const bool has_whole_rows = columns == kWinogradInput && across.inside(first.x) &&
                              across.inside(first.x + (columns - 1) * across.dilation);
  for (int r = 0; r < rows; ++r, pixels += columns) {
    const int64_t y = first.y + r * down.dilation;
    const int64_t start = ((first.image * down.in + y) * across.in + first.x) * channels;
    const int64_t step = across.dilation * channels;
    if (has_whole_rows && down.inside(y)) {
      for (int c = 0; c < kWinogradInput; ++c) pixels[c] = image + start + c * step;
      continue;
    }
    for (int c = 0; c < columns; ++c) {
      const bool inside = down.inside(y) && across.inside(first.x + c * across.dilation);
      pixels[c] = inside ? image + (start + c * step) : zeros;
    }
  }
}

void WinogradPatches::transform_input(const WinogradKernels& kernels, const float* image,
                                      int64_t channels, int64_t patch, float* points,
                                      int64_t point_stride) const {
  const Corner at = corner(patch);
  const auto transform =
      size_.points() == kWinogradPoints ? kernels.transform_input : kernels.transform_input_line;
  const int64_t next_patch = (shape_.x.dilation == 1 ? size_.x.outputs : 1) * channels;
  for (int64_t tap_y = 0; tap_y < shape_.y.taps; tap_y += size_.y.piece_taps()) {
    for (int64_t tap_x = 0; tap_x < shape_.x.taps; tap_x += size_.x.piece_taps()) {
      const Corner first = {at.image, shape_.y.source(at.y, tap_y), shape_.x.source(at.x, tap_x)};
      for (int64_t channel = 0; channel < channels; channel += kMaxBlockDepth) {
        const float* pixels[kWinogradPoints];
        point_at_pixels(image + channel, channels, first, pixels);
        transform(pixels, next_patch, std::min(kMaxBlockDepth, channels - channel),
                  points + channel, point_stride);
      }
      points += shape_.in_channels;
    }
  }
}

void WinogradPatches::transform_output(const WinogradKernels& kernels, const float* points,
                                       int64_t point_stride, int64_t patch,
                                       const ProductOutput& output) const {
  WinogradPatch pixels = place(patch);
  if (size_.x.outputs == 1) pixels = {pixels.origin, 0, pixels.row_stride, 1, pixels.height};
  const bool is_short = std::max(size_.y.outputs, size_.x.outputs) < kWinogradOutput;
  auto transform = is_short ? kernels.transform_short_line : kernels.transform_output_line;
  if (size_.points() == kWinogradPoints) {
    transform = is_short ? kernels.transform_small_output : kernels.transform_output;
  }
  transform(points, point_stride, shape_.out_channels, output.epilogue, output.data, pixels);
  if (output.chain != nullptr) finish_patch(output, pixels, shape_.out_channels);
}

WinogradPatch WinogradPatches::place(int64_t patch) const {
  const Corner at = corner(patch);
  const int64_t channels = shape_.out_channels;
  return {.origin = ((at.image * shape_.y.out + at.y) * shape_.x.out + at.x) * channels,
          .row_stride = std::min(shape_.y.dilation, shape_.y.out) * shape_.x.out * channels,
          .pixel_stride = std::min(shape_.x.dilation, shape_.x.out) * channels,
          .height = outputs_from(shape_.y, size_.y.outputs, at.y),
          .width = outputs_from(shape_.x, size_.x.outputs, at.x)};
}

}  // namespace kiln::kernels
