// Nodes that call functions: plain calls, which are inlined, and If, Case and While, whose
// functions become regions.
//
// If f(a) returns n = Neg(a), then c = PartitionedCall(x, f) becomes the nodes c/n = Neg(x) and c =
// Identity(c/n). The last one keeps the call's name, and waits for the function's effects.
#pragma once

#include <optional>
#include <vector>

#include "io/tensorflow/import/functions.h"

namespace kiln::io {

class Lifter;

struct CallResult {
  const Node* node = nullptr;  // It has the caller's name, and comes after all the call's effects.
  std::vector<Edge> outputs{};
};

// Adds the caller itself, as an unsupported node.
using AddAsItIs = FunctionRef<const Node*(const Site&)>;

// Adds nothing if `def` is no call, or one that has to stay as it is.
std::optional<CallResult> add_call(NodeAdder& adder, Functions& functions, const Lifter& caller,
                                   const tf::NodeDef& def, const Site& site,
                                   AddAsItIs add_as_it_is);

}  // namespace kiln::io
