/// \file
/// A convolution as a matrix product, without copying the image.
///
/// Each output pixel is a row of the left operand: its patch, which is the input pixels under the
/// filter, one after another. A tap is one position of the filter. The usual im2col would copy
/// those rows out. Here each row is a list of pointers into the image, one for each tap, and a tap
/// in the padding points at zeros. For 3 taps over the pixels p0 to p3, padded by 1:
///
///     output 0:  zeros  p0  p1
///     output 1:  p0     p1  p2
///     output 2:  p1     p2  p3
///     output 3:  p2     p3  zeros
///
/// Each pointer gives one segment (see ProductShape), whose depth is the pixel's channels.
#pragma once

#include <cstdint>

#include "ops/kernels/product.h"

namespace kiln::kernels {

/// A convolution along one direction.
struct ConvAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  /// The input position that `tap` of `output` reads.
  int64_t source(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - pad;
  }
  bool inside(int64_t position) const { return position >= 0 && position < in; }
  /// The outputs whose `tap` is inside the image.
  Range outputs_inside(int64_t tap) const;
  /// Those whose whole window is.
  Range interior() const { return {outputs_inside(0).begin, outputs_inside(taps - 1).end}; }
  bool is_unpadded() const { return pad <= 0 && source(out - 1, taps - 1) < in; }
};

/// A convolution of NHWC images with a `[y.taps, x.taps, group_in(), out_channels]` filter. A
/// depthwise one has a group for each input channel.
struct ConvShape {
  int64_t batch = 1;
  ConvAxis y{};
  ConvAxis x{};
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;

  int64_t group_in() const { return in_channels / groups; }
  int64_t group_out() const { return out_channels / groups; }
  int64_t taps() const { return y.taps * x.taps; }
  int64_t out_pixels() const { return batch * y.out * x.out; }
  /// Whether each channel makes one channel, so that vectors can run along the channels.
  bool lanewise() const { return groups > 1 && in_channels == groups && out_channels == groups; }
  /// Whether the windows are just the pixels, in order.
  bool pointwise() const;
  /// Where a pixel of the input starts.
  int64_t offset(int64_t image, int64_t row, int64_t column) const {
    return ((image * y.in + row) * x.in + column) * in_channels;
  }
};

/// Where the output pixels go if they have gaps between them, as a phase's do; see convolution.h.
struct Scatter {
  int64_t origin = 0;
  int64_t image_stride = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

/// kMaxBlockDepth zeros, which stand for a pixel outside the image.
const float* zero_pixel();

/// The product of a convolution's windows, one a row, with its packed filter.
ProductShape patch_product(const ConvShape& shape);
/// The left operand of that product. `scatter` is set if the product is scattered.
void sweep_patches(const ConvShape& shape, const float* image, const Scatter* scatter,
                   Sweep& sweep);

/// The product of the windows, one a column, with the output's gradient: the filter's gradient.
ProductShape transposed_patch_product(const ConvShape& shape);
/// The left operand of that product.
void sweep_transposed_patches(const ConvShape& shape, const float* image, Sweep& sweep);

/// Cuts the output `pixels` into runs, in each of which `tap` reads along one row of the image or
/// only outside it. Calls `body(run, source)`, where `source` is the first pixel read, or null.
void each_run(const ConvShape& shape, const float* image, int64_t tap, Range pixels,
              FunctionRef<void(Range, const float*)> body);

}  // namespace kiln::kernels
