/// \file
/// What a session can tell about its memory and time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "kiln/dtype.h"
#include "kiln/location.h"
#include "kiln/shape.h"

#pragma GCC visibility push(default)

namespace kiln {

/// What a session holds, in bytes unless said otherwise.
struct SessionMemory {
  std::size_t variables = 0;  ///< The values of the variables, and the look-up tables.
  /// Working memory, of the runs in progress and kept for the next: arenas, tensor lists and tapes.
  std::size_t arenas = 0;
  /// Weights laid out for the kernels, and large folded constants. Sessions on one graph share
  /// those that come from constants, and each counts them.
  std::size_t packed_weights = 0;
  std::size_t plans = 0;       ///< The plans, with those of branches and loops.
  std::size_t plan_count = 0;  ///< How many plans of whole runs are cached.

  /// All the bytes.
  std::size_t total() const { return variables + arenas + packed_weights + plans; }
};

/// A tensor that takes memory at a run's peak, or is computed again so as not to.
struct LiveTensor {
  std::string name;               ///< The node that makes it.
  Location location;              ///< The line that made the node.
  DType dtype = DType::kInvalid;  ///< Its dtype; kInvalid for a kernel's own working memory.
  Shape shape;                    ///< Its shape.
  std::size_t bytes = 0;          ///< Its size.
};

/// A loop that kept only checkpoints of its values, and ran again from them for its gradient.
struct ReplayedLoop {
  std::string name;             ///< The loop's node.
  Location location;            ///< The line that made the node.
  std::int64_t iterations = 0;  ///< Its trip count.
  std::int64_t kept = 0;        ///< The most iterations whose tensors it held at once.
  std::int64_t replayed = 0;    ///< The iterations that ran again.
};

/// What a step computes more than once, to stay within SessionOptions::memory_limit.
struct Recomputation {
  std::size_t kernels = 0;      ///< The calls of kernels that are added to the plan.
  double added_work = 0;        ///< An estimate of their work, as a share of the other kernels'.
  std::size_t saved_bytes = 0;  ///< By how much they lower PeakMemory::bytes.
  std::vector<LiveTensor> tensors;  ///< The 100 largest that they compute, in order.
  /// A loop decides as it runs, so these are from the step's last run.
  std::vector<ReplayedLoop> loops;
};

/// The memory that one run needs, beyond its feeds, the variables and the packed weights.
struct PeakMemory {
  std::size_t bytes = 0;  ///< The arena, and the buffers outside it, such as the results.
  /// False if the run needs more than `bytes`: for shapes that depend on data, branches or loops.
  bool exact = true;
  std::vector<LiveTensor> tensors;  ///< The 100 largest that are live at the peak, in order.
  Recomputation recomputed{};       ///< What is computed again, to keep the peak this low.
};

/// One kernel of a profiled run. Fused ops count as the node that the fusion started from.
struct KernelTime {
  std::string name;     ///< The node.
  std::string op;       ///< The op that ran, which may be a fused one.
  Location location;    ///< The line that made the node.
  double start_us = 0;  ///< When it began, from the start of the run.
  /// How long it took, without `inner_us`. So the durations of a run's kernels add up to its time.
  double duration_us = 0;
  double inner_us = 0;  ///< For a branch or a loop, the time of the kernels inside it.
  int depth = 0;        ///< How many branches and loops, or ops planned in the run, it is inside.
  std::int64_t calls = 1;  ///< How many calls the times cover; see Profile::kMostInnerEntries.
};

/// Where one run's time went. See Step::profile().
struct Profile {
  /// Each call inside a branch or a loop has its own entry, up to this many. After that, all
  /// further calls of one kernel share one.
  static constexpr std::size_t kMostInnerEntries = 20'000;

  /// In the order they began, so a branch or a loop comes just before the kernels inside it.
  std::vector<KernelTime> kernels;

  /// Writes the Trace Event JSON that chrome://tracing and Perfetto open.
  void write_chrome_trace(std::ostream& out) const;
};

/// Prints each part.
std::ostream& operator<<(std::ostream& out, const SessionMemory& memory);
/// Prints the work and the bytes, the largest tensors and the loops; or nothing, if there are none.
std::ostream& operator<<(std::ostream& out, const Recomputation& recomputed);
/// Prints the total, the largest tensors with their lines, and what is recomputed.
std::ostream& operator<<(std::ostream& out, const PeakMemory& peak);
/// Prints the time by op, by source line and for the slowest nodes.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace kiln

#pragma GCC visibility pop
