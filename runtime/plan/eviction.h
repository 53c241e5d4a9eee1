// Chooses what to compute again, by playing a run through as if the arena were a cache.
//
// When a kernel's outputs do not fit the budget, a buffer is evicted: the one whose recomputation
// adds the least work for its bytes and for the time until it is read. Before that reader, the
// instructions that lead to the buffer run again, from the nearest buffers that are still there.
// With room for three buffers, and a backward pass that reads d, c, b and a:
//
//   a b c d  d' c' b' a'   =>   a b c d  d' c' b' a a'
//
// Missing buffers that depend on one another form a group, and evicting a neighbour of a group
// counts the whole group's work. That spaces the buffers that stay evenly along a deep model. The
// measure follows Kirisame et al., "Dynamic Tensor Rematerialization" (2021), but here the future
// is known. The time is close to linear in the length of the result.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/plan/recomputable.h"

namespace kiln {

// The positions to run, in order and with repeats, so that the live buffers stay within about
// `budget` bytes. Nothing if they cannot, or only with many times the work.
std::optional<std::vector<std::uint32_t>> order_within(const Recomputable& graph,
                                                       std::size_t budget);

}  // namespace kiln
