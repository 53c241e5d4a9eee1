#include "ops/kernels/winograd.h"

#include <algorithm>

#include "ops/kernels/winograd_filter.h"

namespace kiln::kernels {
namespace {

// Costs, in multiply-adds of the tile.
constexpr double kTransformCost = 4;  // Transforming one value along one axis.
constexpr double kWeightCost = 12;    // Reading one weight from memory.
constexpr double kRepackCost = 8;     // Transforming one weight.
constexpr double kStoreCost = 8;      // Starting and storing one sum.
// A small gain is not worth the larger rounding errors.
constexpr double kWorthwhile = 0.8;

// In whole vectors of the commonest width.
double vector_floats(int64_t channels) { return static_cast<double>(round_up(channels, 8)); }

double product_cost(int64_t rows, int64_t depth, int64_t columns, bool repacks) {
  const double each_weight =
      std::max(static_cast<double>(rows), kWeightCost) + (repacks ? kRepackCost : 0);
  return vector_floats(columns) *
         (static_cast<double>(depth) * each_weight + static_cast<double>(rows) * kStoreCost);
}

double direct_method_cost(const ConvShape& shape) {
  return product_cost(shape.out_pixels(), shape.taps() * shape.in_channels, shape.out_channels,
                      false);
}

double winograd_cost(const ConvShape& shape, WinogradSize size, bool repacks) {
  const int64_t patches = WinogradPatches(shape, size).count();
  const int64_t pieces = size.pieces(shape);
  const double values = static_cast<double>(pieces) * vector_floats(shape.in_channels) +
                        vector_floats(shape.out_channels);
  // A line has one axis to transform, but as much to load, store and set up for each value.
  const double axes = size.points() == kWinogradPoints ? 2 : 1.5;
  return size.points() *
         (product_cost(patches, pieces * shape.in_channels, shape.out_channels, repacks) +
          static_cast<double>(patches) * values * axes * kTransformCost);
}

bool is_dense(const ConvShape& shape, int64_t least_channels) {
  return shape.y.stride == 1 && shape.x.stride == 1 && shape.groups == 1 &&
         std::min(shape.in_channels, shape.out_channels) >= least_channels;
}

int64_t choose_blocks(int64_t patches, int64_t patch_floats, const Target& target) {
  // Each block reads the whole filter, which takes as long as multiplying about this many patches.
  constexpr int64_t kLeastPatches = 4 * int64_t{kTileRows};
  const int64_t fit = target.l2_bytes / (patch_floats * kFloatBytes);
  const int64_t size = std::max(fit / kTileRows * kTileRows, kLeastPatches);
  if (patches < 2 * size * target.threads) {
    // One block for each thread saves them from waiting for each other between the stages.
    return fit * target.threads >= patches && patches >= kLeastPatches * target.threads
               ? target.threads
               : 1;
  }
  return round_up(divide_up(patches, size), target.threads);
}

}  // namespace

bool winograd_pays(const ConvShape& shape, bool repacks) {
  constexpr int64_t kLeastChannels = 16;
  return shape.y.taps == 3 && shape.x.taps == 3 && is_dense(shape, kLeastChannels) &&
         winograd_cost(shape, {}, repacks) < kWorthwhile * direct_method_cost(shape);
}

std::optional<WinogradSize> best_winograd_size(const ConvShape& shape) {
  constexpr int64_t kLeastChannels = 8;
  constexpr int64_t kMostTaps = 16;  // Along an axis. The transformed patches grow with the filter.
  if (!is_dense(shape, kLeastChannels) || std::max(shape.y.taps, shape.x.taps) > kMostTaps) {
    return std::nullopt;
  }
  std::optional<WinogradSize> best;
  double best_cost = kWorthwhile * direct_method_cost(shape);
  for (const WinogradAxis method : {WinogradAxis{4}, WinogradAxis{3}}) {
    const WinogradAxis direct = {1};
    const WinogradSize line =
        shape.y.taps > shape.x.taps ? WinogradSize{method, direct} : WinogradSize{direct, method};
    for (const WinogradSize size : {WinogradSize{method, method}, line}) {
      const double cost = winograd_cost(shape, size, /*repacks=*/false);
      if (cost >= best_cost) continue;
      best = size;
      best_cost = cost;
    }
  }
  return best;
}

Winograd::Winograd(const ConvShape& shape, WinogradSize size, const Target& target)
    : shape_(shape),
      size_(size),
      target_(target),
      kernels_(&table<WinogradKernels>(target.isa)),
      patches_(shape, size),
      depth_(size.pieces(shape) * shape.in_channels),
      columns_(round_up(shape.out_channels, table<TileKernels>(target.isa).lanes)),
      blocks_(choose_blocks(patches_.count(), size.points() * (depth_ + columns_), target)),
      in_stride_(spread_stride(divide_up(patches_.count(), blocks_) * depth_)),
      out_stride_(spread_stride(divide_up(patches_.count(), blocks_) * columns_)),
      block_floats_(size.points() * (in_stride_ + out_stride_) +
                    product(divide_up(patches_.count(), blocks_)).scratch_floats()) {}

Product Winograd::product(int64_t patches) const {
  Target target = target_;
  if (blocks_ > 1) target.threads = 1;
  return Product({.batch = size_.points(),
                  .rows = patches,
                  .columns = columns_,
                  .depth = depth_,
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
  float* sums = inputs + size_.points() * in_stride_;
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    float* points = inputs + i * depth_;
    for (const auto& [data, channels] : image) {
      patches_.transform_input(*kernels_, data, channels, patches.begin + i, points, in_stride_);
      points += channels;
    }
  });
  const Matrices left = {inputs, depth_, in_stride_};
  product(patches.size())
      .run([&](Sweep& sweep) { sweep_plain(left, sweep); },
           {.data = packed, .batch_stride = winograd_point_floats(shape_, size_, target_.isa)},
           {.data = sums}, sums + size_.points() * out_stride_, workers);
  workers.run(patches.size(), [&](int64_t i, int /*worker*/) {
    patches_.transform_output(*kernels_, sums + i * columns_, out_stride_, patches.begin + i,
                              output);
  });
}

}  // namespace kiln::kernels
