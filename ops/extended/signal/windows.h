// The weights that taper a frame of a signal before its Fourier transform.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

namespace kiln {

inline constexpr double kHannMean = 0.5;
inline constexpr double kHammingMean = 0.54;

// `length` weights on a cosine of `period` that lies around `mean` and peaks at 1.
inline std::vector<double> raised_cosine(std::int64_t length, std::int64_t period, double mean) {
  std::vector<double> weights(length);
  for (std::int64_t i = 0; i < length; ++i) {
    const double turns = static_cast<double>(i) / static_cast<double>(period);
    weights[i] = mean - ((1 - mean) * std::cos(2 * std::numbers::pi * turns));
  }
  return weights;
}

}  // namespace kiln
