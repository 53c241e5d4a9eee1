// Writes to a TensorArray that a reader sees in TensorFlow, but that its flow does not carry.
//
// An array is mutable, so a reader sees every write that it is ordered after, by whatever edges.
// Kiln's lists follow the flow alone. So the reader repeats the writes that it would miss, or,
// where it cannot, is refused.
#pragma once

#include <vector>

#include "io/tensorflow/import/structure/contexts.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

struct MissedWrites {
  std::vector<int> repeatable;
  // One in a branch that the reader is not in, or in an earlier iteration of a loop.
  int out_of_reach = kNoNode;
};

// By the reader's place. Most graphs have none.
HashMap<int, MissedWrites> find_missed_writes(const NodeDefs& defs, const SortedNodes& sorted,
                                              const Contexts& found);

}  // namespace kiln::io
