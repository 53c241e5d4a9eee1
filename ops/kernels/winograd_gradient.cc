#include "ops/kernels/winograd_gradient.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

constexpr int64_t kPointBytes = kWinogradPoints * kFloatBytes;

// The patches in a block. Each block reads and writes all the sums, so it has enough patches that
// their transformed values are at least as large as the sums.
int64_t block_patches(const ConvShape& shape) {
  constexpr int64_t kLeastPatches = 32;
  return std::max(shape.in_channels * shape.out_channels / (shape.in_channels + shape.out_channels),
                  kLeastPatches);
}

int64_t choose_parts(const ConvShape& shape, int64_t patches, const Target& target) {
  const bool small_sums =
      shape.in_channels * shape.out_channels * kPointBytes <= 2 * target.l2_bytes;
  return small_sums && patches >= block_patches(shape) * target.threads ? target.threads : 1;
}

}  // namespace

WinogradFilterGradient::WinogradFilterGradient(const ConvShape& shape, const Target& target)
    : shape_(shape),
      target_(target),
      kernels_(&table<WinogradKernels>(target.isa)),
      patches_(shape),
      parts_(choose_parts(shape, patches_.count(), target)),
      blocks_(round_up(divide_up(patches_.count(), block_patches(shape)), parts_)),
      in_stride_(spread_stride(divide_up(patches_.count(), blocks_) * shape.in_channels)),
      out_stride_(spread_stride(divide_up(patches_.count(), blocks_) * shape.out_channels)),
      sum_stride_(spread_stride(shape.in_channels * shape.out_channels)),
      // Blocks come in two sizes, and the smaller may be cut in a way that needs more room.
      part_floats_(kWinogradPoints * (sum_stride_ + in_stride_ + out_stride_) +
                   std::max(product(divide_up(patches_.count(), blocks_)).scratch_floats(),
                            product(patches_.count() / blocks_).scratch_floats())) {}

Product WinogradFilterGradient::product(int64_t patches) const {
  Target target = target_;
  if (parts_ > 1) target.threads = 1;
  return Product({.batch = kWinogradPoints,
                  .rows = shape_.in_channels,
                  .columns = shape_.out_channels,
                  .depth = patches,
                  .right = RightLayout::kPlain,
                  .copies_left = true,
                  .batch_stride = sum_stride_},
                 target);
}

void WinogradFilterGradient::run(const float* image, const float* out_gradient, float* gradient,
                                 float* scratch, const Workers& workers) const {
  if (parts_ == 1) {
    sum_blocks(image, out_gradient, {0, blocks_}, scratch, workers);
  } else {
    workers.run(parts_, [&](int64_t part, int /*worker*/) {
      sum_blocks(image, out_gradient, share(blocks_, parts_, part), scratch + part * part_floats_,
                 Workers());
    });
  }
  const auto sum_parts = table<TileKernels>(target_.isa).sum_parts;
  const int64_t weights = shape_.in_channels * shape_.out_channels;
  workers.run(target_.threads, [&](int64_t task, int /*worker*/) {
    const Range mine = share(weights, target_.threads, task, kCacheLineFloats);
    for (int point = 0; parts_ > 1 && point < kWinogradPoints; ++point) {
      sum_parts(scratch + part_floats_, part_floats_, static_cast<int>(parts_ - 1), mine.size(), {},
                scratch, point * sum_stride_ + mine.begin);
    }
    kernels_->transform_filter_gradient(scratch + mine.begin, sum_stride_, mine.size(),
                                        gradient + mine.begin, weights);
  });
}

// Leaves the sums at the start of `scratch`.
void WinogradFilterGradient::sum_blocks(const float* image, const float* out_gradient, Range blocks,
                                        float* scratch, const Workers& workers) const {
  float* inputs = scratch + kWinogradPoints * sum_stride_;
  float* outputs = inputs + kWinogradPoints * in_stride_;
  const Matrices left = {inputs, shape_.in_channels, in_stride_};
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    const Range mine = share(patches_.count(), blocks_, block);
    workers.run(mine.size(), [&](int64_t i, int /*worker*/) {
      patches_.transform_input(*kernels_, image, shape_.in_channels, mine.begin + i,
                               inputs + i * shape_.in_channels, in_stride_);
      kernels_->transform_output_gradient(out_gradient, patches_.place(mine.begin + i),
                                          shape_.out_channels, outputs + i * shape_.out_channels,
                                          out_stride_);
    });
    product(mine.size())
        .run([&](Sweep& sweep) { sweep_transposed(left, sweep); },
             {outputs, shape_.out_channels, out_stride_},
             {.data = scratch, .accumulate = block > blocks.begin},
             outputs + kWinogradPoints * out_stride_, workers);
  }
}

}  // namespace kiln::kernels
