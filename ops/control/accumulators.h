// The lists in which a loop that TensorFlow has differentiated records its values.
//
// An *accumulator* is a loop value that starts as an empty list, to which each iteration pushes one
// item, and whose only reader is a later loop that pops one in each of its iterations:
//
//   forward    h' = tanh(h)           list' = push_back(list, h')
//   backward   list', y = pop_back(list)        g' = g * (1 - y * y)
//
// Nothing else sees such a list, so under a memory limit it is treated as a tape is; see
// loop_recorder.h.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/graph/region.h"
#include "runtime/op/op.h"

namespace kiln {

struct Accumulator {
  std::int64_t value = 0;  // Among the loop's values.
  Edge item;               // What the body pushes.
};

// While's rewrite, since only the planner knows who reads a loop's outputs in a run.
void mark_accumulators(Rewriter& rewriter, Instr& loop);
// Those that it has marked.
std::vector<Accumulator> accumulators_of(const OpContext& loop, const Region& body);

}  // namespace kiln
