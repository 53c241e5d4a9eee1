/// \file
/// What the benchmarks measure with.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "examples/meter.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace kiln::bench {

using lessons::kMiB;

/// The process's resident memory.
inline double resident_mib() { return static_cast<double>(lessons::resident_bytes()) / kMiB; }

/// The bytes that the allocator has handed out, as the allocator counts them.
inline double heap_bytes() {
#ifdef __GLIBC__
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
#else
  return resident_mib() * kMiB;
#endif
}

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
