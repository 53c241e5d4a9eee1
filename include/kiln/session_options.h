/// \file
/// The options of a session and of one run.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace kiln {

/// What a session does about a graph that grows between its runs.
enum class OnGrowth : std::uint8_t {
  kWarn,    ///< Warn once for each line that keeps adding nodes.
  kForbid,  ///< Finalize the graph as the session is made.
  kAllow,   ///< Say nothing.
};

/// What the planner may do. Switching one off changes speed, memory and rounding, and no more.
struct Optimizations {
  bool fold_constants =
      true;  ///< Compute once what depends only on constants; keep packed weights.
  bool merge_duplicates = true;  ///< Compute equal expressions once.
  bool fuse = true;              ///< Simplify, and join neighbouring ops into one kernel.
  bool winograd = true;          ///< Use Winograd's method where it saves time.
  bool schedule = true;          ///< Order the ops for low peak memory.
  bool reuse_memory = true;      ///< Let tensors share memory, and compute in place.
  /// Compute tensors again in place of keeping them, if a run would pass the memory limit.
  bool recompute = true;
  /// With `fuse`: compute GELU, swish, hard swish and PReLU as one function, however each is spelt.
  bool fuse_activations = true;
  /// With `fuse`: compute a layer norm or an RMS norm in one kernel, and its gradient in another.
  bool fuse_layer_norm = true;
  /// With `fuse`: compute attention, and its gradient, without the full matrix of scores.
  bool fuse_attention = true;
  /// With `fuse`: let a convolution take in what comes before it, such as a concatenation or
  /// another convolution.
  bool fuse_convolutions = true;
  /// Make a plan for each value of a fed boolean scalar, with only the branches that it selects.
  bool specialize_on_flags = true;
  /// Run independent ops on different threads, if each is too small to share.
  bool run_side_by_side = true;

  /// Everything off.
  static constexpr Optimizations none() {
    return {false, false, false, false, false, false, false,
            false, false, false, false, false, false};
  }
};

/// The options of a Session.
struct SessionOptions {
  /// For `max_plan_bytes`: 32 MiB, or room for 48 of the largest plan if that is more; but at most
  /// 256 MiB, and a quarter of `memory_limit`.
  static constexpr std::size_t kAutomatic = SIZE_MAX - 1;

  OnGrowth on_growth = OnGrowth::kWarn;  ///< What to do if the graph grows between runs.
  /// The threads that work on a run, the caller's among them. 0 means one for each core that the
  /// process may use, within its cgroup's CPU quota; 1 starts no thread.
  int threads = 0;
  /// The most plans of runs to cache. Only the smallest plans reach this before `max_plan_bytes`.
  std::size_t max_plans = 768;
  /// The most bytes that cached plans may hold, with those of branches and loops, and with the
  /// constants that were folded for their shapes. The least recently used goes first. A plan that a
  /// run or a Step is using stays, and so does the latest, whatever its size.
  std::size_t max_plan_bytes = kAutomatic;
  /// The most bytes that the session may hold; see Session::memory(). To keep within it, the
  /// session gives up what it has cached, and a run waits for others to end, or computes tensors
  /// again in place of keeping them. A run that cannot fit even so throws ResourceExhaustedError.
  /// 0 means what the machine, or the process's cgroup, has.
  std::size_t memory_limit = 0;
  Optimizations optimizations{};  ///< What the planner may do.
  /// Lets the graph's own ops read and write any file that the process may: SaveV2, RestoreV2,
  /// WriteFile and the like. Set it only for a graph that you trust as you would a program.
  bool allow_file_ops = false;
};

/// Stops runs from another thread. It must outlive the runs that it is given to.
class Cancellation {
 public:
  /// Makes those runs, and any that start later, throw CancelledError at their next op.
  void cancel() noexcept { cancelled_.store(true, std::memory_order_relaxed); }
  /// Whether cancel() was called.
  bool cancelled() const noexcept { return cancelled_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> cancelled_ = false;
};

/// The options of one run.
struct RunOptions {
  /// After this long the run throws DeadlineExceededError at its next op, or part of the way
  /// through planning. 0 means never.
  std::int64_t timeout_in_ms = 0;
  const Cancellation* cancellation = nullptr;  ///< Lets another thread stop the run.
};

}  // namespace kiln

#pragma GCC visibility pop
