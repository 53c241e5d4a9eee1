/// \file
/// Measures a loop as the operating system sees it, for the lessons and the benchmarks.
#pragma once

#include <kiln/kiln.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <fstream>
#include <string>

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
  /// A table with a row for the first iteration, and then one for every `period`.
  Meter(const kiln::Graph& graph, int period) : graph_(graph), period_(period) {}

  /// Call at the end of each iteration.
  void tick() {
    const bool due = ++iterations_ % period_ == 0;
    if (!due && iterations_ > 1) return;
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start_;
    std::array<char, 80> row{};
    std::snprintf(row.data(), row.size(), "%11d %9zu %7.1f MiB %9.1f us\n", iterations_,
                  graph_.node_count(), static_cast<double>(resident_bytes()) / kMiB,
                  elapsed.count() / (iterations_ - last_row_));
    unprinted_ += row.data();
    // The first row waits for the second, so that the session's warning does not come between them.
    if (due) {
      std::fputs(unprinted_.c_str(), stdout);
      std::fflush(stdout);
      unprinted_.clear();
    }
    last_row_ = iterations_;
    start_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;

  kiln::Graph graph_;
  int period_;
  int iterations_ = 0;
  int last_row_ = 0;
  std::string unprinted_ = "  iteration     nodes    resident         step\n";
  Clock::time_point start_ = Clock::now();
};

}  // namespace lessons
