#include "ops/kernels/depthwise_block.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// A product of fewer pixels spends too much of its time on reading the weights.
constexpr int64_t kLeastStepPixels = 8 * int64_t{kTileRows};

ProductShape pointwise_product(int64_t pixels, int64_t depth, int64_t columns) {
  return {.rows = pixels, .columns = columns, .depth = depth, .narrow = is_narrow(depth, columns)};
}

}  // namespace

bool DepthwiseBlock::can_run(const ConvShape& depthwise, Isa isa) {
  const ConvAxis& x = depthwise.x;
  return depthwise.lanewise() && depthwise.groups >= table<TileKernels>(isa).lanes &&
         x.dilation == 1 && depthwise.y.dilation == 1 && depthwise.y.taps <= kMaxDepthwiseRows &&
         table<DepthwiseKernels>(isa).loop_for(x.taps, x.stride, x.out) != nullptr;
}

DepthwiseBlock::DepthwiseBlock(const DepthwiseBlockShape& shape, const Target& target)
    : shape_(shape),
      target_(target),
      loop_(table<DepthwiseKernels>(target.isa)
                .loop_for(shape.depthwise.x.taps, shape.depthwise.x.stride, shape.depthwise.x.out)),
      channel_unit_(
          std::max(shape.in_channels > 0 ? Panels(target.isa).width() : 0, kCacheLineFloats)) {
  target_.threads = 1;
  divide_work(target.threads);
  size_buffers();
}

bool DepthwiseBlock::pays() const {
  constexpr double kMostWaste = 1.08;
  // Every band reads all of the weights.
  const bool has_thin_bands =
      bands_ > 1 && shape_.depthwise.out_pixels() < kLeastStepPixels * bands_;
  return waste_ <= kMostWaste && !has_thin_bands;
}

// The last group takes what is left over, so that none is narrower than a vector.
Range DepthwiseBlock::channels_of(int64_t group) const {
  const int64_t channels = shape_.depthwise.groups;
  const Range units = share(channels / channel_unit_, groups_, group);
  return {units.begin * channel_unit_, group + 1 == groups_ ? channels : units.end * channel_unit_};
}

void DepthwiseBlock::divide_work(int threads) {
  constexpr double kWorthSharing = 50000;  // Multiply-adds.
  // The products around the block divide rows if there are many, and a core should keep its own.
  constexpr double kWrongCutCost = 1.1;
  const ConvShape& conv = shape_.depthwise;
  const int64_t rows = conv.batch * conv.y.out;
  const int64_t expanded = shape_.in_channels * conv.x.in;
  const auto work = [&](int64_t out_rows, int64_t repeated_rows, int64_t channels) {
    const int64_t own = (2 * conv.taps() + shape_.out_channels) * conv.x.out;
    return static_cast<double>(channels) *
           (static_cast<double>(out_rows) * static_cast<double>(own + conv.y.stride * expanded) +
            static_cast<double>(repeated_rows * expanded));
  };
  const double whole = work(rows, 0, conv.groups);
  if (threads == 1 || whole < kWorthSharing) return;
  threads_ = threads;
  const bool prefers_bands = conv.out_pixels() >= kLeastStepPixels * threads;
  const int64_t most_groups =
      shape_.out_channels > 0 ? 1 : std::clamp<int64_t>(conv.groups / channel_unit_, 1, threads);
  double best_cost = 0;
  DepthwiseBlock trial = *this;
  for (trial.groups_ = 1; trial.groups_ <= most_groups; ++trial.groups_) {
    trial.bands_ = std::min(rows, threads / trial.groups_);
    const int64_t overlap = std::max<int64_t>(conv.y.taps - conv.y.stride, 0);
    const int64_t repeated = conv.batch % trial.bands_ == 0 ? 0
                             : trial.bands_ == 2            ? divide_up(overlap, 2)
                                                            : overlap;
    const int64_t channels =
        std::max(trial.channels_of(0).size(), trial.channels_of(trial.groups_ - 1).size());
    trial.waste_ = work(divide_up(rows, trial.bands_), repeated, channels) * threads / whole;
    const bool is_wrong_cut = (prefers_bands ? trial.groups_ : trial.bands_) > 1;
    const double cost = trial.waste_ * (is_wrong_cut ? kWrongCutCost : 1);
    if (trial.groups_ > 1 && cost >= best_cost) continue;
    best_cost = cost;
    *this = trial;
  }
}

void DepthwiseBlock::size_buffers() {
  const ConvShape& conv = shape_.depthwise;
  const int64_t channels = std::max(channels_of(0).size(), channels_of(groups_ - 1).size());
  const int64_t in_row = shape_.in_channels > 0 ? conv.x.in * channels : 0;
  const int64_t out_row = shape_.out_channels > 0 ? conv.x.out * channels : 0;
  const int64_t band = std::min(divide_up(conv.batch * conv.y.out, bands_), conv.y.out);
  if (in_row + out_row == 0) return;
  // A quarter of the second cache, which holds the weights and the block's input and output too.
  const int64_t room = target_.l2_bytes / 4 / kFloatBytes - (conv.y.taps - conv.y.stride) * in_row;
  const int64_t wanted =
      std::max(room / (conv.y.stride * in_row + out_row), divide_up(kLeastStepPixels, conv.x.out));
  step_ = divide_up(band, divide_up(band, wanted));
  ring_rows_ = std::min((step_ - 1) * conv.y.stride + conv.y.taps, conv.y.in);
  ring_floats_ = round_up(ring_rows_ * in_row, kCacheLineFloats);
  row_floats_ = round_up(step_ * out_row, kCacheLineFloats);
  product_floats_ = kTileRows * spread_stride(kMaxBlockDepth);
}

// Some rows of one image, for one group of the channels.
class DepthwiseBlock::Task {
 public:
  Task(const DepthwiseBlock& block, int64_t image, Range channels, float* scratch)
      : block_(block),
        conv_(block.shape_.depthwise),
        image_(image),
        channels_(channels),
        ring_(scratch),
        rows_(ring_ + block.ring_floats_) {}

  // Makes the ring hold the input rows that these output rows read.
  void expand(const float* images, const BlockStage& stage, Range rows) {
    const int64_t depth = block_.shape_.in_channels;
    const int64_t end = std::min(conv_.y.source(rows.end - 1, conv_.y.taps), conv_.y.in);
    int64_t row = std::max(expanded_, conv_.y.source(rows.begin, 0));
    if (expanded_ == 0) ring_origin_ = row;
    ProductOutput output = stage.output;
    output.data = ring_;
    output = output.from(0, channels_.begin, 0);
    while (row < end) {
      const int64_t count = std::min(end - row, block_.ring_rows_ - place_in_ring(row));
      output.data = in_ring(row);
      multiply(images + (image_ * conv_.y.in + row) * conv_.x.in * depth,
               pointwise_product(count * conv_.x.in, depth, channels_.size()),
               stage.filter + channels_.begin * depth, output);
      expanded_ = row += count;
    }
  }

  void convolve(const float* images, const BlockStage& stage, Range rows) const {
    const bool expands = block_.shape_.in_channels > 0;
    const bool projects = block_.shape_.out_channels > 0;
    ProductOutput output = stage.output;
    if (projects) {
      output.data = rows_;
    } else {
      output = output.from(first_pixel(rows), channels_.begin, conv_.groups);
    }
    DepthwiseRow row;
    row.in_width = conv_.x.in;
    row.in_stride = expands ? channels_.size() : conv_.groups;
    row.pad = conv_.x.pad;
    row.weight_stride = conv_.groups;
    row.channels = channels_.size();
    row.out = output.data;
    row.out_width = conv_.x.out;
    row.out_stride = conv_.groups;
    row.epilogue = &output.epilogue;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const int64_t top = conv_.y.source(y, 0);
      const int64_t skipped = std::clamp<int64_t>(-top, 0, conv_.y.taps - 1);
      row.weights = stage.filter + skipped * conv_.x.taps * conv_.groups + channels_.begin;
      row.row_count = 0;
      for (int64_t in = top + skipped; in < top + conv_.y.taps && conv_.y.inside(in); ++in) {
        row.rows[row.row_count++] =
            expands ? in_ring(in) : images + conv_.offset(image_, in, 0) + channels_.begin;
      }
      const int64_t pixel = (y - rows.begin) * conv_.x.out;
      row.origin = pixel * conv_.groups;
      block_.loop_(row);
      output.finish(conv_.groups, {pixel, pixel + conv_.x.out}, {0, channels_.size()});
    }
  }

  void project(const BlockStage& stage, Range rows) const {
    const int64_t columns = block_.shape_.out_channels;
    multiply(rows_, pointwise_product(rows.size() * conv_.x.out, conv_.groups, columns),
             stage.filter, stage.output.from(first_pixel(rows), 0, columns));
  }

 private:
  int64_t first_pixel(Range rows) const {
    return (image_ * conv_.y.out + rows.begin) * conv_.x.out;
  }
  int64_t place_in_ring(int64_t row) const { return (row - ring_origin_) % block_.ring_rows_; }
  float* in_ring(int64_t row) const {
    return ring_ + place_in_ring(row) * conv_.x.in * channels_.size();
  }

  void multiply(const float* left, const ProductShape& shape, const float* filter,
                const ProductOutput& output) const {
    Product(shape, block_.target_)
        .run([&](Sweep& sweep) { sweep_plain({left, shape.depth}, sweep); }, {.data = filter},
             output, rows_ + block_.row_floats_, Workers());
  }

  const DepthwiseBlock& block_;
  const ConvShape& conv_;
  int64_t image_;
  Range channels_;
  float* ring_;
  float* rows_;              // The depthwise convolution's output, if it is projected.
  int64_t ring_origin_ = 0;  // The first row that was expanded.
  int64_t expanded_ = 0;     // The row after the last.
};

void DepthwiseBlock::run(const float* image, const BlockStage& expansion,
                         const BlockStage& depthwise, const BlockStage& projection, float* scratch,
                         const Workers& workers) const {
  const int64_t height = shape_.depthwise.y.out;
  const auto run_task = [&](int64_t index, int worker) {
    const Range band = share(shape_.depthwise.batch * height, bands_, index / groups_);
    for (int64_t n = band.begin / height; n * height < band.end; ++n) {
      Task task(*this, n, channels_of(index % groups_), scratch + worker * worker_floats());
      const int64_t end = std::min(band.end - n * height, height);
      const int64_t step = worker_floats() > 0 ? step_ : height;
      for (int64_t y = std::max<int64_t>(band.begin - n * height, 0); y < end; y += step) {
        const Range rows = {y, std::min(y + step, end)};
        if (shape_.in_channels > 0) task.expand(image, expansion, rows);
        task.convolve(image, depthwise, rows);
        if (shape_.out_channels > 0) task.project(projection, rows);
      }
    }
  };
  task_count() > 1 ? workers.run(task_count(), run_task) : run_task(0, 0);
}

}  // namespace kiln::kernels
