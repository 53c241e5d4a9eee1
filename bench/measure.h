/// \file
/// What the benchmarks measure with.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "examples/meter.h"

namespace kiln::bench {

using lessons::kMiB;

/// The process's resident memory.
inline double resident_mib() { return static_cast<double>(lessons::resident_bytes()) / kMiB; }

/// Time since its construction.
class Stopwatch {
 public:
  /// The time so far.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The middle one of `values`, of which there must be some.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace kiln::bench
