#include "ops/kernels/loops/resize.h"

#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

template <class Lanes>
KILN_INLINE auto interpolate(Lanes lanes, const float* lower, const float* upper, float fraction) {
  const auto start = lanes.load(lower);
  return product_plus(lanes.load(upper) - start, lanes.all(fraction), start);
}

void interpolate_rows(const float* lower, const float* upper, float fraction, int64_t count,
                      float* result) {
  for_each_lanes<float>(count, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
    lanes.store(result + i, interpolate(lanes, lower + i, upper + i, fraction));
  });
}

void interpolate_pixels(const float* row, const Between* positions, int64_t count, int64_t channels,
                        float* result) {
  for (int64_t x = 0; x < count; ++x, result += channels) {
    const float* lower = row + (positions[x].lower * channels);
    const float* upper = row + (positions[x].upper * channels);
    const float fraction = positions[x].fraction;
    if (channels < kLanes && (count - x) * channels >= kLanes) {
      // A whole store is faster than a partial one, and later pixels overwrite the excess.
      const FirstLanes lanes{static_cast<int>(channels)};
      WholeLanes<1>::store(result, interpolate(lanes, lower, upper, fraction));
      continue;
    }
    for_each_lanes<float, 1>(channels, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
      lanes.store(result + i, interpolate(lanes, lower + i, upper + i, fraction));
    });
  }
}

void largest_channels(const float* lower, const float* upper, float fraction, int64_t count,
                      int64_t channels, float* result) {
  for_each_lanes<float>(count, [=](auto lanes, int64_t x) KILN_INLINE_BODY {
    auto best = lanes.all(kLowest<float>);
    auto choice = lanes.all(0);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t at = (channel * count) + x;
      const auto value = interpolate(lanes, lower + at, upper + at, fraction);
      choice = if_less(best, value, lanes.all(static_cast<float>(channel)), choice);
      best = keep_larger(best, value);
    }
    lanes.store(result + x, choice);
  });
}

template <class T>
void weighted_sums(const T* source, TapLists lists, int64_t count, int64_t size, T* result) {
  for (int64_t item = 0; item < count; ++item, result += size) {
    const Tap* begin = lists.taps + lists.starts[item];
    const Tap* end = lists.taps + lists.starts[item + 1];
    for_each_lanes<T>(size, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
      auto sum = lanes.all(0);
      for (const Tap* tap = begin; tap != end; ++tap) {
        sum =
            product_plus(lanes.load(source + (tap->index * size) + i), lanes.all(tap->weight), sum);
      }
      lanes.store(result + i, sum);
    });
  }
}

}  // namespace

constinit const ResizeKernels kResizeKernels = {.interpolate_pixels = interpolate_pixels,
                                                .interpolate_rows = interpolate_rows,
                                                .largest_channels = largest_channels,
                                                .float32 = {weighted_sums<float>},
                                                .float64 = {weighted_sums<double>}};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
