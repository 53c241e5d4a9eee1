/// \file
/// Measures a loop as the operating system sees it, for the lessons and the benchmarks.
#pragma once

#include <kiln/kiln.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <fstream>

namespace lessons {

/// The bytes in a mebibyte.
inline constexpr double kMiB = 1024.0 * 1024.0;

/// The memory that this process has in RAM. Without Linux's /proc, the most that it has had.
inline std::size_t resident_bytes() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    return resident_pages * sysconf(_SC_PAGESIZE);
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

/// Prints a table of a loop's nodes, resident memory and mean step time.
class Meter {
 public:
  /// A table with a row for every `period` iterations.
  Meter(const kiln::Graph& graph, int period) : graph_(graph), period_(period) {}

  /// Call at the end of each iteration.
  void tick() {
    if (++iterations_ % period_ != 0) return;
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start_;
    if (iterations_ == period_) std::puts("  iteration     nodes    resident       step");
    std::printf("%11d %9zu %7.1f MiB %7.1f us\n", iterations_, graph_.node_count(),
                static_cast<double>(resident_bytes()) / kMiB, elapsed.count() / period_);
    std::fflush(stdout);
    start_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;

  kiln::Graph graph_;
  int period_;
  int iterations_ = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lessons
