// Writing nodes, with each If, Case and While in TensorFlow 1's form.
//
// That form runs in every version of TensorFlow, and unlike a function it can write a reference
// variable. The holder's name goes to an IdentityN of its results.
#pragma once

#include <vector>

#include "io/tensorflow/export/graph_writer.h"

namespace kiln::io {

// `nodes` are in the graph's order, and include those that are wanted of each region. `adjust` sees
// every ordinary node once it is written.
void write_flat(GraphWriter& writer, const std::vector<const Node*>& nodes, AdjustNode adjust);

}  // namespace kiln::io
