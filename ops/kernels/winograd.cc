#include "ops/kernels/winograd.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

constexpr int kTaps = 9;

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

int64_t choose_blocks(const ConvShape& shape, int64_t patches, const Target& target) {
  // Each block reads the whole filter, which takes as long as multiplying about this many patches.
  constexpr int64_t kLeastPatches = 4 * int64_t{kTileRows};
  const int64_t patch_bytes =
      kWinogradPoints * (shape.in_channels + shape.out_channels) * int64_t{sizeof(float)};
  const int64_t size =
      std::max(target.l2_bytes / patch_bytes / kTileRows * kTileRows, kLeastPatches);
  if (patches < 2 * size * target.threads) return 1;
  return round_up(divide_up(patches, size), target.threads);
}

}  // namespace

bool winograd_pays(const ConvShape& shape, bool repacks) {
  constexpr int64_t kLeastChannels = 16;
  if (shape.y.taps != 3 || shape.x.taps != 3 || shape.y.stride != 1 || shape.x.stride != 1 ||
      shape.groups != 1 || std::min(shape.in_channels, shape.out_channels) < kLeastChannels) {
    return false;
  }
  // In multiply-adds: transforming one value, and reading and transforming one weight.
  constexpr double kTransformCost = 8;
  constexpr double kReadCost = 12;
  constexpr double kPackCost = 8;
  constexpr double kWorthwhile = 0.8;  // A small gain is not worth the larger rounding errors.
  const auto in = static_cast<double>(shape.in_channels);
  const auto out = static_cast<double>(shape.out_channels);
  const auto patches =
      static_cast<double>(shape.batch * patch_count(shape.y) * patch_count(shape.x));
  const double point_cost = in * out * (std::max(patches, kReadCost) + (repacks ? kPackCost : 0)) +
                            patches * (in + out) * kTransformCost;
  const double direct_cost = static_cast<double>(shape.out_pixels()) * kTaps * in * out;
  return kWinogradPoints * point_cost < kWorthwhile * direct_cost;
}

int64_t winograd_filter_floats(Isa isa, int64_t in_channels, int64_t out_channels) {
  return multiply_dims(kWinogradPoints,
                       spread_stride(Panels(isa).floats(in_channels, out_channels)));
}

void pack_winograd_filter(Isa isa, const float* filter, int64_t in_channels, int64_t out_channels,
                          bool backward, float* packed, const Workers& workers) {
  constexpr int64_t kBand = 16;
  const Panels panels(isa);
  const int64_t width = panels.width();
  const int64_t point_stride =
      winograd_filter_floats(isa, in_channels, out_channels) / kWinogradPoints;
  const auto transform = table<WinogradKernels>(isa).transform_filter;
  workers.run(divide_up(out_channels, width), [&](int64_t panel, int /*worker*/) {
    const int64_t column = panel * width;
    const int64_t columns = std::min(width, out_channels - column);
    float taps[kTaps][kBand * kMaxPanelWidth];
    for (int64_t row = 0; row < in_channels; row += kBand) {
      const int64_t rows = std::min(kBand, in_channels - row);
      for (int tap = 0; tap < kTaps; ++tap) {
        const float* from =
            filter + (backward ? kTaps - 1 - tap : tap) * in_channels * out_channels;
        from += backward ? column * in_channels + row : row * out_channels + column;
        panels.pack(from, backward ? in_channels : out_channels, backward, rows, columns, taps[tap],
                    0);
      }
      transform(taps[0], std::ssize(taps[0]), rows * width,
                packed + column * in_channels + row * width, point_stride);
    }
  });
}

// The first output of a patch.
struct Winograd::Corner {
  int64_t image;
  int64_t y;
  int64_t x;
};

Winograd::Winograd(const ConvShape& shape, const Target& target)
    : shape_(shape),
      target_(target),
      kernels_(&table<WinogradKernels>(target.isa)),
      patches_down_(patch_count(shape.y)),
      patches_across_(patch_count(shape.x)),
      patches_(shape.batch * patches_down_ * patches_across_),
      blocks_(choose_blocks(shape, patches_, target)),
      in_stride_(spread_stride(divide_up(patches_, blocks_) * shape.in_channels)),
      out_stride_(spread_stride(divide_up(patches_, blocks_) * shape.out_channels)),
      block_floats_(kWinogradPoints * (in_stride_ + out_stride_) +
                    product(divide_up(patches_, blocks_)).scratch_floats()) {}

Winograd::Corner Winograd::corner(int64_t patch) const {
  const int64_t row = patch / patches_across_;
  return {row / patches_down_, first_output(shape_.y, row % patches_down_),
          first_output(shape_.x, patch % patches_across_)};
}

Product Winograd::product(int64_t patches) const {
  Target target = target_;
  if (blocks_ > 1) target.threads = 1;
  return Product({.batch = kWinogradPoints,
                  .rows = patches,
                  .columns = shape_.out_channels,
                  .depth = shape_.in_channels,
                  .batch_stride = out_stride_},
                 target);
}

void Winograd::run(const float* image, const float* packed, const ProductOutput& output,
                   float* scratch, const Workers& workers) const {
  if (blocks_ == 1) {
    run_block(image, packed, output, {0, patches_}, scratch, workers);
    return;
  }
  workers.run(blocks_, [&](int64_t block, int worker) {
    run_block(image, packed, output, share(patches_, blocks_, block),
              scratch + worker * block_floats_, Workers());
  });
}

void Winograd::run_block(const float* image, const float* packed, const ProductOutput& output,
                         Range patches, float* scratch, const Workers& workers) const {
  float* inputs = scratch;
  float* sums = inputs + kWinogradPoints * in_stride_;
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    transform_input(image, patches.begin + i, inputs + i * shape_.in_channels);
  });
  const Matrices left = {inputs, shape_.in_channels, in_stride_};
  const int64_t filter_floats =
      winograd_filter_floats(target_.isa, shape_.in_channels, shape_.out_channels);
  product(patches.size())
      .run([&](Sweep& sweep) { sweep_plain(left, sweep); },
           {.data = packed, .batch_stride = filter_floats / kWinogradPoints}, {.data = sums},
           sums + kWinogradPoints * out_stride_, workers);
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    transform_output(sums + i * shape_.out_channels, patches.begin + i, output);
  });
}

void Winograd::transform_input(const float* image, int64_t patch, float* points) const {
  const Corner at = corner(patch);
  for (int64_t channel = 0; channel < shape_.in_channels; channel += kMaxBlockDepth) {
    const float* pixels[kWinogradPoints];
    for (int row = 0; row < kWinogradInput; ++row) {
      const int64_t y = shape_.y.source(at.y, row);
      for (int column = 0; column < kWinogradInput; ++column) {
        const int64_t x = shape_.x.source(at.x, column);
        pixels[row * kWinogradInput + column] =
            shape_.y.inside(y) && shape_.x.inside(x)
                ? image + shape_.offset(at.image, y, x) + channel
                : zero_pixel();
      }
    }
    kernels_->transform_input(
        pixels, (shape_.x.dilation == 1 ? kWinogradOutput : 1) * shape_.in_channels,
        std::min(kMaxBlockDepth, shape_.in_channels - channel), points + channel, in_stride_);
  }
}

void Winograd::transform_output(const float* points, int64_t patch,
                                const ProductOutput& output) const {
  const Corner at = corner(patch);
  const int64_t channels = shape_.out_channels;
  kernels_->transform_output(
      points, out_stride_, channels, output.epilogue,
      {.out = output.data,
       .origin = ((at.image * shape_.y.out + at.y) * shape_.x.out + at.x) * channels,
       .row_stride = std::min(shape_.y.dilation, shape_.y.out) * shape_.x.out * channels,
       .pixel_stride = std::min(shape_.x.dilation, shape_.x.out) * channels,
       .height = outputs_from(shape_.y, at.y),
       .width = outputs_from(shape_.x, at.x)});
}

}  // namespace kiln::kernels
