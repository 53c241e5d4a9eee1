// Writing nodes, with each If, Case and While in TensorFlow 1's "flat" form, which has no regions.
// That form runs in every version of TensorFlow, and unlike a function it can write a reference
// variable. For y = If(p, then: -x, else: x) the file gets:
//
//   t = Switch(x, p)          t:1 has a value only if p is true
//   f = Switch(x, p)          f:0 has a value only if p is false
//   m = Merge(f:0, Neg(t:1))  whichever has a value
//   y = IdentityN(m)
//
// The If, Case or While is the "owner" of its regions, and its name goes to the last node. Each
// value of a loop goes round through Enter, Merge, Switch and NextIteration, and leaves by an Exit.
// A tape (see runtime/graph/region.h) becomes one more result: a tensor list that the region pushes
// to.
#pragma once

#include <vector>

#include "io/tensorflow/export/graph_writer.h"

namespace kiln::io {

// `nodes` are in the graph's order, and include those that are wanted of each region. `adjust` sees
// every ordinary node once it is written.
void write_flat(GraphWriter& writer, const std::vector<const Node*>& nodes, AdjustNode adjust);

}  // namespace kiln::io
