// What it takes to run an iteration of a loop again, for the tensors that its gradient reads.
//
//   mask = random_uniform() > 0.1       The draw is not repeated, so `mask` keeps its whole tape.
//   a = matmul(h * mask, w)             `a` is computed again, from `mask`, the loop value h and w.
//   h' = tanh(a)
//   outputs' = set_item(outputs, i, h') Nothing above needs `outputs`, so a replay leaves it out.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/control/accumulators.h"
#include "runtime/base/flat_map.h"
#include "runtime/base/hash_table.h"
#include "runtime/graph/region.h"

namespace kiln {

struct ReplayNeeds {
  std::vector<std::int64_t> values;  // The loop values that a checkpoint holds, in order.
  FlatSet<Edge> captures;
  // Tensors of the body that come from a draw, an effect or a variable that the loop writes. A
  // replay is given those of the first pass.
  std::vector<Edge> given;
  std::vector<const Node*> unrepeatable;
  std::vector<std::size_t> recomputed;    // The taped tensors that it gives, by their places.
  std::vector<Accumulator> accumulators;  // Those whose items it gives.
};

// `needed` are the loop values that the run computes, and `updated` the inputs of the loop that it
// writes. Nothing if a replay would save no memory.
std::optional<ReplayNeeds> find_replay_needs(const Node& loop, const Region& body,
                                             std::span<const std::int64_t> needed,
                                             std::span<const int> updated,
                                             std::span<const Edge> taped,
                                             std::span<const Accumulator> accumulators);

}  // namespace kiln
