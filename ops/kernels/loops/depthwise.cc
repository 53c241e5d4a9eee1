#include "ops/kernels/loops/depthwise.h"

#include "ops/kernels/loops/epilogue.h"
#include "ops/kernels/loops/packet.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

// Adds one row of the filter to the sums, which are in reverse order. Bit `i` of `inside` says
// whether pixel `i` from `offset` on is in the image. The others are zeros.
template <int kTaps, int kStride, int kPixels>
KILN_INLINE void add_filter_row(Sums<kPixels, 1>& sums, const float* row, int64_t offset,
                                int64_t in_stride, uint32_t inside, const float* weights,
                                int64_t weight_stride) {
  Packet taps[kTaps];
  KILN_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) taps[tap] = load(weights + tap * weight_stride);
  KILN_UNROLL
  for (int i = 0; i < (kPixels - 1) * kStride + kTaps; ++i, offset = opaque(offset + in_stride)) {
    Packet pixel = broadcast(0);
    if ((inside >> i & 1) != 0) [[likely]] {
      pixel = load(row + offset);
    }
    KILN_UNROLL
    for (int tap = 0; tap < kTaps; ++tap) {
      const int x = (i - tap) / kStride;
      if (i < tap || (i - tap) % kStride != 0 || x >= kPixels) continue;
      Packet& sum = sums.at[kPixels - 1 - x][0];
      sum = mul_add(pixel, taps[tap], sum);
    }
  }
}

// A bit for each of up to 32 pixels from `first` on, set if it is in the image.
KILN_INLINE uint32_t pixels_inside(int64_t first, int64_t width) {
  const auto below = [first](int64_t end) {
    return end - first >= 32 ? ~0U : (end <= first ? 0U : (1U << (end - first)) - 1);
  };
  return below(width) & ~below(0);
}

template <int kTaps, int kStride, int kPixels>
void convolve_row(const DepthwiseRow& row) {
  const Epilogue epilogue = *row.epilogue;  // A copy cannot alias the output.
  const int64_t in_stride = row.in_stride;
  const int64_t weight_stride = row.weight_stride;
  const int64_t last_channel = row.channels - kLanes;
  for (int64_t x = 0; x < row.out_width; x += kPixels) {
    // Sums past the row's end get the address of the first, which is written last.
    int64_t places[kPixels];
    for (int i = 0; i < kPixels; ++i) {
      places[kPixels - 1 - i] = x + i < row.out_width ? i * row.out_stride : 0;
    }
    const int64_t first = x * kStride - row.pad;
    const uint32_t inside = pixels_inside(first, row.in_width);
    // The last vector of channels overlaps the one before it, if it must.
    for (int64_t next = 0; next < row.channels; next += kLanes) {
      const int64_t channel = next < last_channel ? next : last_channel;
      Sums<kPixels, 1> sums;
      sums.clear();
      const float* weights = row.weights + channel;
      for (int r = 0; r < row.row_count; ++r, weights += kTaps * weight_stride) {
        add_filter_row<kTaps, kStride>(sums, row.rows[r], first * in_stride + channel, in_stride,
                                       opaque(inside), weights, weight_stride);
      }
      const int64_t origin = row.origin + x * row.out_stride + channel;
      sums.finish(epilogue, channel, origin, places, AllLanes{});
      sums.write(row.out + origin, places, AllLanes{});
    }
  }
}

// Chooses the number of sums that wastes least on the last piece of a row.
template <int kTaps, int kStride>
DepthwiseLoop loop_for_width(int64_t width) {
  const auto cost = [width](int pixels) { return (width + pixels - 1) / pixels * (pixels + 2); };
  if (cost(5) < cost(7) && cost(5) < cost(8)) return convolve_row<kTaps, kStride, 5>;
  return cost(7) < cost(8) ? convolve_row<kTaps, kStride, 7> : convolve_row<kTaps, kStride, 8>;
}

template <int kStride>
DepthwiseLoop loop_for_taps(int64_t taps, int64_t width) {
  if (taps == 3) return loop_for_width<3, kStride>(width);
  if (taps == 5) return loop_for_width<5, kStride>(width);
  return taps == 7 ? loop_for_width<7, kStride>(width) : nullptr;
}

DepthwiseLoop loop_for(int64_t taps, int64_t stride, int64_t width) {
  if (stride == 1) return loop_for_taps<1>(taps, width);
  return stride == 2 ? loop_for_taps<2>(taps, width) : nullptr;
}

}  // namespace

constinit const DepthwiseKernels kDepthwiseKernels = {loop_for};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
