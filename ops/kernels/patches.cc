#include "ops/kernels/patches.h"

#include <algorithm>

namespace kiln::kernels {
namespace {

// Whether a segment is a whole row of the window, whose pixels are contiguous, instead of one tap.
// With few channels, as in an RGB image, one tap is too short to be worth a pointer.
bool has_row_segments(const ConvShape& shape) {
  constexpr int64_t kShortSegment = 16;
  constexpr int64_t kLongestRow = 128;  // Every block is this deep, so no such row is cut in two.
  if (shape.groups > 1 || shape.x.dilation > 1 || shape.x.taps == 1) return false;
  // Only a row that sticks out sideways is copied, and must be short.
  if (shape.x.is_unpadded()) return shape.x.taps <= kMaxBlockDepth / shape.in_channels;
  return shape.in_channels < kShortSegment && shape.x.taps <= kLongestRow / shape.in_channels;
}

// An output pixel, which moves through the images in order.
struct Cursor {
  Cursor(const ConvShape& shape, int64_t pixel)
      : image(pixel / shape.x.out / shape.y.out),
        y(pixel / shape.x.out % shape.y.out),
        x(pixel % shape.x.out) {}

  // `pixels` must not go past the end of the row.
  void advance(const ConvShape& shape, int64_t pixels) {
    x += pixels;
    if (x < shape.x.out) return;
    x = 0;
    if (++y < shape.y.out) return;
    y = 0;
    ++image;
  }

  int64_t image;
  int64_t y;
  int64_t x;
};

// Points a sweep's strip at the windows of one tile after another.
class PatchPointer {
 public:
  PatchPointer(const ConvShape& shape, const float* image, const Scatter* scatter, Sweep& sweep)
      : shape_(shape),
        scatter_(scatter),
        sweep_(sweep),
        at_(shape, sweep.block().rows.begin),
        inner_y_(shape.y.interior()),
        inner_x_(shape.x.interior()),
        row_segments_(has_row_segments(shape)) {
    const Block& block = sweep.block();
    image_ = image + (shape.lanewise() ? block.columns.begin
                                       : block.batch * shape.group_in() + block.depth.begin);
    first_tap_y_ = row_segments_ ? block.segments.begin : block.segments.begin / shape.x.taps;
    first_tap_x_ = row_segments_ ? 0 : block.segments.begin % shape.x.taps;
  }

  void point(int count) {
    Strip& strip = sweep_.strip();
    if (scatter_ != nullptr) scatter(count);
    const bool inner = at_.y >= inner_y_.begin && at_.y < inner_y_.end && at_.x >= inner_x_.begin &&
                       at_.x + count <= inner_x_.end;
    strip.rows = inner ? inner_table_ : edge_table_;
    strip.shift = 0;
    if (!inner) {
      fill(edge_table_, count);
      return;
    }
    // Away from the edges, the pointers of two tiles differ by one constant. So one table of
    // pointers serves them all, with that constant as the strip's shift.
    const int64_t offset =
        shape_.offset(at_.image, at_.y * shape_.y.stride, at_.x * shape_.x.stride);
    if (count > inner_count_) {
      inner_count_ = count;
      inner_offset_ = offset;
      fill(inner_table_, count);
      return;
    }
    strip.shift = offset - inner_offset_;
    at_.advance(shape_, count);
  }

 private:
  void scatter(int count) const {
    Cursor at = at_;
    for (int r = 0; r < count; ++r, at.advance(shape_, 1)) {
      sweep_.strip().out_rows[r] = scatter_->origin + at.image * scatter_->image_stride +
                                   at.y * scatter_->row_stride + at.x * scatter_->pixel_stride;
    }
  }

  void fill(const float** table, int count) {
    for (int r = 0; r < count; ++r, at_.advance(shape_, 1)) {
      if (row_segments_) {
        point_at_rows(table + r, sweep_.scratch() + r * sweep_.scratch_stride());
      } else {
        point_at_taps(table + r);
      }
    }
  }

  void point_at_taps(const float** table) const {
    const ConvShape shape = shape_;  // A copy cannot alias the table, and so stays in registers.
    const float* const zeros = zero_pixel();
    const float* const image = image_ + shape.offset(at_.image, 0, 0);
    int64_t left = sweep_.strip().segments;
    int64_t y = shape.y.source(at_.y, first_tap_y_);
    const int64_t first_x = shape.x.source(at_.x, 0);
    for (int64_t tap_x = first_tap_x_; left > 0; y += shape.y.dilation, tap_x = 0) {
      const int64_t taps = std::min(shape.x.taps - tap_x, left);
      const bool row_inside = shape.y.inside(y);
      const float* row = row_inside ? image + shape.offset(0, y, 0) : nullptr;
      const auto width = static_cast<uint64_t>(row_inside ? shape.x.in : 0);
      int64_t x = first_x + tap_x * shape.x.dilation;
      for (int64_t tap = 0; tap < taps; ++tap, x += shape.x.dilation, table += kTileRows) {
        *table = static_cast<uint64_t>(x) < width ? row + x * shape.in_channels : zeros;
      }
      left -= taps;
    }
  }

  // A row of the window that sticks out sideways is copied to `spare`, with its zeros.
  void point_at_rows(const float** table, float* spare) const {
    const int64_t channels = shape_.in_channels;
    const int64_t depth = shape_.x.taps * channels;
    const int64_t x = shape_.x.source(at_.x, 0);
    const Range columns = {std::max<int64_t>(x, 0), std::min(x + shape_.x.taps, shape_.x.in)};
    const int64_t top = shape_.y.source(at_.y, first_tap_y_);
    if (columns.size() == shape_.x.taps && at_.y >= inner_y_.begin && at_.y < inner_y_.end) {
      const float* first = image_ + shape_.offset(at_.image, top, x);
      const int64_t step = shape_.y.dilation * shape_.x.in * channels;
      for (int64_t i = 0, count = sweep_.strip().segments; i < count; ++i) {
        table[i * kTileRows] = first + i * step;
      }
      return;
    }
    for (int segment = 0; segment < sweep_.strip().segments; ++segment, table += kTileRows) {
      const int64_t y = top + segment * shape_.y.dilation;
      if (!shape_.y.inside(y) || columns.size() <= 0) {
        *table = zero_pixel();
        continue;
      }
      *table = image_ + shape_.offset(at_.image, y, columns.begin);
      if (columns.size() == shape_.x.taps) continue;
      float* copy = spare + segment * depth;
      std::fill_n(copy, depth, 0.0F);
      std::copy_n(*table, columns.size() * channels, copy + (columns.begin - x) * channels);
      *table = copy;
    }
  }

  const ConvShape& shape_;
  const Scatter* scatter_;
  Sweep& sweep_;
  Cursor at_;
  Range inner_y_;
  Range inner_x_;
  bool row_segments_;
  const float* image_ = nullptr;
  int64_t first_tap_y_ = 0;
  int64_t first_tap_x_ = 0;
  int inner_count_ = 0;
  int64_t inner_offset_ = 0;
  const float* inner_table_[kMaxBlockSegments * kTileRows];
  const float* edge_table_[kMaxBlockSegments * kTileRows];
};

// Writes what `tap` reads of `channels` channels at the block's pixels, a channel a row.
void transpose_tap(const ConvShape& shape, const float* image, int64_t tap, int64_t channels,
                   Sweep& sweep, float* to) {
  constexpr int64_t kFewChannels = 4;
  const Range pixels = sweep.block().depth;
  const int64_t stride = shape.x.stride * shape.in_channels;
  if (channels < kFewChannels) {
    each_run(shape, image, tap, pixels, [&](Range run, const float* source) {
      for (int64_t c = 0; c < channels; ++c) {
        float* row = to + c * sweep.scratch_stride() + (run.begin - pixels.begin);
        for (int64_t i = 0; i < run.size(); ++i) row[i] = source ? source[i * stride + c] : 0;
      }
    });
    return;
  }
  const float* pointers[kMaxBlockDepth];
  each_run(shape, image, tap, pixels, [&](Range run, const float* source) {
    const float** pointer = pointers + (run.begin - pixels.begin);
    for (int64_t i = 0; i < run.size(); ++i) {
      pointer[i] = source ? source + i * stride : zero_pixel();
    }
  });
  sweep.pack_kernels().transpose(pointers, static_cast<int>(pixels.size()), channels, to,
                                 sweep.scratch_stride());
}

}  // namespace

Range ConvAxis::outputs_inside(int64_t tap) const {
  const int64_t first = source(0, tap);
  const int64_t begin = std::clamp<int64_t>(divide_up(-first, stride), 0, out);
  return {begin, std::clamp(divide_up(in - first, stride), begin, out)};
}

bool ConvShape::pointwise() const {
  const auto same = [](const ConvAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && axis.in == axis.out;
  };
  return same(y) && same(x);
}

const float* zero_pixel() {
  alignas(64) static constexpr float kZeros[kMaxBlockDepth] = {};
  return kZeros;
}

ProductShape patch_product(const ConvShape& shape) {
  if (shape.lanewise()) {
    return {.rows = shape.out_pixels(),
            .columns = shape.out_channels,
            .segments = shape.taps(),
            .depth = 1,
            .right = RightLayout::kLanewise};
  }
  const int64_t taps_in_segment = has_row_segments(shape) ? shape.x.taps : 1;
  return {.batch = shape.groups,
          .rows = shape.out_pixels(),
          .columns = shape.group_out(),
          .segments = shape.taps() / taps_in_segment,
          .depth = shape.group_in() * taps_in_segment,
          .side_by_side = true,
          .narrow = is_narrow(shape.group_in(), shape.group_out())};
}

void sweep_patches(const ConvShape& shape, const float* image, const Scatter* scatter,
                   Sweep& sweep) {
  if (shape.pointwise() && !shape.lanewise() && scatter == nullptr) {
    sweep_plain({image, shape.in_channels, shape.group_in()}, sweep);
    return;
  }
  PatchPointer pointer(shape, image, scatter, sweep);
  sweep.each_tile([&](int64_t /*row*/, int count) { pointer.point(count); });
}

ProductShape transposed_patch_product(const ConvShape& shape) {
  return {.batch = shape.groups,
          .rows = shape.taps() * shape.group_in(),
          .columns = shape.group_out(),
          .depth = shape.out_pixels(),
          .right = RightLayout::kPlain,
          .copies_left = true,
          .side_by_side = true,
          .narrow = is_narrow(shape.out_pixels(), shape.group_out())};
}

void sweep_transposed_patches(const ConvShape& shape, const float* image, Sweep& sweep) {
  const Block& block = sweep.block();
  const int64_t group_in = shape.group_in();
  for (int64_t row = block.rows.begin; row < block.rows.end;) {
    const int64_t channel = row % group_in;
    const int64_t channels = std::min(group_in - channel, block.rows.end - row);
    transpose_tap(shape, image + block.batch * group_in + channel, row / group_in, channels, sweep,
                  sweep.scratch() + (row - block.rows.begin) * sweep.scratch_stride());
    row += channels;
  }
  sweep.over_rows(sweep.scratch(), sweep.scratch_stride());
}

void each_run(const ConvShape& shape, const float* image, int64_t tap, Range pixels,
              FunctionRef<void(Range, const float*)> body) {
  const int64_t tap_y = tap / shape.x.taps;
  const int64_t tap_x = tap % shape.x.taps;
  const Range inside = shape.x.outputs_inside(tap_x);
  Cursor at(shape, pixels.begin);
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t y = shape.y.source(at.y, tap_y);
    const float* source = nullptr;
    int64_t end = shape.x.out;
    if (shape.y.inside(y) && at.x < inside.end) {
      end = at.x < inside.begin ? inside.begin : inside.end;
      if (at.x >= inside.begin) {
        source = image + shape.offset(at.image, y, shape.x.source(at.x, tap_x));
      }
    }
    const int64_t count = std::min(end - at.x, pixels.end - pixel);
    body({pixel, pixel + count}, source);
    pixel += count;
    at.advance(shape, count);
  }
}

}  // namespace kiln::kernels
