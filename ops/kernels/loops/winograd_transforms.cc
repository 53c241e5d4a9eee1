#include "ops/kernels/loops/winograd_transforms.h"

#include "ops/kernels/loops/epilogue.h"
#include "ops/kernels/loops/packet.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

constexpr int kIn = kWinogradInput;
constexpr int kOut = kWinogradOutput;
constexpr int kTaps = 3;

constexpr float kA = kWinogradA;
constexpr float kB = kWinogradB;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;
// The product of a point's distances from the others.
constexpr float kDivisorA = 2 * kAA * (kAA - kBB);
constexpr float kDivisorB = 2 * kBB * (kBB - kAA);

// factor * x + y
KILN_INLINE Packet scaled_add(float factor, Packet x, Packet y) {
  return mul_add(broadcast(factor), x, y);
}

// Each transform in one dimension reads `in(i)` and calls `out(i, value)`.
template <typename In, typename Out>
KILN_INLINE void input_line(const In& in, const Out& out) {
  const Packet d1 = in(1);
  const Packet d2 = in(2);
  const Packet d3 = in(3);
  const Packet d4 = in(4);
  out(0, scaled_add(kAA * kBB, in(0), scaled_add(-(kAA + kBB), d2, d4)));
  const Packet even_a = scaled_add(-kBB, d2, d4);
  const Packet odd_a = mul(broadcast(kA), scaled_add(-kBB, d1, d3));
  out(1, add(even_a, odd_a));
  out(2, sub(even_a, odd_a));
  const Packet even_b = scaled_add(-kAA, d2, d4);
  const Packet odd_b = mul(broadcast(kB), scaled_add(-kAA, d1, d3));
  out(3, add(even_b, odd_b));
  out(4, sub(even_b, odd_b));
  out(5, scaled_add(kAA * kBB, d1, scaled_add(-(kAA + kBB), d3, in(5))));
}

template <typename In, typename Out>
KILN_INLINE void filter_line(const In& in, const Out& out) {
  const auto at_pair = [&](int first, float point, float divisor) KILN_INLINE_LAMBDA {
    const Packet even = scaled_add(point * point, in(2), in(0));
    out(first, mul(scaled_add(point, in(1), even), broadcast(1 / divisor)));
    out(first + 1, mul(scaled_add(-point, in(1), even), broadcast(1 / divisor)));
  };
  out(0, mul(in(0), broadcast(1 / (kAA * kBB))));
  at_pair(1, kA, kDivisorA);
  at_pair(3, kB, kDivisorB);
  out(5, in(2));
}

template <int kOutputs, typename In, typename Out>
KILN_INLINE void output_line(const In& in, const Out& out) {
  const Packet even_a = add(in(1), in(2));
  const Packet odd_a = sub(in(1), in(2));
  const Packet even_b = add(in(3), in(4));
  const Packet odd_b = sub(in(3), in(4));
  out(0, add(add(in(0), even_a), even_b));
  out(1, scaled_add(kA, odd_a, mul(broadcast(kB), odd_b)));
  if constexpr (kOutputs == kOut) {
    out(2, scaled_add(kAA, even_a, mul(broadcast(kBB), even_b)));
    out(3, scaled_add(kAA * kA, odd_a, scaled_add(kBB * kB, odd_b, in(5))));
  } else {
    out(2, scaled_add(kAA, even_a, scaled_add(kBB, even_b, in(5))));
  }
}

template <typename In, typename Out>
KILN_INLINE void output_gradient_line(const In& in, const Out& out) {
  const Packet y[kOut] = {in(0), in(1), in(2), in(3)};
  const auto at_pair = [&](int first, float point) KILN_INLINE_LAMBDA {
    const Packet even = scaled_add(point * point, y[2], y[0]);
    const Packet odd = scaled_add(point * point, y[3], y[1]);
    out(first, scaled_add(point, odd, even));
    out(first + 1, scaled_add(-point, odd, even));
  };
  out(0, y[0]);
  at_pair(1, kA);
  at_pair(3, kB);
  out(5, y[3]);
}

template <typename In, typename Out>
KILN_INLINE void filter_gradient_line(const In& in, const Out& out) {
  const Packet even_a = mul(add(in(1), in(2)), broadcast(1 / kDivisorA));
  const Packet odd_a = mul(sub(in(1), in(2)), broadcast(kA / kDivisorA));
  const Packet even_b = mul(add(in(3), in(4)), broadcast(1 / kDivisorB));
  out(0, scaled_add(1 / (kAA * kBB), in(0), add(even_a, even_b)));
  out(1, scaled_add(kB / kDivisorB, sub(in(3), in(4)), odd_a));
  out(2, scaled_add(kAA, even_a, scaled_add(kBB, even_b, in(5))));
}

void transform_input(const float* const* pixels, int64_t next_patch, int64_t channels,
                     float* points, int64_t point_stride) {
  each_packet_overlapping(channels, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    if (c % kLineFloats == 0) {
      for (int y = 0; y < kIn; ++y) {
        for (int x = kIn - kOut; x < kIn; ++x) prefetch_at(pixels[y * kIn + x], next_patch + c);
      }
    }
    Packet half[kIn][kIn];
    for (int x = 0; x < kIn; ++x) {
      input_line([&](int y) KILN_INLINE_LAMBDA { return lanes.read(pixels[y * kIn + x] + c); },
                 [&](int y, Packet value) KILN_INLINE_LAMBDA { half[y][x] = value; });
    }
    float* to = points + c;
    for (const auto& row : half) {
      input_line([&](int x) KILN_INLINE_LAMBDA { return row[x]; },
                 [&](int x, Packet value)
                     KILN_INLINE_LAMBDA { lanes.write(to + x * point_stride, value); });
      if (&row != &half[kIn - 1]) to += kIn * point_stride;
    }
  });
}

void transform_input_line(const float* const* pixels, int64_t /*next_patch*/, int64_t channels,
                          float* points, int64_t point_stride) {
  each_packet_overlapping(channels, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    input_line([&](int i) KILN_INLINE_LAMBDA { return lanes.read(pixels[i] + c); },
               [&](int i, Packet value)
                   KILN_INLINE_LAMBDA { lanes.write(points + i * point_stride + c, value); });
  });
}

void transform_filter(const float* taps, int64_t tap_stride, int64_t count, float* points,
                      int64_t point_stride) {
  for (int64_t c = 0; c < count; c += kLanes) {
    Packet half[kIn][kTaps];
    for (int x = 0; x < kTaps; ++x) {
      filter_line([&](int y) { return load(taps + (y * kTaps + x) * tap_stride + c); },
                  [&](int y, Packet value) { half[y][x] = value; });
    }
    for (int y = 0; y < kIn; ++y) {
      filter_line(
          [&](int x) { return half[y][x]; },
          [&](int x, Packet value) { store(points + (y * kIn + x) * point_stride + c, value); });
    }
  }
}

// A patch of kOutputs x kOutputs or, if it is a line, of 1 x kOutputs.
template <int kOutputs, bool kIsLine>
void transform_output(const float* points, int64_t point_stride, int64_t channels,
                      const Epilogue& epilogue, float* out, const WinogradPatch& patch) {
  // A row is always written whole, from right to left. Pixels past the image's edge are given the
  // address of the first pixel, whose own value is written last and so replaces theirs.
  int64_t pixels[kOutputs];
  for (int x = 0; x < kOutputs; ++x) {
    pixels[kOutputs - 1 - x] = x < patch.width ? x * patch.pixel_stride : 0;
  }
  each_packet_overlapping(channels, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    if (!kIsLine && c % kLineFloats == 0) {  // The next patch's outputs.
      for (int y = 0; y < kOutputs; ++y) {
        for (int x = kOutputs; x < 2 * kOutputs; ++x) {
          prefetch_at(out, patch.origin + y * patch.row_stride + x * patch.pixel_stride + c);
        }
      }
    }
    Packet half[kOutputs][kIn];
    for (int x = 0; x < kIn; ++x) {
      const float* from = points + x * point_stride + c;
      if constexpr (kIsLine) {
        half[0][x] = lanes.read(from);
      } else {
        output_line<kOutputs>(
            [&](int y) KILN_INLINE_LAMBDA { return lanes.read(from + y * kIn * point_stride); },
            [&](int y, Packet value) KILN_INLINE_LAMBDA { half[y][x] = value; });
      }
    }
    for (int y = 0; y < (kIsLine ? 1 : patch.height); ++y) {
      Sums<kOutputs, 1> row;
      output_line<kOutputs>([&](int x) KILN_INLINE_LAMBDA { return half[y][x]; },
                            [&](int x, Packet value)
                                KILN_INLINE_LAMBDA { row.at[kOutputs - 1 - x][0] = value; });
      const int64_t origin = patch.origin + y * patch.row_stride + c;
      row.finish(epilogue, c, origin, pixels, lanes);
      row.write(out + origin, pixels, lanes);
    }
  });
}

void transform_output_gradient(const float* gradient, const WinogradPatch& patch, int64_t channels,
                               float* points, int64_t point_stride) {
  each_packet(channels, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    Packet half[kIn][kOut];
    for (int x = 0; x < kOut; ++x) {
      output_gradient_line(
          [&](int y) KILN_INLINE_LAMBDA {
            if (y >= patch.height || x >= patch.width) return broadcast(0);
            const int64_t at = patch.origin + y * patch.row_stride + x * patch.pixel_stride + c;
            prefetch_at(gradient, at + kOut * patch.pixel_stride);  // The next patch's.
            return lanes.read(gradient + at);
          },
          [&](int y, Packet value) KILN_INLINE_LAMBDA { half[y][x] = value; });
    }
    for (int y = 0; y < kIn; ++y) {
      float* to = points + y * kIn * point_stride + c;
      output_gradient_line([&](int x) KILN_INLINE_LAMBDA { return half[y][x]; },
                           [&](int x, Packet value)
                               KILN_INLINE_LAMBDA { lanes.write(to + x * point_stride, value); });
    }
  });
}

void transform_filter_gradient(const float* points, int64_t point_stride, int64_t count,
                               float* taps, int64_t tap_stride) {
  each_packet(count, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    Packet half[kTaps][kIn];
    for (int x = 0; x < kIn; ++x) {
      const float* from = points + x * point_stride + c;
      filter_gradient_line(
          [&](int y) KILN_INLINE_LAMBDA { return lanes.read(from + y * kIn * point_stride); },
          [&](int y, Packet value) KILN_INLINE_LAMBDA { half[y][x] = value; });
    }
    for (int y = 0; y < kTaps; ++y) {
      float* to = taps + y * kTaps * tap_stride + c;
      filter_gradient_line([&](int x) KILN_INLINE_LAMBDA { return half[y][x]; },
                           [&](int x, Packet value)
                               KILN_INLINE_LAMBDA { lanes.write(to + x * tap_stride, value); });
    }
  });
}

}  // namespace

constinit const WinogradKernels kWinogradKernels = {
    .transform_input = transform_input,
    .transform_input_line = transform_input_line,
    .transform_output = transform_output<kOut, false>,
    .transform_small_output = transform_output<kOut - 1, false>,
    .transform_output_line = transform_output<kOut, true>,
    .transform_short_line = transform_output<kOut - 1, true>,
    .transform_filter = transform_filter,
    .transform_output_gradient = transform_output_gradient,
    .transform_filter_gradient = transform_filter_gradient};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
