// Writes to a TensorArray that a reader sees in TensorFlow, but that its flow does not carry.
//
// An array is mutable, so a reader sees every write that it is ordered after, by whatever edges:
//
//   flow1 = Write(handle, 0, x, flow0)
//   y = Read(handle, 0, flow0, ^flow1)  gives x, although it takes the flow from before the write
//
// Kiln's lists follow the flow alone. So the reader repeats the writes that it would miss, or,
// where it cannot, is refused. They are found by tracing each write forwards twice, along flows
// only and along all edges, and comparing what arrives at each reader.
#pragma once

#include <vector>

#include "io/tensorflow/import/structure/contexts.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

struct MissedWrites {
  std::vector<int> repeatable;
  // A write that the reader cannot repeat, because it is in a branch that the reader is not in, or
  // in an earlier iteration of a loop.
  int unrepeatable = kNoNode;
};

// By the reader's place. Most graphs have none.
HashMap<int, MissedWrites> find_missed_writes(const NodeDefs& defs, const SortedNodes& sorted,
                                              const Contexts& found);

}  // namespace kiln::io
