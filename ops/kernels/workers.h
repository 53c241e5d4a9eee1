/// \file
/// What the drivers of kernels know of the machine, and how they use its threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/kernels/loops/isa.h"
#include "runtime/base/function_ref.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::kernels {

/// The machine that a product or a convolution is prepared for.
struct Target {
  Isa isa = Isa::kBaseline;
  int threads = 1;
  int64_t l1_bytes = int64_t{32} << 10;  ///< One core's data caches.
  int64_t l2_bytes = int64_t{512} << 10;

  /// This machine, with the instruction set in use.
  static Target host(int threads);
};

/// Runs tasks. This base class runs them in order, on the calling thread.
class Workers {
 public:
  /// Receives a task's index, and that of the worker, which is below Target::threads.
  using Task = FunctionRef<void(int64_t, int)>;

  virtual ~Workers() = default;

  /// Calls `task` for each index below `count`. A worker should take consecutive indices.
  virtual void run(int64_t count, Task task) const {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }
};

/// The indices from `begin` up to `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// The least multiple of `b` that is at least `a`.
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/// Part `index` of `total` things that are dealt into `parts` nearly equal runs.
inline Range share(int64_t total, int64_t parts, int64_t index) {
  if (parts == 1) return {0, total};
  const int64_t least = total / parts;
  const int64_t longer = total % parts;
  const int64_t begin = index * least + std::min(index, longer);
  return {begin, begin + least + (index < longer ? 1 : 0)};
}

/// The same, with every run starting at a multiple of `unit`.
inline Range share(int64_t total, int64_t parts, int64_t index, int64_t unit) {
  if (parts == 1) return {0, total};
  const Range units = share(divide_up(total, unit), parts, index);
  return {std::min(units.begin * unit, total), std::min(units.end * unit, total)};
}

/// The floats in a cache line.
inline constexpr int64_t kCacheLineFloats = 16;

/// A stride of at least `floats` that is an odd number of cache lines. Rows at a stride that is a
/// power of two would crowd into a few sets of the cache.
constexpr int64_t spread_stride(int64_t floats) {
  return (divide_up(floats, kCacheLineFloats) | 1) * kCacheLineFloats;
}

}  // namespace kiln::kernels
