#include "ops/kernels/winograd.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

constexpr int kTaps = 9;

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
  const auto patches = static_cast<double>(WinogradPatches(shape).count());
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
    for (int64_t row = 0; row < in_channels; row += kBand) {
      const int64_t rows = std::min(kBand, in_channels - row);
      // The packed taps are too large for the stack. So they are put where the first nine points
      // will be, and transformed in place.
      float* points = packed + column * in_channels + row * width;
      for (int tap = 0; tap < kTaps; ++tap) {
        const float* from =
            filter + (backward ? kTaps - 1 - tap : tap) * in_channels * out_channels;
        from += backward ? column * in_channels + row : row * out_channels + column;
        panels.pack(from, backward ? in_channels : out_channels, backward, rows, columns,
                    points + tap * point_stride, 0);
      }
      transform(points, point_stride, rows * width, points, point_stride);
    }
  });
}

Winograd::Winograd(const ConvShape& shape, const Target& target)
    : shape_(shape),
      target_(target),
      kernels_(&table<WinogradKernels>(target.isa)),
      patches_(shape),
      blocks_(choose_blocks(shape, patches_.count(), target)),
      in_stride_(spread_stride(divide_up(patches_.count(), blocks_) * shape.in_channels)),
      out_stride_(spread_stride(divide_up(patches_.count(), blocks_) * shape.out_channels)),
      block_floats_(kWinogradPoints * (in_stride_ + out_stride_) +
                    product(divide_up(patches_.count(), blocks_)).scratch_floats()) {}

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

void Winograd::run(std::span<const ImageParts::Part> image, const float* packed,
                   const ProductOutput& output, float* scratch, const Workers& workers) const {
  if (blocks_ == 1) {
    run_block(image, packed, output, {0, patches_.count()}, scratch, workers);
    return;
  }
  workers.run(blocks_, [&](int64_t block, int worker) {
    run_block(image, packed, output, share(patches_.count(), blocks_, block),
              scratch + worker * block_floats_, Workers());
  });
}

void Winograd::run_block(std::span<const ImageParts::Part> image, const float* packed,
                         const ProductOutput& output, Range patches, float* scratch,
                         const Workers& workers) const {
  float* inputs = scratch;
  float* sums = inputs + kWinogradPoints * in_stride_;
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    float* points = inputs + i * shape_.in_channels;
    for (const auto& [data, channels] : image) {
      patches_.transform_input(*kernels_, data, channels, patches.begin + i, points, in_stride_);
      points += channels;
    }
  });
  const Matrices left = {inputs, shape_.in_channels, in_stride_};
  const int64_t filter_floats =
      winograd_filter_floats(target_.isa, shape_.in_channels, shape_.out_channels);
  product(patches.size())
      .run([&](Sweep& sweep) { sweep_plain(left, sweep); },
           {.data = packed, .batch_stride = filter_floats / kWinogradPoints}, {.data = sums},
           sums + kWinogradPoints * out_stride_, workers);
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    const int64_t channels = shape_.out_channels;
    const WinogradPatch place = patches_.place(patches.begin + i);
    kernels_->transform_output(sums + i * channels, out_stride_, channels, output.epilogue,
                               output.data, place);
    if (output.chain != nullptr) finish_patch(output, place, channels);
  });
}

}  // namespace kiln::kernels
